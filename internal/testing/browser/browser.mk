.PHONY: test-browser bench-browser

test-browser: ## Test the dashboard in Chromium, against real clusters
	@tools/need chromium
	$(GO) test -tags browser -run '^TestBrowser' ./internal/web $(TESTFLAGS)

bench-browser: ## Compare the Locks page's speed with 100 and with 100,000 locks
	@tools/need chromium
	$(GO) test -tags browser -run '^$$' -bench LocksPage -benchtime 10x ./internal/web $(TESTFLAGS)
