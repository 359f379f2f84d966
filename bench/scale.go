package main

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/internal/cli/load"
)

const (
	// scaleShare is how much of an empty cluster's throughput a full one must keep.
	scaleShare = 0.7
	// snapshotPatience bounds the load that brings a snapshot about.
	snapshotPatience = 15 * time.Minute
)

type scaleResult struct {
	System string        `json:"system"`
	Fill   float64       `json:"fill_seconds"`
	Leader cluster.Usage `json:"leader"`
	Loads  []*scaleLoad  `json:"loads"`

	Snapshot      float64 `json:"snapshot_ms"`
	SnapshotMiB   float64 `json:"snapshot_mib"`
	SnapshotGap   float64 `json:"snapshot_gap_ms"`
	Takeover      float64 `json:"takeover_ms"`
	TakeoverGap   float64 `json:"takeover_gap_ms"`
	TakeoverP99   float64 `json:"takeover_p99_ms"`
	RestartOne    float64 `json:"restart_follower_ms"`
	RestartAll    float64 `json:"restart_cluster_ms"`
	LoadElections uint64  `json:"elections_under_load"`
}

type scaleLoad struct {
	Name  string  `json:"name"`
	Full  samples `json:"full"`
	Empty samples `json:"empty"`
	Ratio spread  `json:"ratio"`

	title    string
	workload load.Workload
	owners   []string
}

// scale is a run on one full cluster.
type scale struct {
	scaleResult
	o       options
	system  system
	full    *cluster.Recorder
	tenants []string
}

func runScale(ctx context.Context, o options, sys system, r *report) error {
	s := &scale{scaleResult: scaleResult{System: sys.name}, o: o, system: sys, tenants: cluster.Tenants(o.Tenants)}
	s.Loads = []*scaleLoad{
		{Name: "own", title: "lock and release, the caller's own locks", workload: load.Locks},
		{Name: "spread", title: "lock and release, exported locks of many tenants", workload: load.Locks, owners: s.tenants},
		{Name: "checks", title: "grant checks on many tenants", workload: load.Checks, owners: s.tenants},
	}
	err := sys.withRecorder(ctx, func(c *cluster.Recorder) error {
		s.full = c
		for _, step := range []struct {
			name string
			run  func(context.Context) error
		}{{"fill", s.fill}, {"throughput", s.alternate}, {"snapshot", s.snapshot}, {"takeover", s.takeover}, {"restart", s.restart}} {
			progress("%s: %s", sys.name, step.name)
			if err := step.run(ctx); err != nil {
				return fmt.Errorf("%s: %w", step.name, err)
			}
		}
		return checkHeld(ctx, c, o.Locks)
	})
	if err == nil {
		s.tell(r)
	}
	return err
}

func (s *scale) fill(ctx context.Context) (err error) {
	if err := s.full.Export(ctx, s.tenants, s.o.Exports); err != nil {
		return err
	}
	began := time.Now()
	s.Leader, err = fill(ctx, s.full, s.o.Locks, func() error {
		defer func() { s.Fill = time.Since(began).Seconds() }()
		return s.full.FillOver(ctx, s.tenants, s.o.Locks)
	})
	return err
}

// alternate has the full cluster stopped while an empty one runs.
func (s *scale) alternate(ctx context.Context) error {
	for round := range s.o.Rounds {
		onFull := func() error {
			// Waking may cause an election, which elections waits out before it counts.
			n, err := elections(ctx, s.full, func() error {
				return s.measure(ctx, s.full, round, "full", func(l *scaleLoad) *samples { return &l.Full })
			})
			s.LoadElections += n
			return err
		}
		onEmpty := func() error {
			s.full.Signal(syscall.SIGSTOP)
			defer s.full.Signal(syscall.SIGCONT)
			return s.system.withRecorder(ctx, func(c *cluster.Recorder) error {
				if err := c.Export(ctx, s.tenants[:min(len(s.tenants), s.o.Workers)], 1); err != nil {
					return err
				}
				return s.measure(ctx, c, round, "empty", func(l *scaleLoad) *samples { return &l.Empty })
			})
		}
		for _, side := range rotated([]func() error{onFull, onEmpty}, round) {
			if err := side(); err != nil {
				return err
			}
			// Time for the timers that ran out in the pause to fire.
			if err := load.Sleep(ctx, min(seconds(s.o.Warmup), time.Second)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scale) measure(ctx context.Context, c *cluster.Recorder, round int, side string, into func(*scaleLoad) *samples) error {
	for _, l := range s.Loads {
		plan, err := s.o.inRound(round).profiled(ctx, c, "scale-"+l.Name+"-"+side+"-"+s.System)
		if err != nil {
			return err
		}
		result, err := c.LoadOn(ctx, l.owners, l.workload, s.o.Workers, 1, plan)
		if err != nil {
			return err
		}
		*into(l) = append(*into(l), rateSample(result))
		progress("round %d  %-6s  %-5s  %9s /s", round+1, l.Name, side, figure(result.Rate()))
	}
	return nil
}

// snapshot keeps up the load until the leader has taken a whole snapshot under it.
func (s *scale) snapshot(ctx context.Context) error {
	leader, err := s.full.Settle(ctx)
	if err != nil {
		return err
	}
	plan := s.o.plan()
	plan.Window = 0
	plan.During = func(ctx context.Context, _ func() uint64) error {
		for began := time.Now(); time.Since(began) < snapshotPatience; {
			events, err := leader.Events(cluster.Snapshot)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(events, func(e cluster.Event) bool { return e.Time.Add(-e.Took).After(began) }); i >= 0 {
				s.Snapshot, s.SnapshotMiB = load.Milliseconds(events[i].Took), float64(events[i].StateBytes)/(1<<20)
				return nil
			}
			if err := load.Sleep(ctx, 100*time.Millisecond); err != nil {
				return err
			}
		}
		return fmt.Errorf("%s did not log %q within %s", leader.Name, cluster.Snapshot, snapshotPatience)
	}
	result, err := s.full.Load(ctx, load.Locks, s.o.Workers, 1, plan)
	s.SnapshotGap = load.Milliseconds(result.LongestGap)
	return err
}

func (s *scale) takeover(ctx context.Context) error {
	result, err := failover(ctx, s.full, syscall.SIGKILL, func(ctx context.Context) error {
		leader, err := s.full.Settle(ctx)
		if err != nil {
			return err
		}
		events, err := leader.Events(cluster.Takeover)
		if err != nil {
			return err
		}
		last := events[len(events)-1] // Settle has seen it
		if s.Takeover = load.Milliseconds(last.Took); last.Claims < s.o.Locks {
			return fmt.Errorf("the new leader took over %d leases of %d", last.Claims, s.o.Locks)
		}
		return nil
	})
	s.TakeoverGap, s.TakeoverP99 = load.Milliseconds(result.LongestGap), load.Milliseconds(result.P99)
	return err
}

func (s *scale) restart(ctx context.Context) error {
	if err := s.full.Start(); err != nil {
		return err
	}
	leader, err := s.full.Settle(ctx)
	if err != nil {
		return err
	}
	follower := cluster.Follower(s.full, leader)
	if err := follower.Stop(ctx, syscall.SIGKILL); err != nil {
		return err
	}
	if s.RestartOne, err = s.timeStart(ctx, follower); err != nil {
		return err
	}
	s.full.Kill()
	s.RestartAll, err = s.timeStart(ctx, s.full.Nodes()...)
	return err
}

func (s *scale) timeStart(ctx context.Context, stopped ...*cluster.Node) (float64, error) {
	began := time.Now()
	if err := s.full.Start(); err != nil {
		return 0, err
	}
	err := s.full.AwaitReady(ctx, stopped...)
	return load.Milliseconds(time.Since(began)), err
}

func (s *scale) tell(r *report) {
	r.say("%s locks held over %s tenants of %d exports each; %d workers on one client.",
		commas(s.o.Locks), commas(s.o.Tenants), s.o.Exports, s.o.Workers)
	text := [][]string{{"Workload", "Empty", "Full", "Ratio: median (range)", "Target", "Met"}}
	for _, l := range s.Loads {
		l.Ratio = ratioOf(l.Full.values(), l.Empty.values())
		text = append(text, []string{
			l.title, l.Empty.rate(), l.Full.rate(), l.Ratio.times(),
			fmt.Sprintf("≥ %g×", scaleShare), r.judge(l.Name+" on "+s.System, l.Ratio.Median >= scaleShare),
		})
	}
	r.table(text)
	r.table([][]string{
		{"On the full cluster", "Result"},
		{"taking the locks", figure(s.Fill) + " s"},
		{"the leader then", describeUsage(s.Leader)},
		{"elections while throughput was measured", commas(s.LoadElections)},
		{"a snapshot under load", fmt.Sprintf("%s ms for %s MiB; longest gap %s ms",
			figure(s.Snapshot), figure(s.SnapshotMiB), figure(s.SnapshotGap))},
		{"`kill -9` of the leader", fmt.Sprintf("longest gap %s ms; leases taken over in %s ms; p99 %s ms meanwhile",
			figure(s.TakeoverGap), figure(s.Takeover), figure(s.TakeoverP99))},
		{"a killed follower, from start to ready", figure(s.RestartOne) + " ms"},
		{"all three killed, from start to ready", figure(s.RestartAll) + " ms"},
	})
	r.Scale = append(r.Scale, s.scaleResult)
}

func describeUsage(u cluster.Usage) string {
	return fmt.Sprintf("%s MiB RSS, %s MiB anonymous, %s MiB on disk", figure(u.RSS), figure(u.Anonymous), figure(u.Disk))
}
