.PHONY: test-jenkins

test-jenkins: ## Test the Jenkins library under Groovy 2.4, against a real mite (needs groovy, curl and jq)
	@tools/need groovy curl jq
	$(GO) $(TEST) -tags groovy ./jenkins/...
