package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/load"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// triggering is the tenant that builds every other's job.
	triggering      = "bench"
	triggerPatience = 30 * time.Second
	mitesAtOnce     = 64
)

type mitesResult struct {
	System      string `json:"system"`
	Elections   uint64 `json:"elections"`
	Redials     int    `json:"redials"`
	Calls       int    `json:"calls"`
	Failed      int    `json:"failed_calls"`
	Lost        int    `json:"locks_lost"`
	Interrupted int    `json:"runs_interrupted"`
	// Triggers has the time from the trigger to its run's success, for each mite that got one.
	Triggers []float64 `json:"trigger_ms"`
}

func runMites(ctx context.Context, o options, sys system, r *report) error {
	result, tenants := mitesResult{System: sys.name}, cluster.Tenants(o.Mites)
	err := sys.withRecorder(ctx, func(c *cluster.Recorder) error {
		if err := c.ApplyFor(ctx, tenants, teamAndPlacement); err != nil {
			return err
		}
		return c.WithGateways(ctx, func(gateways []string) error {
			return withMites(ctx, tenants, gateways, func(mites []*mite) error { return result.measure(ctx, o, c, mites) })
		})
	})
	if err == nil {
		result.tell(o, r)
	}
	return err
}

func teamAndPlacement(tenant string) []*pb.Object {
	team := &pb.TeamSpec{Exports: []*pb.Export{{Job: idleJob, Callers: []string{triggering}}}}
	placement := &pb.PlacementSpec{Generation: 1, Tenants: []*pb.TenantSlot{{Name: tenant}}}
	return []*pb.Object{
		{Name: tenant, Spec: &pb.Object_Team{Team: team}},
		{Name: cellOf(tenant), Spec: &pb.Object_Placement{Placement: placement}},
	}
}

// withMites lends a mite at work for each tenant.
func withMites(ctx context.Context, tenants, gateways []string, use func([]*mite) error) error {
	ctx, stop := context.WithCancel(ctx)
	var mites []*mite
	defer func() {
		stop()
		for _, m := range mites {
			m.loops.Wait()
			_ = m.client.Close()
		}
	}()
	for i, tenant := range tenants {
		m, err := newMite(tenant, gateways[i%len(gateways)])
		if err != nil {
			return err
		}
		mites = append(mites, m)
	}
	if err := eachMite(mites, func(_ int, m *mite) error { return m.start(ctx) }); err != nil {
		return err
	}
	return use(mites)
}

func eachMite(mites []*mite, do func(int, *mite) error) error {
	var all errgroup.Group
	all.SetLimit(mitesAtOnce)
	for i, m := range mites {
		all.Go(func() error { return do(i, m) })
	}
	return all.Wait()
}

func (t *mitesResult) measure(ctx context.Context, o options, c *cluster.Recorder, mites []*mite) (err error) {
	if err := load.Sleep(ctx, seconds(o.Warmup)); err != nil {
		return err
	}
	t.Elections, err = elections(ctx, c, func() error {
		leader, err := c.Settle(ctx)
		if err != nil {
			return err
		}
		progress("%d mites are at work; killing %s, and watching for %g s", len(mites), leader.Name, o.Seconds)
		return errors.Join(leader.Stop(ctx, syscall.SIGKILL), load.Sleep(ctx, seconds(o.Seconds)))
	})
	if err != nil {
		return err
	}
	fates := make([]fate, len(mites))
	err = c.As(triggering, func(api *client.Client) error {
		return eachMite(mites, func(i int, m *mite) (err error) {
			fates[i], err = fateOf(ctx, api, m)
			return err
		})
	})
	for i, m := range mites {
		t.Redials += int(m.dials.Load()) - 1
		t.Calls += int(m.calls.Load())
		t.Failed += int(m.failed.Load())
		if fates[i].lost {
			t.Lost++
		}
		if fates[i].interrupted {
			t.Interrupted++
		}
		if fates[i].trigger > 0 {
			t.Triggers = append(t.Triggers, load.Milliseconds(fates[i].trigger))
		}
	}
	return err
}

// fate is what became of one mite. The trigger's time is 0 if it never arrived.
type fate struct {
	lost, interrupted bool
	trigger           time.Duration
}

func fateOf(ctx context.Context, c *client.Client, m *mite) (f fate, err error) {
	// The mite must not have given the lock up, and the new leader must agree.
	f.lost = m.lock.Context().Err() != nil || m.lock.Renew(ctx) != nil
	run, err := m.client.GetRun(ctx, m.run)
	if err != nil {
		return f, err
	}
	f.interrupted = run.State != pb.RunState_RUN_STATE_RUNNING

	began := time.Now()
	if run, err = c.Trigger(ctx, client.Trigger{Owner: m.tenant, Job: idleJob}); err != nil {
		return f, err
	}
	ctx, cancel := context.WithTimeout(ctx, triggerPatience)
	defer cancel()
	if run, err = c.AwaitRun(ctx, run.Id, nil); errors.Is(err, client.ErrTimeout) {
		return f, nil
	}
	if run.GetResult() == pb.RunResult_RUN_RESULT_SUCCESS {
		f.trigger = time.Since(began)
	}
	return f, err
}

func (t *mitesResult) tell(o options, r *report) {
	r.say("%s mites on three gateways, through `kill -9` of the leader. Elections: %d.", commas(o.Mites), t.Elections)
	none := func(what string, n int, rest string) []string {
		return []string{what, commas(n) + rest, "0", r.judge(what+" on "+t.System, n == 0)}
	}
	triggered := commas(len(t.Triggers))
	if len(t.Triggers) > 0 {
		times := spreadOf(t.Triggers)
		triggered += fmt.Sprintf("; median %s, worst %s ms", figure(times.Median), figure(times.Max))
	}
	r.table([][]string{
		{"Count", "Result", "Target", "Met"},
		none("connections dialled again", t.Redials, ""),
		none("calls failed", t.Failed, " of "+commas(t.Calls)),
		none("locks lost", t.Lost, ""),
		none("runs interrupted", t.Interrupted, ""),
		{"mites that then built a trigger", triggered, commas(o.Mites),
			r.judge("the triggers on "+t.System, len(t.Triggers) == o.Mites)},
	})
	r.Mites = append(r.Mites, *t)
}
