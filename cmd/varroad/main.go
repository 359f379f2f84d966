// Command varroad runs the Varroa recorder.
package main

import (
	"context"
	"os"

	"github.com/varroa-fleet/recorder/internal/cell/mite/builds/warden"
	"github.com/varroa-fleet/recorder/internal/varroad"
)

func main() {
	if warden.Called() {
		os.Exit(warden.Main())
	}
	os.Exit(varroad.Main(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
