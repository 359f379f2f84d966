package e2e

import (
	"context"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestAPendingRunAndItsCellSayWhatTheMiteLastReported(t *testing.T) {
	f := shared(t)
	c := f.client()
	recorder := pb.NewRecorderServiceClient(c.Conn())
	run, err := c.Trigger(f.ctx, client.Trigger{Job: "release"})
	f.ok(err)
	beat := func(instance string, obstacle pb.Obstacle) {
		_, err := recorder.Heartbeat(f.ctx, &pb.HeartbeatRequest{
			Caller: &pb.Caller{Cell: f.tenant, Instance: instance}, Version: "version of " + instance, Obstacle: obstacle,
		})
		f.ok(err)
	}
	expect := func(ofRun pb.Obstacle, ofCell ...string) {
		t.Helper()
		for listed, err := range c.Runs(f.ctx, client.RunFilter{}) {
			f.ok(err)
			f.says(listed.WaitingFor.String(), ofRun.String())
		}
		run, err = c.GetRun(f.ctx, run.Id)
		f.ok(err)
		f.says(run.WaitingFor.String(), ofRun.String())
		shown := "not listed"
		for cell, err := range f.as("").Cells(f.ctx) {
			if f.ok(err); cell.Name == f.tenant {
				shown = cell.String()
			}
		}
		f.says(shown, ofCell...)
	}
	expect(pb.Obstacle_OBSTACLE_NO_PLACEMENT, "not listed")
	beat("old", pb.Obstacle_OBSTACLE_NO_DISK)
	expect(pb.Obstacle_OBSTACLE_NO_PLACEMENT, "NO_PLACEMENT", "version of old")
	f.apply(placement(f.tenant, "", &pb.TenantSlot{Name: f.tenant}))
	expect(pb.Obstacle_OBSTACLE_NO_DISK, "NO_DISK", "last_heartbeat")

	// Only the instance that the Placement names can start the run.
	f.apply(placement(f.tenant, "new", &pb.TenantSlot{Name: f.tenant}))
	expect(pb.Obstacle_OBSTACLE_SILENT_MITE, "SILENT_MITE")
	beat("new", pb.Obstacle_OBSTACLE_NO_SLOT)
	beat("old", pb.Obstacle_OBSTACLE_NO_DISK)
	expect(pb.Obstacle_OBSTACLE_NO_SLOT, "NO_SLOT", "version of new")
	beat("new", pb.Obstacle_OBSTACLE_UNSPECIFIED)
	expect(pb.Obstacle_OBSTACLE_TURN, "version of new")
}

func TestABuildGetsDeadlockForTheLockUnderWhichAProgramAwaitsIt(t *testing.T) {
	f := shared(t)
	c := f.client()
	f.ok(c.WithLock(f.ctx, "staging", func(ctx context.Context, _ uint64) error {
		run, err := c.Trigger(ctx, client.Trigger{Job: "smoke", Awaited: true})
		f.ok(err)
		_, err = c.Acquire(f.ctx, "staging", client.Run(run.Id))
		f.refused(err, client.ErrDeadlock, "held by run parent, which waits for run "+run.Id)
		return nil
	}, client.Run("parent")))
}
