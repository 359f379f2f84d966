//go:build linux

package suite

import (
	"context"
	"fmt"

	"github.com/varroa-fleet/recorder/chaos/internal/network"
	"github.com/varroa-fleet/recorder/chaos/internal/triggers"
	"github.com/varroa-fleet/recorder/client"
)

// startTriggers returns the clients that ask for builds, and what closes them.
func (r *run) startTriggers(ctx context.Context) (_ *triggers.Workload, closeAll func(), err error) {
	c := r.cluster
	cfg := triggers.Config{
		Seed: r.Seed, Endpoints: c.Endpoints(), Dir: r.Dir,
		Dial: func(client int) network.DialFunc { return c.Network.Dial(network.ClientHost(client)) },
	}
	for _, m := range c.Mites {
		cfg.Evidence = append(cfg.Evidence, m.Evidence())
	}
	if cfg.TLS, err = c.Credentials.TLS(""); err != nil {
		return nil, nil, err
	}
	if cfg.Admin, err = client.New(client.Config{Endpoints: cfg.Endpoints, TLS: cfg.TLS, Insecure: true, Dial: c.Network.Dial(network.Operator)}); err != nil {
		return nil, nil, err
	}
	builds, err := triggers.Start(ctx, cfg)
	if err != nil {
		_ = cfg.Admin.Close()
		return nil, nil, fmt.Errorf("start the triggers: %w", err)
	}
	return builds, func() { builds.Close(); _ = cfg.Admin.Close() }, nil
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
	r.summary.Triggers, r.summary.Doubt = counts, counts.Doubt()
	return nil
}
