.PHONY: test-kube

test-kube: ## Test the operator and the chart against real Kubernetes API servers
	@tools/need kube-apiserver etcd kubectl helm promtool
	$(GO) -C $(OPERATOR) $(TEST_UNCACHED) -tags kube ./...
