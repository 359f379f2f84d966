package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/internal/cli/load"
)

const (
	soakPoints = 300
	// levelGrowth is the most that a size may grow by, and still count as level.
	levelGrowth = 1.1
)

type soakResult struct {
	System     string  `json:"system"`
	Load       sample  `json:"load"`
	LongestGap float64 `json:"longest_gap_ms"`
	Elections  uint64  `json:"elections"`
	Snapshots  []int   `json:"snapshots_by_node"`
	// Growth is growthOf of each size, on the node where it is highest.
	Growth map[string]float64 `json:"growth"`
	Points []soakPoint        `json:"points"`
}

type soakPoint struct {
	Seconds float64         `json:"seconds"`
	Cycles  uint64          `json:"cycles"`
	Nodes   []cluster.Usage `json:"nodes"`
}

// size is one of the things that must level off.
type size struct {
	name string
	of   func(cluster.Usage) float64
}

func sizes() []size {
	return []size{
		{"RSS", func(u cluster.Usage) float64 { return u.RSS }},
		{"anonymous RSS", func(u cluster.Usage) float64 { return u.Anonymous }},
		{"data directory", func(u cluster.Usage) float64 { return u.Disk }},
	}
}

func runSoak(ctx context.Context, o options, s system, r *report) error {
	result := soakResult{System: s.name}
	err := s.withRecorder(ctx, func(c *cluster.Recorder) (err error) {
		plan := o.plan()
		plan.During = func(ctx context.Context, count func() uint64) (err error) {
			result.Points, err = watchUsage(ctx, c.Nodes(), plan.Window, soakPoints, count)
			return err
		}
		result.Elections, err = elections(ctx, c, func() error {
			measured, err := c.Load(ctx, load.Locks, o.Workers, 1, plan)
			result.Load, result.LongestGap = rateSample(measured), load.Milliseconds(measured.LongestGap)
			return err
		})
		if err != nil {
			return err
		}
		for _, n := range c.Nodes() {
			snapshots, err := n.Events(cluster.Snapshot)
			if err != nil {
				return err
			}
			result.Snapshots = append(result.Snapshots, len(snapshots))
		}
		return nil
	})
	if err == nil {
		result.tell(r)
	}
	return err
}

// elections counts the terms that begin during work.
func elections(ctx context.Context, c *cluster.Recorder, work func() error) (uint64, error) {
	_, before, err := c.Term(ctx)
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	_, after, err := c.Term(ctx)
	return after - before, err
}

// watchUsage measures the nodes n times, evenly over the window.
func watchUsage(ctx context.Context, nodes []*cluster.Node, window time.Duration, n int, count func() uint64) (points []soakPoint, err error) {
	began := time.Now()
	told := began
	for i := range n {
		if err := load.Sleep(ctx, window/time.Duration(n)*time.Duration(i+1)-time.Since(began)); err != nil {
			return nil, err
		}
		point := soakPoint{Seconds: time.Since(began).Seconds(), Cycles: count()}
		for _, node := range nodes {
			usage, err := node.Usage()
			if err != nil {
				return nil, err
			}
			point.Nodes = append(point.Nodes, usage)
		}
		if points = append(points, point); time.Since(told) > 30*time.Second {
			told = time.Now()
			progress("%4.0f s  %d cycles  RSS, anonymous and disk in MiB: %.0f", point.Seconds, point.Cycles, point.Nodes)
		}
	}
	return points, nil
}

func (s size) series(points []soakPoint, node int) (values []float64) {
	for _, p := range points {
		values = append(values, s.of(p.Nodes[node]))
	}
	return values
}

func (s size) peak(points []soakPoint) (peak float64) {
	for node := range points[0].Nodes {
		peak = max(peak, slices.Max(s.series(points, node)))
	}
	return peak
}

func (result soakResult) tell(r *report) {
	r.say("%s cycles a second, %s; the longest gap was %s ms.",
		figure(result.Load.Value), samples{result.Load}.latency(), figure(result.LongestGap))
	course := [][]string{{"Until", "Cycles/s", "Peak RSS, MiB", "Peak anonymous RSS, MiB", "Peak data directory, MiB"}}
	var previous soakPoint
	for part := range slices.Chunk(result.Points, len(result.Points)/10) {
		last := part[len(part)-1]
		rate := float64(last.Cycles-previous.Cycles) / (last.Seconds - previous.Seconds)
		row := []string{figure(last.Seconds) + " s", figure(rate)}
		for _, s := range sizes() {
			row = append(row, figure(s.peak(part)))
		}
		course, previous = append(course, row), last
	}
	r.table(course)

	fewest := slices.Min(result.Snapshots)
	verdict := [][]string{
		{"Check", "Result", "Target", "Met"},
		{"elections", strconv.FormatUint(result.Elections, 10), "0", r.judge("no election on "+result.System, result.Elections == 0)},
		{"snapshots, on the node with the fewest", strconv.Itoa(fewest), "≥ 2", r.judge("snapshots on "+result.System, fewest >= 2)},
	}
	result.Growth = map[string]float64{}
	for _, s := range sizes() {
		var growth float64
		for node := range result.Points[0].Nodes {
			growth = max(growth, growthOf(s.series(result.Points, node)))
		}
		result.Growth[s.name] = growth
		verdict = append(verdict, []string{
			s.name + ", last third over middle third", fmt.Sprintf("%.2f×", growth), fmt.Sprintf("≤ %g×", levelGrowth),
			r.judge("level "+s.name+" on "+result.System, growth <= levelGrowth),
		})
	}
	r.table(verdict)
	r.Soak = append(r.Soak, result)
}
