package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/load"
)

const (
	// fairnessRate is --tenant-rate, unless -flags has another.
	fairnessRate = "1000"
	// quietPause keeps the quiet tenant well under that rate.
	quietPause   = 5 * time.Millisecond
	floodClients = 8
	fairSlowdown = 3.0
)

type fairnessResult struct {
	System string       `json:"system"`
	Floods []floodRound `json:"floods"`
}

// floodRound is the quiet tenant's p99 acquire by itself, and then under one flood.
type floodRound struct {
	Flood     string  `json:"flood"`
	Usual     float64 `json:"usual_p99_ms"`
	Flooded   float64 `json:"flooded_p99_ms"`
	Served    float64 `json:"flood_cycles_per_second"`
	Throttled uint64  `json:"throttled"`
}

type flood struct {
	name string
	// waits says that its callers wait as long as a refusal asks them to.
	waits bool
}

func runFairness(ctx context.Context, o options, s system, r *report) error {
	floods := []flood{{"waits as told", true}, {"retries at once", false}}
	result := fairnessResult{System: s.name}
	s.Flags = append([]string{"--tenant-rate", fairnessRate}, s.Flags...)
	if err := s.withRecorder(ctx, func(c *cluster.Recorder) error {
		return c.As("quiet", func(quiet *client.Client) error {
			for round := range o.Rounds {
				for _, f := range rotated(floods, round) {
					measured, err := f.measure(ctx, o, c, quiet)
					if err != nil {
						return err
					}
					progress("a flood that %s: p99 %s ms, usually %s",
						f.name, figure(measured.Flooded), figure(measured.Usual))
					result.Floods = append(result.Floods, measured)
				}
			}
			return nil
		})
	}); err != nil {
		return err
	}
	text := [][]string{{
		"Flood of " + commas(o.Workers) + " callers",
		"Its cycles/s", "Its THROTTLED", "Usual p99, ms", "Flooded p99, ms", "Ratio", "Target", "Met",
	}}
	for _, f := range floods {
		median := func(of func(floodRound) float64) float64 {
			var values []float64
			for _, round := range result.Floods {
				if round.Flood == f.name {
					values = append(values, of(round))
				}
			}
			return spreadOf(values).Median
		}
		ratio := median(func(x floodRound) float64 { return x.Flooded / x.Usual })
		throttled := median(func(x floodRound) float64 { return float64(x.Throttled) })
		served := median(func(x floodRound) float64 { return x.Served })
		usual := median(func(x floodRound) float64 { return x.Usual })
		flooded := median(func(x floodRound) float64 { return x.Flooded })
		text = append(text, []string{
			f.name, figure(served), commas(int(throttled)), figure(usual), figure(flooded),
			fmt.Sprintf("%.2f×", ratio), fmt.Sprintf("≤ %g×", fairSlowdown),
			// Callers that were never throttled were no flood.
			r.judge("a quiet tenant's p99 on "+s.name+", beside a flood that "+f.name, ratio <= fairSlowdown && throttled > 0),
		})
	}
	r.table(text)
	r.Fairness = append(r.Fairness, result)
	return nil
}

func (f flood) measure(ctx context.Context, o options, c *cluster.Recorder, quiet *client.Client) (floodRound, error) {
	round, plan := floodRound{Flood: f.name}, o.plan()
	_, err := quietP99(ctx, quiet, plan.Warmup)
	if err == nil {
		round.Usual, err = quietP99(ctx, quiet, plan.Window)
	}
	if err != nil {
		return round, err
	}
	plan.Abandon = true
	plan.During = func(ctx context.Context, _ func() uint64) (err error) {
		round.Flooded, err = quietP99(ctx, quiet, plan.Window)
		return err
	}
	var throttled atomic.Uint64
	// What a flood leaves held when it is abandoned must not be in the way of the next.
	prefix := strconv.FormatInt(time.Now().UnixNano(), 36) + "-"
	flooded, err := c.Repeat(ctx, o.Workers, floodClients, plan, func(c *client.Client, worker int) load.Op {
		return countingCycle(c, prefix+strconv.Itoa(worker), f.waits, &throttled)
	})
	round.Served, round.Throttled = flooded.Rate(), throttled.Load()
	return round, err
}

// quietP99 takes a lock now and then, and returns the p99 of the acquires in milliseconds.
func quietP99(ctx context.Context, c *client.Client, window time.Duration) (float64, error) {
	var took []time.Duration
	for end := time.Now().Add(window); len(took) == 0 || time.Now().Before(end); {
		began := time.Now()
		lock, err := c.TryAcquire(ctx, "quiet")
		took = append(took, time.Since(began))
		if err == nil {
			err = lock.Release(ctx)
		}
		if err == nil {
			err = load.Sleep(ctx, quietPause)
		}
		if err != nil {
			return 0, fmt.Errorf("the quiet tenant: %w", err)
		}
	}
	slices.Sort(took)
	return load.Milliseconds(took[len(took)*99/100]), nil
}
