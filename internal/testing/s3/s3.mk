.PHONY: test-s3

test-s3: ## Move artifacts through a real S3 server (SeaweedFS)
	@tools/need weed
	$(GO) test -tags s3 $(TESTFLAGS) ./internal/testing/s3/...
