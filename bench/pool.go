package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/bench/internal/rigs"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/load"
	"github.com/varroa-fleet/recorder/internal/limits"
)

const (
	waitersPerMember = 10
	// poolCost is the most that a hand-off may cost in the large pool, against the small one.
	poolCost = 3
)

func runPool(ctx context.Context, o options, s system, r *report) error {
	if o.Workers < shortQueue || o.Workers > limits.Waiters {
		return fmt.Errorf("-workers must be from %d to %d, the limit of a pool's waiters", shortQueue, limits.Waiters)
	}
	return compareQueues(ctx, o, s, r, queueKind{
		name: "pool", target: poolCost, measure: poolHandOffs,
		title: func(waiters int) string {
			return fmt.Sprintf("%s, for a pool of %s", commas(waiters), commas(waiters/waitersPerMember))
		},
	})
}

// poolHandOffs keeps every member held and the queue at its length. One operation releases the oldest hold, and lasts
// until a waiter has been told of its grant. There is one at a time, or a large pool would gain from group commit.
func poolHandOffs(ctx context.Context, c *cluster.Recorder, waiters int, plan load.Plan) (result load.Result, err error) {
	members := waiters / waitersPerMember
	err = c.WithClients(1, func(clients []*client.Client) error {
		caller := clients[0]
		if _, err := caller.Apply(ctx, rigs.Team(cluster.Caller, rigs.Pool(members))); err != nil {
			return err
		}
		holds := make([]*client.Lock, members)
		for i := range holds {
			if holds[i], err = caller.TryAcquire(ctx, rigs.Member(i)); err != nil {
				return err
			}
		}
		var waits sync.WaitGroup
		defer waits.Wait()
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		granted, joined := make(chan *client.Lock, members), 0
		join := func() {
			selector, _ := rigs.Request(joined, members) // one member each, so that each release is one hand-off
			joined++
			waits.Go(func() {
				lock, err := caller.Acquire(ctx, rigs.Name, client.FromPool(1), client.Selector(selector))
				if err != nil {
					stop(err)
					return
				}
				granted <- lock
			})
		}
		for range waiters {
			join()
		}
		if err := c.Await(ctx, func(ctx context.Context) error { return checkHeld(ctx, c, members+waiters) }); err != nil {
			return err
		}
		plan.Abandon = true
		result, err = load.Run(ctx, []load.Op{func(calls context.Context) error {
			if err := holds[0].Release(calls); err != nil {
				return err
			}
			select {
			case next := <-granted:
				holds = append(holds[1:], next)
				join()
				return nil
			case <-calls.Done():
				return context.Cause(calls)
			}
		}}, plan)
		return err
	})
	return result, err
}
