# The plain manifests, and the image; see docs/guides/kubernetes.md.
MANIFESTS ?= deploy
IMAGE     ?= varroa-recorder:$(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
RENDER     = helm template varroa deploy/chart --namespace varroa

.PHONY: manifests image test-hooks

manifests: ## Render the plain manifests in deploy/ from the chart
	@tools/need helm
	@mkdir -p $(MANIFESTS)/examples
	$(RENDER) --include-crds >$(MANIFESTS)/varroa.yaml
	$(RENDER) --set exampleCell.enabled=true --show-only templates/cell.yaml >$(MANIFESTS)/examples/cell.yaml

image: ## Build the container image with docker (IMAGE)
	docker build --build-arg VERSION=$(VERSION) -t $(IMAGE) .

test-jenkins: test-hooks
test-hooks:
	@tools/need groovy
	$(GO) $(TEST) -tags groovy ./deploy/...
