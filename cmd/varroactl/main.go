// Command varroactl takes fleet locks from scripts, and operates a recorder cluster.
package main

import (
	"os"

	"github.com/varroa-fleet/recorder/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
