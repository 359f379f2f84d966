package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/load"
)

const (
	// changeCost is the most that a change of leader may cost, in plain hand-offs.
	changeCost = 3
	// tenure is how long each holder works. Its predecessor joins the queue again in that time, so that a change
	// shares the cluster with no other call.
	tenure = 10 * time.Millisecond
)

type electionsResult struct {
	System  string `json:"system"`
	HandOff spread `json:"ms_per_handoff"`
	Change  spread `json:"ms_per_change_of_leader"`
	Ratio   spread `json:"ratio"`
}

// turnFunc waits for a lock, runs work under it, and lets go.
type turnFunc func(ctx context.Context, c *client.Client, work func(context.Context, uint64) error) error

func holdPlainly(ctx context.Context, c *client.Client, work func(context.Context, uint64) error) error {
	return c.WithLock(ctx, "plain", work, client.FreeOnExpiry())
}

func lead(ctx context.Context, c *client.Client, work func(context.Context, uint64) error) error {
	return c.Lead(ctx, "elected", "replica-0.scheduler.payments.svc:8443", work)
}

func runElections(ctx context.Context, o options, s system, r *report) error {
	if o.Workers < 2 {
		return errors.New("-workers must be 2 or more, so that there is someone to take over")
	}
	turns := [2]turnFunc{holdPlainly, lead}
	var costs [2][]float64
	for round := range o.Rounds {
		err := s.withRecorder(ctx, func(c *cluster.Recorder) error {
			for _, i := range rotated([]int{0, 1}, round) {
				gaps, err := takeTurns(ctx, o, c, turns[i])
				if err != nil {
					return err
				}
				costs[i] = append(costs[i], spreadOf(gaps).Median)
			}
			return nil
		})
		if err != nil {
			return err
		}
		progress("round %d  %s ms a hand-off, %s ms a change of leader", round+1, figure(costs[0][round]), figure(costs[1][round]))
	}
	result := electionsResult{s.name, spreadOf(costs[0]), spreadOf(costs[1]), ratioOf(costs[1], costs[0])}
	r.table([][]string{
		{fmt.Sprintf("Among %d clients", o.Workers), "From work to work, ms", "Ratio: median (range)", "Target", "Met"},
		{"a plain hand-off", figure(result.HandOff.Median), "", "", ""},
		{
			"a change of leader after a clean stop", figure(result.Change.Median), result.Ratio.times(),
			fmt.Sprintf("≤ %d×", changeCost), r.judge("a change of leader on "+s.name, result.Ratio.Median <= changeCost),
		},
	})
	r.Elections = append(r.Elections, result)
	return nil
}

// takeTurns has separate clients pass one lock around. It returns the milliseconds from each return of one's work to
// the start of another's.
func takeTurns(ctx context.Context, o options, c *cluster.Recorder, turn turnFunc) (gaps []float64, err error) {
	type stop struct {
		worker int
		at     time.Time
	}
	var last atomic.Pointer[stop]
	var counting atomic.Bool
	measured, plan := make([][]float64, o.Workers), o.plan()
	plan.During = func(context.Context, func() uint64) error { counting.Store(true); return nil }
	_, err = c.Repeat(ctx, o.Workers, o.Workers, plan, func(c *client.Client, worker int) load.Op {
		return func(ctx context.Context) error {
			return turn(ctx, c, func(ctx context.Context, _ uint64) error {
				if before := last.Load(); counting.Load() && before != nil && before.worker != worker {
					measured[worker] = append(measured[worker], load.Milliseconds(time.Since(before.at)))
				}
				err := load.Sleep(ctx, tenure)
				last.Store(&stop{worker, time.Now()})
				return err
			})
		}
	})
	for _, own := range measured {
		gaps = append(gaps, own...)
	}
	if err == nil && len(gaps) == 0 {
		err = errors.New("the lock never passed from one client to another; raise -seconds")
	}
	return gaps, err
}
