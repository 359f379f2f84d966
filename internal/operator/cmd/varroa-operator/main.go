// Command varroa-operator keeps a recorder and its hives in step with Kubernetes.
package main

import (
	"context"
	"os"

	"github.com/varroa-fleet/recorder/internal/operator"
)

func main() {
	os.Exit(operator.Main(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
