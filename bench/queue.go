package main

import (
	"context"
	"fmt"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/load"
	"github.com/varroa-fleet/recorder/internal/limits"
)

const (
	shortQueue = 100
	// queueCost is the most that a hand-off may cost in the long queue, against the short one.
	queueCost = 2
)

type queueResult struct {
	System string `json:"system"`
	Short  spread `json:"short_ms_per_handoff"`
	Long   spread `json:"long_ms_per_handoff"`
	Ratio  spread `json:"ratio"`
}

// queueKind is something that is handed from waiter to waiter.
type queueKind struct {
	name string
	// target is the most that a hand-off may cost in the long queue, against the short one.
	target  float64
	title   func(waiters int) string
	measure func(ctx context.Context, c *cluster.Recorder, waiters int, plan load.Plan) (load.Result, error)
}

func runQueue(ctx context.Context, o options, s system, r *report) error {
	if o.Workers > limits.Waiters {
		return fmt.Errorf("-workers must not pass the limit of %d waiters on one lock", limits.Waiters)
	}
	return compareQueues(ctx, o, s, r, queueKind{name: "queue", target: queueCost, title: commas[int], measure: handOffs})
}

func compareQueues(ctx context.Context, o options, s system, r *report, kind queueKind) error {
	lengths := [2]int{shortQueue, o.Workers}
	var costs [2][]float64
	for round := range o.Rounds {
		for _, i := range rotated([]int{0, 1}, round) {
			err := s.withRecorder(ctx, func(c *cluster.Recorder) error {
				plan, err := o.inRound(round).profiled(ctx, c, fmt.Sprintf("%s%d-%s", kind.name, lengths[i], s.name))
				if err != nil {
					return err
				}
				result, err := kind.measure(ctx, c, lengths[i], plan)
				costs[i] = append(costs[i], 1000/result.Rate())
				return err
			})
			if err != nil {
				return err
			}
			progress("round %d  %d waiters  %s ms a hand-off", round+1, lengths[i], figure(costs[i][round]))
		}
	}
	result := queueResult{s.name, spreadOf(costs[0]), spreadOf(costs[1]), ratioOf(costs[1], costs[0])}
	r.table([][]string{
		{"Waiters", "One hand-off, ms", "Ratio: median (range)", "Target", "Met"},
		{kind.title(lengths[0]), figure(result.Short.Median), "", "", ""},
		{
			kind.title(lengths[1]), figure(result.Long.Median), result.Ratio.times(),
			fmt.Sprintf("≤ %g×", kind.target), r.judge("the long queue on "+s.name, result.Ratio.Median <= kind.target),
		},
	})
	r.Queue = append(r.Queue, result)
	return nil
}

// handOffs holds the lock until every worker is in its queue. Each joins again after its turn, so
// the queue keeps its length.
func handOffs(ctx context.Context, c *cluster.Recorder, waiters int, plan load.Plan) (result load.Result, err error) {
	spec := load.Spec{Workload: load.Handoff, Workers: waiters, Prefix: "queue-"}
	err = c.WithClients(1, func(clients []*client.Client) error {
		_, name := spec.Lock(0)
		gate, err := clients[0].TryAcquire(ctx, name)
		if err != nil {
			return err
		}
		plan.Abandon = true
		plan.Before = func(ctx context.Context) error {
			if err := c.Await(ctx, func(ctx context.Context) error { return checkHeld(ctx, c, waiters+1) }); err != nil {
				return err
			}
			return gate.Release(ctx)
		}
		result, err = spec.Run(ctx, clients, plan)
		return err
	})
	return result, err
}
