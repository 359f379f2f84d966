// Command varroad runs the Varroa recorder.
package main

import (
	"context"
	"os"

	"github.com/varroa-fleet/recorder/internal/daemon"
	"github.com/varroa-fleet/recorder/internal/mite/builds/warden"
)

func main() {
	if warden.Called() {
		os.Exit(warden.Main())
	}
	os.Exit(daemon.Main(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
