GO       ?= go
VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null)
FUZZRUNS ?= 20000

MODULE  := github.com/varroa-fleet/recorder
LDFLAGS := -X $(MODULE)/internal/version.stamped=$(VERSION)

GENERATORS := $(addprefix bin/tools/,buf protoc-gen-go protoc-gen-go-grpc protoc-gen-go-vtproto)
LINTER     := bin/tools/golangci-lint

# Only the race detector needs a C compiler.
export CGO_ENABLED := 0
# The same source then gives the same programs, and shares the build cache, wherever it is checked out.
export GOFLAGS := $(shell $(GO) env GOFLAGS) -trimpath
# Where tools/need installs programs for the suites.
export PATH := $(CURDIR)/bin/conda/bin:$(CURDIR)/bin/debian:$(PATH)

.DEFAULT_GOAL := build
.PHONY: build test test-race lint generate fuzz demo clean help

build: ## Build the programs into bin/
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

test: ## Run the tests; TESTFLAGS go to go test
	$(GO) test $(TESTFLAGS) ./...

# The packages left out start no goroutine, or do their work in other processes, where the detector
# does not look. They would take most of the time.
UNRACED := chaos|fsm|e2e.*|dev|federation|glob|jenkinsrbac|manifest|operator

test-race: ## Run the tests under the race detector (needs a C compiler)
	CGO_ENABLED=1 $(GO) test -race $(TESTFLAGS) $$($(GO) list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -Ev '/($(UNRACED))$$')

lint: $(LINTER) ## Run the linters, which also check the directions of imports
	$(LINTER) run --allow-parallel-runners ./...

generate: $(GENERATORS) ## Check the protobuf sources and regenerate their Go code
	bin/tools/buf lint
	bin/tools/buf generate

# go test fuzzes one target at a time. The limits are counts, because it can mistake the end of a
# duration for a failure of the target ("context deadline exceeded").
fuzz: ## Give each fuzz target FUZZRUNS (20000) inputs
	@set -e; \
	packages=$$($(GO) list -f '.{{slice .ImportPath (len "$(MODULE)")}}' ./...); \
	for package in $$packages; do \
		for target in $$(cat $$package/*_test.go 2>/dev/null | sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p'); do \
			echo "$$package $$target"; \
			$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZRUNS)x -fuzzminimizetime 50x $$package; \
		done; \
	done

demo: ## Show locks, a failover and builds across tenants on a real cluster
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/varroad ./cmd/varroactl
	@$(GO) run ./examples/demo

clean: ## Remove what the build wrote, tools included
	rm -rf bin out

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z][a-z0-9-]*:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# The tools have a module of their own, so that users of the client do not inherit what they need.
$(GENERATORS) $(LINTER): tools/go.mod tools/go.sum
	$(GO) -C tools build -o ../$@ $$($(GO) -C tools list tool | grep '/$(@F)$$')
	@touch $@

include $(wildcard */*.mk internal/*/*.mk internal/*/*/*.mk)
