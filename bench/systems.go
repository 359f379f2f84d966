package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
)

// Names of systems.
const (
	bolt     = "bolt"
	wal      = "wal"
	etcd     = "etcd"
	etcdFast = "etcd-250ms"
	base     = "base"
	baseWAL  = "base-wal"
)

// system is a program with its settings.
type system struct {
	name string
	cluster.Config
}

func (s system) isEtcd() bool { return s.name == etcd || s.name == etcdFast }

func (o options) systems() (systems []system, err error) {
	for name := range strings.SplitSeq(o.Systems, ",") {
		s := system{name, cluster.Config{Binary: o.Varroad, Dir: o.Dir, GOGC: o.GOGC, Flags: strings.Fields(o.Flags)}}
		switch name {
		case bolt, wal:
		case base, baseWAL:
			if s.Binary = o.Base; o.Base == "" {
				return nil, errors.New("name the varroad to compare with: -base PATH, or BASE=PATH for make")
			}
		case etcd:
			s.Binary, s.Flags = o.Etcd, nil
		case etcdFast:
			s.Binary, s.Flags = o.Etcd, []string{"--election-timeout", "250", "--heartbeat-interval", "25"}
		default:
			return nil, fmt.Errorf("unknown system %q; use bolt, wal, etcd, etcd-250ms, base or base-wal", name)
		}
		if name == wal || name == baseWAL {
			s.Flags = append(s.Flags, "--log-store", "wal")
		}
		if slices.ContainsFunc(systems, func(s system) bool { return s.name == name }) {
			return nil, fmt.Errorf("the system %s is named twice", name)
		}
		systems = append(systems, s)
	}
	return systems, nil
}

func versions(ctx context.Context, systems []system) (map[string]string, error) {
	all := map[string]string{}
	for _, s := range systems {
		output, err := exec.CommandContext(ctx, s.Binary, "--version").Output()
		if err != nil {
			return nil, fmt.Errorf("ask %s for its version: %w", s.Binary, err)
		}
		line, _, _ := strings.Cut(string(output), "\n")
		all[s.name] = strings.Replace(line, " Version:", "", 1)
	}
	return all, nil
}

// with lends a new cluster, so that no measurement pays for an earlier one.
func (s system) with(ctx context.Context, use func(cluster.Cluster) error) error {
	if !s.isEtcd() {
		return s.withRecorder(ctx, func(r *cluster.Recorder) error { return use(r) })
	}
	e, err := cluster.NewEtcd(s.Config)
	if err != nil {
		return err
	}
	return lend(ctx, e, func() error { return use(e) })
}

func (s system) withRecorder(ctx context.Context, use func(*cluster.Recorder) error) error {
	r, err := cluster.NewRecorder(s.Config)
	if err != nil {
		return err
	}
	return lend(ctx, r, func() error { return use(r) })
}

func lend(ctx context.Context, c cluster.Cluster, use func() error) (err error) {
	defer func() { err = errors.Join(err, c.Close(err != nil && ctx.Err() == nil)) }()
	if err := c.Start(); err != nil {
		return err
	}
	if _, err := c.Settle(ctx); err != nil {
		return err
	}
	return use()
}

// eachRecorder makes a command of what measures one recorder by itself.
func eachRecorder(measure func(context.Context, options, system, *report) error) func(context.Context, options, []system, *report) error {
	return func(ctx context.Context, o options, systems []system, r *report) error {
		if slices.ContainsFunc(systems, system.isEtcd) {
			return fmt.Errorf("%s measures only the recorder; use -systems bolt, wal or both", r.Command)
		}
		for _, s := range systems {
			r.say("### %s", s.name)
			if err := measure(ctx, o, s, r); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		return nil
	}
}

// rotated returns the order of a round, so that nothing always goes first.
func rotated[T any](all []T, round int) []T {
	first := round % len(all)
	return slices.Concat(all[first:], all[:first])
}
