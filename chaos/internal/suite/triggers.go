//go:build linux

package suite

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/cluster"
	"github.com/varroa-fleet/recorder/chaos/internal/ledger"
	"github.com/varroa-fleet/recorder/chaos/internal/network"
	"github.com/varroa-fleet/recorder/chaos/internal/triggers"
)

// startTriggers returns the clients that ask for builds.
func (r *run) startTriggers(ctx context.Context) (_ *triggers.Workload, err error) {
	c := r.cluster
	cfg := triggers.Config{
		Seed: r.Seed, Endpoints: c.Endpoints(), Dir: r.Dir, Guarded: r.risen.Load, DialAdmin: c.Network.Dial(network.Operator),
		Dial:     func(client int) network.DialFunc { return c.Network.Dial(network.ClientHost(client)) },
		Duration: r.Duration,
		Upgraded: func() bool { return r.risen.Load() && !slices.ContainsFunc(c.Mites, cluster.Mite.Released) },
	}
	for _, m := range c.Mites {
		cfg.Evidence = append(cfg.Evidence, m.Evidence())
	}
	if cfg.TLS, err = c.Credentials.TLS(""); err != nil {
		return nil, err
	}
	return triggers.Start(ctx, cfg)
}

func (r *run) finishTriggers(ctx context.Context, builds *triggers.Workload) error {
	ctx, cancel := context.WithTimeout(ctx, finishLimit+r.Duration)
	defer cancel()
	counts, violations, err := builds.Finish(ctx)
	for _, v := range violations {
		r.violate(v.Check, v.Detail)
	}
	if err != nil {
		return fmt.Errorf("check the triggers: %w", err)
	}
	r.summary.Operator.Add(builds.Acts())
	r.summary.Triggers, r.summary.Cancels, r.summary.Doubt = counts, builds.Cancels(), counts.Doubt()
	return nil
}

func (r *run) lacks(cancels ledger.Cancels) []string {
	return cancels.Lacks(r.Duration < everyActWithin)
}

// awaitingCancels keeps the faults of a slow run going, for up to twice its duration, until the cancels have met
// every case.
func (r *run) awaitingCancels(builds *triggers.Workload) bool {
	return time.Since(r.began) < 2*r.Duration && len(r.lacks(builds.Cancels())) > 0
}

// checkCancels fails a run in which the checks of cancels had too little to judge.
func (r *run) checkCancels() {
	if lacks := r.lacks(r.summary.Cancels); len(lacks) > 0 {
		r.violate(CheckEffect, "the run shows nothing of "+strings.Join(lacks, ", nor of "))
	}
}
