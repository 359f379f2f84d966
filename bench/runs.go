package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/bench/internal/history"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/load"
)

const (
	// runsFactor is how many times more runs the large cluster has than the small one.
	runsFactor = 10
	// runsCost is the most by which a rate may differ between the two.
	runsCost = 1.5
	// heapLimit is in MiB.
	heapLimit = 256
	pageRuns  = 20
)

type runsResult struct {
	System   string         `json:"system"`
	Sizes    [2]*runsSize   `json:"sizes"`
	Loads    []*runsLoad    `json:"loads"`
	Snapshot snapshotEffect `json:"snapshot"`
}

// runsSize is one of the two clusters.
type runsSize struct {
	Runs     int           `json:"runs"`
	Restore  float64       `json:"restore_seconds"`
	SendRate float64       `json:"runs_per_second_through_api"`
	Leader   cluster.Usage `json:"leader"`
	// Heap has the peak so far after seeding, the measurements and, if there is one, the snapshot.
	Heap []float64 `json:"peak_heap_mib"`

	backup   string
	recorder *cluster.Recorder
}

type runsLoad struct {
	Name    string     `json:"name"`
	Samples [2]samples `json:"samples"`
	Ratio   spread     `json:"ratio"`

	measure func(context.Context, *cluster.Recorder) (load.Result, error)
}

type runsBench struct {
	runsResult
	o     options
	fleet history.Fleet
}

func runRuns(ctx context.Context, o options, sys system, r *report) (err error) {
	b := &runsBench{o: o, fleet: cluster.Tenants(o.Tenants)}
	if least := runsFactor * b.fleet.Enough(pageRuns); o.Runs < least {
		return fmt.Errorf("-runs must be %d or more, to fill a page for each job of %d tenants", least, o.Tenants)
	}
	b.System, b.Sizes = sys.name, [2]*runsSize{{Runs: o.Runs / runsFactor}, {Runs: o.Runs}}
	b.Loads = []*runsLoad{
		{Name: "`lastSuccessful`", measure: b.reads(lastSuccessful)},
		{Name: fmt.Sprintf("a page of %d runs", pageRuns), measure: b.reads(pageOfRuns)},
		{Name: "lock and release", measure: func(ctx context.Context, c *cluster.Recorder) (load.Result, error) {
			return c.Load(ctx, load.Locks, o.Workers, 1, o.plan())
		}},
	}
	dir, err := os.MkdirTemp(o.Dir, "backups-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := b.makeBackups(ctx, dir); err != nil {
		return fmt.Errorf("make the backups: %w", err)
	}
	sys.GOGC = 0 // the heap's limit is a promise about a node as it is shipped
	err = b.withSeeded(ctx, sys, b.Sizes[0], func() error {
		return b.withSeeded(ctx, sys, b.Sizes[1], func() error { return b.measure(ctx) })
	})
	if err == nil {
		b.tell(r)
	}
	return err
}

// sent is how many of a cluster's runs, its newest, arrive through the API.
func (b *runsBench) sent() int { return b.Sizes[0].Runs / 5 }

func (b *runsBench) makeBackups(ctx context.Context, dir string) (err error) {
	state, began := filepath.Join(dir, "state.db"), time.Now()
	m, err := b.fleet.Open(state, b.o.Runs)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close(), os.Remove(state)) }()
	for _, size := range b.Sizes {
		if err := m.Grow(ctx, size.Runs-b.sent()); err != nil {
			return err
		}
		size.backup = filepath.Join(dir, fmt.Sprint(size.Runs, ".backup"))
		if err := m.Backup(size.backup); err != nil {
			return err
		}
		progress("%s runs: made the backup after %s", commas(size.Runs), time.Since(began).Round(time.Second))
	}
	return nil
}

func (b *runsBench) withSeeded(ctx context.Context, sys system, size *runsSize, use func() error) (err error) {
	c, err := cluster.NewRecorder(sys.Config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close(err != nil && ctx.Err() == nil)) }()
	size.recorder = c
	began := time.Now()
	if err := c.Restore(ctx, size.backup); err != nil {
		return err
	}
	size.Restore, began = time.Since(began).Seconds(), time.Now()
	err = c.As("", func(api *client.Client) error {
		if err := b.fleet.Send(ctx, api, size.Runs-b.sent(), size.Runs); err != nil {
			return fmt.Errorf("store runs through the API: %w", err)
		}
		size.SendRate = float64(b.sent()) / time.Since(began).Seconds()
		return checkStored(ctx, api, size.Runs)
	})
	if err = errors.Join(err, size.observe(ctx)); err != nil {
		return err
	}
	progress("%s runs: restored in %s s; heap %s MiB", commas(size.Runs), figure(size.Restore), figure(size.Heap[0]))
	return use()
}

// checkStored counts runs by their jobs' build numbers.
func checkStored(ctx context.Context, c *client.Client, want int) error {
	stored := 0
	for job, err := range c.Jobs(ctx, "") {
		if err != nil {
			return err
		}
		stored += int(job.LastRun.GetBuildNumber())
	}
	if stored != want {
		return fmt.Errorf("the cluster has %d runs, not %d", stored, want)
	}
	return nil
}

func (s *runsSize) observe(ctx context.Context) error {
	leader, err := s.recorder.Settle(ctx)
	if err != nil {
		return err
	}
	if s.Leader, err = leader.Usage(); err != nil {
		return err
	}
	peak, err := s.recorder.PeakHeap(ctx)
	s.Heap = append(s.Heap, peak)
	return err
}

func (b *runsBench) measure(ctx context.Context) (err error) {
	for round := range b.o.Rounds {
		for _, l := range b.Loads {
			for _, i := range rotated([]int{0, 1}, round) {
				result, err := l.measure(ctx, b.Sizes[i].recorder)
				if err != nil {
					return fmt.Errorf("%s: %w", l.Name, err)
				}
				l.Samples[i] = append(l.Samples[i], rateSample(result))
				progress("round %d  %-18s  %9s runs  %9s /s", round+1, l.Name, commas(b.Sizes[i].Runs), figure(result.Rate()))
			}
		}
	}
	large := b.Sizes[1]
	if err := errors.Join(b.Sizes[0].observe(ctx), large.observe(ctx)); err != nil {
		return err
	}
	progress("locks, until every node has taken a snapshot")
	if b.Snapshot, err = measureSnapshot(ctx, b.o, large.recorder); err != nil {
		return fmt.Errorf("snapshot: %w", err)
	}
	return large.observe(ctx)
}

func (b *runsBench) tell(r *report) {
	small, large := b.Sizes[0], b.Sizes[1]
	r.say("%s jobs of %s tenants; %d workers on one client. The nodes pace their own garbage collection, so GOGC is the load's alone.",
		commas(b.fleet.Jobs()), commas(len(b.fleet)), b.o.Workers)
	header := func(first string) []string {
		return []string{first, commas(small.Runs) + " runs", commas(large.Runs) + " runs"}
	}
	text := [][]string{append(header("Workload"), "Slower by: median (range)", "Target", "Met")}
	for _, l := range b.Loads {
		l.Ratio = ratioOf(l.Samples[0].values(), l.Samples[1].values())
		met := max(l.Ratio.Median, 1/l.Ratio.Median) <= runsCost
		text = append(text, []string{
			l.Name, l.Samples[0].rate(), l.Samples[1].rate(), l.Ratio.times(),
			fmt.Sprintf("within %g×", runsCost), r.judge(l.Name+" on "+b.System, met),
		})
	}
	r.table(text)

	text = [][]string{append(header("Peak heap of any node, up to the end of"), "Target", "Met")}
	for i, phase := range []string{"seeding", "the measurements", "the snapshot"} {
		ofSmall, peak := "", large.Heap[i]
		if i < len(small.Heap) {
			ofSmall, peak = figure(small.Heap[i])+" MiB", max(peak, small.Heap[i])
		}
		text = append(text, []string{
			phase, ofSmall, figure(large.Heap[i]) + " MiB", fmt.Sprintf("< %d MiB", heapLimit),
			r.judge("the heap in "+phase+" on "+b.System, peak < heapLimit),
		})
	}
	r.table(text)
	b.Snapshot.tell(r, b.System)

	row := func(name string, cell func(*runsSize) string) []string {
		return []string{name, cell(small), cell(large)}
	}
	r.table([][]string{
		header("Also"),
		row("from the backup to three ready nodes", func(s *runsSize) string { return figure(s.Restore) + " s" }),
		row("runs stored through the API", func(s *runsSize) string { return figure(s.SendRate) + " /s" }),
		row("the leader at the end", func(s *runsSize) string { return describeUsage(s.Leader) }),
	})
	r.Runs = append(r.Runs, b.runsResult)
}
