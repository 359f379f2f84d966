package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/load"
)

const (
	// stall is the longest that no lock cycle may end during a snapshot: what an election takes.
	stall = 300 * time.Millisecond
	// A snapshot comes when the log has grown by half the state. Many workers, and the longest note
	// on each lock, bring that about sooner.
	snapshotWorkers = 8
	noteBytes       = 512
)

// interval is counted from the start of a load.
type interval struct{ from, to time.Duration }

func (i interval) overlaps(other interval) bool { return i.from < other.to && other.from < i.to }

// period sums up the cycles of some parts of a load.
type period struct {
	Seconds float64 `json:"seconds"`
	Rate    float64 `json:"cycles_per_second"`
	P50     float64 `json:"p50_ms"`
	P99     float64 `json:"p99_ms"`
	Gap     float64 `json:"longest_gap_ms"`
}

type snapshotEffect struct {
	None      period  `json:"none"`
	During    period  `json:"during"`
	MiB       float64 `json:"state_mib"`
	Workers   int     `json:"workers"`
	Elections uint64  `json:"elections"`
}

// measureSnapshot keeps up a load of locks until each node has taken a whole snapshot under it.
func measureSnapshot(ctx context.Context, o options, c *cluster.Recorder) (effect snapshotEffect, err error) {
	effect.Workers = snapshotWorkers * o.Workers
	var window interval
	var snapshots []interval
	began, cycles, plan := time.Now(), make([][]interval, effect.Workers), o.plan()
	plan.During = func(ctx context.Context, _ func() uint64) error {
		window.from = time.Since(began)
		for time.Since(began) < snapshotPatience {
			if err := load.Sleep(ctx, 250*time.Millisecond); err != nil {
				return err
			}
			window.to, snapshots = time.Since(began), nil
			all := window.to-window.from >= plan.Window
			for _, n := range c.Nodes() {
				events, err := n.Events(cluster.Snapshot)
				if err != nil {
					return err
				}
				whole := false
				for _, e := range events {
					taken := interval{e.Time.Sub(began) - e.Took, e.Time.Sub(began)}
					snapshots, effect.MiB = append(snapshots, taken), float64(e.StateBytes)/(1<<20)
					whole = whole || taken.from > window.from && taken.to < window.to
				}
				all = all && whole
			}
			if all {
				return nil
			}
		}
		return fmt.Errorf("not every node logged %q within %s", cluster.Snapshot, snapshotPatience)
	}
	note := client.Note(strings.Repeat("n", noteBytes))
	effect.Elections, err = elections(ctx, c, func() error {
		_, err := c.Repeat(ctx, effect.Workers, 1, plan, func(c *client.Client, worker int) load.Op {
			name := "noted-" + strconv.Itoa(worker)
			return func(ctx context.Context) error {
				from := time.Since(began)
				err := c.WithLock(ctx, name, func(context.Context, uint64) error { return nil }, note, client.FreeOnExpiry())
				cycles[worker] = append(cycles[worker], interval{from, time.Since(began)})
				return err
			}
		})
		return err
	})
	effect.None, effect.During = divide(window, snapshots, slices.Concat(cycles...))
	return effect, err
}

// divide sums up the cycles that ended within the window, apart from the snapshots and during them.
// A latency or a gap that so much as touches a snapshot is charged to it.
func divide(window interval, snapshots, cycles []interval) (none, during period) {
	var parts [2]struct {
		length, gap time.Duration
		ended       int
		latencies   []time.Duration
	}
	part := func(i interval) int {
		if slices.ContainsFunc(snapshots, i.overlaps) {
			return 1
		}
		return 0
	}
	reached := window.from
	for _, s := range slices.SortedFunc(slices.Values(snapshots), func(a, b interval) int { return cmp.Compare(a.from, b.from) }) {
		if from, to := max(s.from, reached), min(s.to, window.to); from < to {
			parts[1].length, reached = parts[1].length+to-from, to
		}
	}
	parts[0].length = window.to - window.from - parts[1].length

	last := window.from
	pass := func(to time.Duration) {
		p := &parts[part(interval{last, to})]
		p.gap, last = max(p.gap, to-last), to
	}
	for _, c := range slices.SortedFunc(slices.Values(cycles), func(a, b interval) int { return cmp.Compare(a.to, b.to) }) {
		if c.to > window.from && c.to <= window.to {
			pass(c.to)
			parts[part(interval{c.to, c.to})].ended++
			p := &parts[part(c)]
			p.latencies = append(p.latencies, c.to-c.from)
		}
	}
	pass(window.to)

	var periods [2]period
	for i, p := range parts {
		periods[i] = period{Seconds: p.length.Seconds(), Gap: load.Milliseconds(p.gap)}
		if n := len(p.latencies); n > 0 && p.length > 0 {
			slices.Sort(p.latencies)
			periods[i].Rate = float64(p.ended) / p.length.Seconds()
			periods[i].P50, periods[i].P99 = load.Milliseconds(p.latencies[n/2]), load.Milliseconds(p.latencies[n*99/100])
		}
	}
	return periods[0], periods[1]
}

func (e snapshotEffect) tell(r *report, system string) {
	row := func(name string, p period, rest ...string) []string {
		latency := fmt.Sprintf("p50 %s, p99 %s ms", figure(p.P50), figure(p.P99))
		cells := []string{name, figure(p.Seconds) + " s", figure(p.Rate) + " /s", latency, figure(p.Gap) + " ms"}
		return append(cells, rest...)
	}
	met := e.During.Gap < load.Milliseconds(stall) && e.Elections == 0
	r.table([][]string{
		{fmt.Sprintf("Lock and release, %d workers", e.Workers), "For", "Rate", "Latency", "Longest gap", "Elections", "Target", "Met"},
		row("no snapshot", e.None, "", "", ""),
		row("a snapshot of "+figure(e.MiB)+" MiB on any node", e.During,
			commas(e.Elections), fmt.Sprintf("gap < %d ms, no election", stall.Milliseconds()),
			r.judge("locks in a snapshot on "+system, met)),
	})
}
