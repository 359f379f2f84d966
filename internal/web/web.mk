.PHONY: test-curl lint-js

test-curl: ## Run the commands of the guide to locks over HTTP (needs curl)
	@tools/need curl
	$(GO) $(TEST) -tags curl -run Curl ./internal/web

# Some npm packages contain Go files. The underscore keeps those out of ./...
lint-js: bin/_js/node_modules ## Lint and type-check the dashboard's JavaScript (needs Node.js and npm)
	NODE_PATH=bin/_js/node_modules bin/_js/node_modules/.bin/eslint -c tools/js/eslint.config.cjs --max-warnings 0 internal/web/static
	bin/_js/node_modules/.bin/tsc -p tools/js/tsconfig.json

bin/_js/node_modules: tools/js/package.json tools/js/package-lock.json
	@tools/need npm
	mkdir -p bin/_js && cp $^ bin/_js
	npm ci --prefix bin/_js --ignore-scripts --no-audit --no-fund
	@touch $@
