// Leader is a service that runs as several replicas, of which one at a time writes to a ledger.
//
// Start varroad dev, and then three of these, each with a name of its own:
//
//	go run ./examples/leader -name a -ledger /tmp/ledger
//
// Stop the leader with Ctrl-C, and another takes over at once. Kill it, and another takes over after its lease.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/client"
)

func main() {
	r := replica{log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	endpoints := flag.String("endpoints", "127.0.0.1:7400", "the recorder's nodes, separated by commas")
	tenant := flag.String("tenant", "payments", "the tenant to act as")
	flag.StringVar(&r.name, "name", "", "this replica's name (required)")
	flag.StringVar(&r.ledger.path, "ledger", "", "the file that all replicas write to (required)")
	flag.DurationVar(&r.lease, "lease", 10*time.Second, "how long a dead leader goes unreplaced")
	flag.DurationVar(&r.interval, "interval", time.Second, "the time between entries")
	flag.Parse()

	if err := serve(r, client.Config{Endpoints: strings.Split(*endpoints, ","), Tenant: *tenant}); err != nil {
		r.log.Error("failed", "error", err)
		os.Exit(1)
	}
}

func serve(r replica, cfg client.Config) error {
	if r.name == "" || r.ledger.path == "" || r.interval <= 0 {
		return errors.New("give a -name, a -ledger and an -interval above zero")
	}
	c, err := client.New(cfg)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := r.run(ctx, c); ctx.Err() == nil {
		return err
	}
	return nil
}
