.PHONY: test-browser bench-browser

test-browser: ## Test the dashboard in Chromium, against real clusters
	@tools/need chromium
	$(GO) -C $(BROWSER) $(TEST_UNCACHED)

bench-browser: ## Compare the Locks page's speed with 100 and with 100,000 locks
	@tools/need chromium
	$(GO) -C $(BROWSER) $(TEST) -run '^$$' -bench LocksPage -benchtime 10x
