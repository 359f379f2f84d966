package builds

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (f *fixture) cancelRun(id string) {
	f.Helper()
	_, err := f.user.CancelRun(f.Context(), id, "not needed")
	f.must(err)
}

func (f *fixture) touch(name string) {
	f.Helper()
	f.must(os.WriteFile(filepath.Join(f.dir, name), nil, 0o600))
}

func (f *fixture) awaitFile(name string) {
	f.Helper()
	f.until("the file "+name, func() bool { return f.file(name) != "" })
}

// cancelPolls stands in for the recorder's PollCancels.
type cancelPolls struct {
	pb.RecorderServiceClient
	poll func(context.Context, pb.RecorderServiceClient, *pb.PollCancelsRequest) (*pb.PollCancelsResponse, error)
}

func (c cancelPolls) PollCancels(
	ctx context.Context, r *pb.PollCancelsRequest, _ ...grpc.CallOption,
) (*pb.PollCancelsResponse, error) {
	return c.poll(ctx, c.RecorderServiceClient, r)
}

func (f *fixture) pollCancelsBy(
	poll func(context.Context, pb.RecorderServiceClient, *pb.PollCancelsRequest) (*pb.PollCancelsResponse, error),
) {
	f.recorder = func(c pb.RecorderServiceClient) pb.RecorderServiceClient { return cancelPolls{c, poll} }
}

func TestACancelledExecBuildKeepsItsLocksUntilItHasStopped(t *testing.T) {
	for _, state := range []pb.RunState{running, interrupted} {
		t.Run(state.String(), func(t *testing.T) {
			const script = `trap "echo yes > DIR/stopping" TERM; echo yes > DIR/ready; until test -e DIR/done; do sleep 0.02 || :; done`
			f := execFixture(t, `{name: slow, definition: {script: '`+script+`'}}`)
			f.cfg.MaxBuilds = 1
			f.start("a")
			id := f.trigger("slow")
			f.awaitFile("ready")
			taken, c := f.hold(id, "a"), f.cell("a")
			_, err := c.Recorder.ReportRun(t.Context(), &pb.ReportRunRequest{Caller: c.Caller(f.name, ""), Run: id, State: state})
			f.must(err)
			f.cancelRun(id)
			if f.awaitFile("stopping"); !taken() {
				t.Fatal("the lock was freed while the build was at work")
			}
			f.touch("done")
			f.until("the run's end", func() bool { return f.run(id).State == completed })
			if f.ends(id, "ABORTED", "cancelled: not needed"); taken() {
				t.Fatal("the lock is still taken")
			}
		})
	}
}

func TestCancelsFromBeforeARestart(t *testing.T) {
	f := execFixture(t, counted)
	announced, finished, unproven, foreign := f.trigger("count"), f.trigger("count"), f.trigger("count"), f.trigger("count")
	f.leave(foreign, "old", &pb.ReportRunRequest{State: running})
	for id, left := range map[string][]string{announced: nil, finished: {"log", "outcome.json"}, unproven: {"log"}} {
		f.leave(id, "a", &pb.ReportRunRequest{State: running})
		folder := filepath.Join(f.cfg.StateDir, "runs", id)
		f.must(os.MkdirAll(folder, 0o700))
		for _, name := range left {
			f.must(os.WriteFile(filepath.Join(folder, name), []byte("{}"), 0o600))
		}
	}
	unprovenHolds, foreignHolds := f.hold(unproven, "a"), f.hold(foreign, "old")
	for _, id := range []string{announced, finished, unproven, foreign} {
		f.cancelRun(id)
	}
	stop := f.start("a")
	f.ends(announced, "ABORTED", "cancelled")
	f.ends(finished, "SUCCESS", "")
	f.ends(unproven, "INTERRUPTED", "may still be running")
	stop()
	if f.reach(foreign, running); !unprovenHolds() || !foreignHolds() {
		t.Fatal("a lock was freed without proof")
	}
	f.startedOnce()
}

func TestACancelAdoptsAnInterruptedRun(t *testing.T) {
	f := execFixture(t, counted)
	f.cfg.Poll *= 25 // so that adoptOpenRuns does not come round to it
	f.start("a")
	f.until("the first list of open runs", func() bool { return await(t.Context(), f.runner.adopted) })
	c := f.cell("a")
	recorded, err := c.Recorder.RecordRun(t.Context(), &pb.RecordRunRequest{
		Caller: c.Caller(f.name, "count"), Key: c.NewKey(), Origin: "1", Ref: "x",
	})
	f.must(err)
	id := recorded.Run.Id
	_, err = c.Recorder.ReportRun(t.Context(), &pb.ReportRunRequest{Caller: c.Caller(f.name, ""), Run: id, State: interrupted})
	f.must(err)
	f.must(os.MkdirAll(filepath.Join(f.cfg.StateDir, "runs", id), 0o700))
	f.cancelRun(id)
	f.until("the run's end", func() bool { return f.run(id).State == completed })
	f.ends(id, "ABORTED", "cancelled")
	f.startedOnce()
}

func TestACursorFromBeforeARestoreHidesNoCancel(t *testing.T) {
	f := execFixture(t, gated)
	var asked atomic.Bool
	f.pollCancelsBy(func(ctx context.Context, c pb.RecorderServiceClient, r *pb.PollCancelsRequest) (*pb.PollCancelsResponse, error) {
		if !asked.Swap(true) {
			lost := &pb.Run{Id: "lost", Tenant: f.name, Job: "gated", State: interrupted}
			return &pb.PollCancelsResponse{Runs: []*pb.Run{lost}, Cursor: "____"}, nil // past every key
		}
		r.ParkMs = 20
		return c.PollCancels(ctx, r)
	})
	f.start("a")
	id := f.trigger("gated")
	f.awaitFile("starts")
	f.cancelRun(id)
	f.ends(id, "ABORTED", "cancelled")
}

func TestAClusterWithoutCancelsIsNoTrouble(t *testing.T) {
	f := execFixture(t, gated)
	var polls atomic.Int32
	f.pollCancelsBy(func(ctx context.Context, c pb.RecorderServiceClient, r *pb.PollCancelsRequest) (*pb.PollCancelsResponse, error) {
		if polls.Add(1) <= 2 {
			return nil, status.Error(codes.Unimplemented, "unknown method")
		}
		return c.PollCancels(ctx, r)
	})
	f.start("a")
	id := f.trigger("gated")
	f.awaitFile("starts")
	f.cancelRun(id)
	if f.ends(id, "ABORTED", "cancelled"); strings.Contains(f.logs.String(), "UPGRADE_PENDING") {
		t.Fatal("the mite complained")
	}
}
