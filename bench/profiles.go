package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/internal/cli/load"
)

// inRound keeps profiles to the last round.
func (o options) inRound(round int) options {
	o.Profiles = o.Profiles && round == o.Rounds-1
	return o
}

// profiled is plan, with CPU profiles of the window if they were asked for.
func (o options) profiled(ctx context.Context, c cluster.Cluster, label string) (load.Plan, error) {
	plan := o.plan()
	if !o.Profiles {
		return plan, nil
	}
	leader, err := c.Settle(ctx)
	length := max(int(o.Seconds), 1) // the servers take whole seconds
	plan.During = func(ctx context.Context, _ func() uint64) error {
		var all errgroup.Group
		for role, profile := range map[string]func(io.Writer) error{
			"leader":   func(w io.Writer) error { return leader.Profile(ctx, w, length) },
			"follower": func(w io.Writer) error { return cluster.Follower(c, leader).Profile(ctx, w, length) },
			"load":     func(w io.Writer) error { return profileSelf(ctx, w, time.Duration(length)*time.Second) },
		} {
			all.Go(func() error {
				file, err := os.Create(filepath.Join(o.Out, label+"-"+role+".prof"))
				if err != nil {
					return err
				}
				return errors.Join(profile(file), file.Close())
			})
		}
		return all.Wait()
	}
	return plan, err
}

func profileSelf(ctx context.Context, w io.Writer, length time.Duration) error {
	if err := pprof.StartCPUProfile(w); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return load.Sleep(ctx, length)
}
