.PHONY: test-s3

test-s3: ## Move artifacts through a real S3 server (SeaweedFS)
	@tools/need weed
	$(GO) $(TEST) -tags s3 ./internal/testing/s3/...
