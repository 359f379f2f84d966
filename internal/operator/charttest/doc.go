// Package charttest tests the Helm chart, the plain manifests and the Dockerfile. It is in the operator's module
// because it needs the same Kubernetes libraries. Run it with "make test-kube".
package charttest
