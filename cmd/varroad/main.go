// Command varroad runs the Varroa recorder.
package main

import (
	"context"
	"os"

	"github.com/varroa-fleet/recorder/internal/daemon"
)

func main() {
	os.Exit(daemon.Main(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
