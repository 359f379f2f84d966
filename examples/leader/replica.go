package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/fence"
)

// election is the name of the lock that the leader holds.
const election = "ledger-writer"

type replica struct {
	name            string
	ledger          ledger
	lease, interval time.Duration
	log             *slog.Logger
}

// run stands for election until ctx ends or the ledger fails. Observers see the leader's name.
func (r replica) run(ctx context.Context, c *client.Client) error {
	r.log = r.log.With("name", r.name)
	r.log.Info("campaigning")
	return c.Lead(ctx, election, r.name, r.lead, client.TTL(r.lease))
}

// lead is the work of one term. Its context ends when the lead is lost or the replica is told to stop.
func (r replica) lead(ctx context.Context, token uint64) error {
	r.log.Info("leading", "token", token)
	defer r.log.Info("stopped", "token", token)
	for ctx.Err() == nil {
		// The process may be paused right here, and wake as a former leader. Only the ledger can refuse it then.
		err := r.ledger.append(ctx, token, r.name)
		if _, stale := errors.AsType[*fence.StaleError](err); stale {
			r.log.Warn("fenced", "token", token)
		} else if err != nil {
			return err
		}
		select {
		case <-time.After(r.interval):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
