// Package dev is `varroad dev`: three recorder nodes on loopback, and if asked a gateway and two
// cells, as child processes of this program. It knows them only as their users do: by their command
// lines, their probes and the API.
package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varroa-fleet/recorder/internal/node/blobs"
)

const defaultPort = 7400

type options struct {
	dataDir       string
	port          int
	secure, cells bool
	// nodeFlags go to every node as they are.
	nodeFlags []string
}

// Command returns the dev command. The running program must also have the recorder, gateway and
// mite commands.
func Command() *cobra.Command {
	var (
		o    options
		port uint16
	)
	tier := blobs.Defaults()
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a three-node cluster on this machine",
		Long: `Run a three-node cluster on this machine, until Ctrl-C. It believes every caller,
unless --secure gives it TLS and an authority of its own.

The nodes are separate processes on 127.0.0.1. They serve at --port, and 10 and
20 above it, and each also takes the next three ports. Data and logs stay in
--data-dir, so locks and Teams are still there at the next start.

--cells adds a gateway, 40 above --port, and two cells with sample jobs, whose
mites are 80 and 81 above it. Their Teams, Placements and items files are made
only where they are absent.

To watch an election, kill -9 the leader. It is restarted after a few seconds.`,
		Example: `  varroad dev
  varroad dev --cells --secure
  varroad dev --data-dir /tmp/scratch --port 0`,
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error { return tier.Check() },
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.port = int(port)
			cmd.Flags().Visit(func(f *pflag.Flag) {
				if strings.HasPrefix(f.Name, "blobs-") {
					o.nodeFlags = append(o.nodeFlags, "--"+f.Name+"="+f.Value.String())
				}
			})
			stop, kill, release := interrupts(cmd.Context())
			defer release()
			return run(stop, kill, cmd.OutOrStdout(), o)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.dataDir, "data-dir", defaultDataDir(), "directory for the data and logs")
	flags.Uint16Var(&port, "port", defaultPort, "gRPC port of the first node; 0 picks free ports")
	flags.BoolVar(&o.secure, "secure", false, "turn on TLS and roles, and print the variables of an administrator")
	flags.BoolVar(&o.cells, "cells", false, "add a gateway, and two cells whose jobs are commands")
	tier.AddFlags(flags)
	cmd.AddCommand(callCommand())
	return cmd
}

// interrupts returns a context that ends at the first signal to stop, and a channel that closes
// at the second.
func interrupts(ctx context.Context) (stop context.Context, kill <-chan struct{}, release func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	stop, cancel := context.WithCancel(ctx)
	second := make(chan struct{})
	go func() {
		<-signals
		cancel()
		<-signals
		close(second)
	}()
	return stop, second, func() {
		signal.Stop(signals)
		close(signals)
	}
}

func run(ctx context.Context, kill <-chan struct{}, out io.Writer, o options) error {
	if o.dataDir == "" {
		return errors.New("there is no directory to keep the data in; give --data-dir")
	}
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("cannot find this program, to start the nodes from it: %w", err)
	}
	lock, err := lockDataDir(o.dataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	// Jobs, and the user's other terminals, have working directories of their own.
	if o.dataDir, err = filepath.Abs(o.dataDir); err != nil {
		return err
	}
	if o.port, err = choosePort(o.port, o.cells); err != nil {
		return err
	}
	probes := &http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	c := &cluster{options: o, program: program, exits: make(chan exit), probes: probes, out: out}
	if o.secure {
		if err := c.issue(); err != nil {
			return fmt.Errorf("cannot make the certificates: %w", err)
		}
	}
	return c.run(ctx, kill)
}
