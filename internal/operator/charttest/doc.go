// Package deploy holds the Helm chart, the manifests that are rendered from it, and their tests,
// which "make test-kube" runs.
package deploy
