// Package dev is `varroad dev`: three recorder nodes on loopback, as child processes of this
// program. It knows a node only by its command line and its readiness probe.
package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

const defaultPort = 7400

// Command returns the dev command. The running program must also have the recorder command.
func Command() *cobra.Command {
	var (
		dataDir string
		port    uint16
		secure  bool
	)
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a three-node cluster on this machine",
		Long: `Run a three-node cluster on this machine, until Ctrl-C. It believes every caller,
unless --secure gives it TLS and an authority of its own.

The nodes are separate processes on 127.0.0.1. They serve at --port, and 10 and
20 above it, and each also takes the next three ports. Data and logs stay in
--data-dir, so locks and Teams are still there at the next start.

To watch an election, kill -9 the leader. It is restarted after a few seconds.`,
		Example: `  varroad dev
  varroad dev --secure
  varroad dev --data-dir /tmp/scratch --port 0`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			stop, kill, release := interrupts(cmd.Context())
			defer release()
			return run(stop, kill, cmd.OutOrStdout(), dataDir, int(port), secure)
		},
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", defaultDataDir(), "directory for the nodes' data and logs")
	cmd.Flags().Uint16Var(&port, "port", defaultPort, "gRPC port of the first node; 0 picks free ports")
	cmd.Flags().BoolVar(&secure, "secure", false, "turn on TLS and roles, and print the variables of an administrator")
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

func run(ctx context.Context, kill <-chan struct{}, out io.Writer, dataDir string, port int, secure bool) error {
	if dataDir == "" {
		return errors.New("there is no directory to keep the data in; give --data-dir")
	}
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("cannot find this program, to start the nodes from it: %w", err)
	}
	lock, err := lockDataDir(dataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if port, err = choosePort(port); err != nil {
		return err
	}
	c := newCluster(program, dataDir, port, out)
	if secure {
		if err := c.secure(); err != nil {
			return fmt.Errorf("cannot make the certificates: %w", err)
		}
	}
	return c.run(ctx, kill)
}
