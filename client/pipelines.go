package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Trigger asks for one build.
type Trigger struct {
	// Owner is the job's tenant. The default is the client's; any other must export the job to it.
	Owner string
	// Job is the path within that tenant.
	Job        string
	Parameters map[string]string
	// Key, if set, makes the trigger safe to repeat from any process: it gives the same run again.
	Key string
	// Upstream is the id of the calling run, if that is a recorded run of the client's tenant.
	Upstream string
	// Awaited says that the caller will wait for the run, and meanwhile keep the holds of Within and those that the
	// context runs inside. If the build then asks for one of their locks, it gets DEADLOCK, and does not wait for ever.
	Awaited bool
	Within  []Hold
}

// Trigger records a pending run, which the job's home slot will start, however long it is away.
func (c *Client) Trigger(ctx context.Context, t Trigger) (*pb.Run, error) {
	req := &pb.TriggerRunRequest{Caller: c.caller, Owner: t.Owner, Job: t.Job, TriggerKey: t.Key, Upstream: t.Upstream}
	for _, name := range slices.Sorted(maps.Keys(t.Parameters)) {
		req.Parameters = append(req.Parameters, &pb.Parameter{Name: name, Value: t.Parameters[name]})
	}
	if t.Awaited {
		req.Awaiting = &pb.Awaiting{Within: ownHolds(scopeOf(LockOf(ctx), t.Within, c.caller.Tenant), c.caller.Tenant)}
	}
	if r := limits.CheckTrigger(req); r != nil {
		return nil, newError(r)
	}
	response, err := write(ctx, c, services.TriggerRun, req, &req.Key)
	return response.GetRun(), err
}

// GetRun returns a recorded run. Another tenant's run takes that tenant's export of its job.
func (c *Client) GetRun(ctx context.Context, id string) (*pb.Run, error) { return c.getRun(ctx, id, 0) }

func (c *Client) getRun(ctx context.Context, id string, park time.Duration) (*pb.Run, error) {
	req := &pb.GetRunRequest{Caller: c.caller, Run: id, ParkMs: uint32(park.Milliseconds())}
	response, err := read(ctx, c, services.GetRun, req)
	return response.GetRun(), err
}

// AwaitRun waits, through any outage, until a run is completed or interrupted, and returns it
// whatever its result. After ctx's deadline, or 24 hours, the error matches [ErrTimeout], and the
// run goes on. If slow is not nil, it is called once when the wait has lasted 10 minutes.
func (c *Client) AwaitRun(ctx context.Context, id string, slow func(*pb.Run)) (*pb.Run, error) {
	return awaitRun(ctx, id, slow, func(ctx context.Context, park time.Duration) (*pb.Run, error) {
		return c.getRun(ctx, id, park)
	})
}

func awaitRun(
	ctx context.Context, id string, slow func(*pb.Run), get func(context.Context, time.Duration) (*pb.Run, error),
) (*pb.Run, error) {
	const park = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, limits.BuildWait)
	defer cancel()
	var last *pb.Run
	for began := time.Now(); ; {
		// The first answer is not held back, so that a wait that runs out can say where the run stood.
		held := park
		if last == nil {
			held = 0
		}
		attempt, stop := context.WithTimeout(ctx, held+attemptTimeout)
		run, err := get(attempt, held)
		stop()
		switch last = cmp.Or(run, last); {
		case run.GetState() >= pb.RunState_RUN_STATE_INTERRUPTED:
			return run, nil
		case errors.Is(ctx.Err(), context.Canceled):
			return last, canceled(ctx)
		case ctx.Err() != nil && last != nil:
			timeout := refusal.New(pb.Code_CODE_TIMEOUT, "run %s has not ended in the time allowed, and goes on", id)
			return last, newError(timeout, ctx.Err())
		case err != nil && (ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded)):
			return last, err
		}
		if slow != nil && last != nil && time.Since(began) >= limits.BuildWarning {
			slow(last)
			slow = nil
		}
	}
}

// LastSuccessful returns a job's successful run with the highest number. If the job has never
// succeeded, found is false. An empty owner means the client's tenant.
func (c *Client) LastSuccessful(ctx context.Context, owner, job string) (run *pb.Run, found bool, err error) {
	req := &pb.LastSuccessfulRequest{Caller: c.caller, Owner: owner, Job: job}
	response, err := read(ctx, c, services.LastSuccessful, req)
	return response.GetRun(), response.GetRun() != nil, err
}

// RunFilter narrows a list of runs by each field that is set.
type RunFilter struct {
	// Owner defaults to the client's tenant or, if it has none, to all that it may read.
	Owner, Job string
	State      pb.RunState
	Result     pb.RunResult
}

// Runs yields recorded runs, newest first, without their parameters and artifacts.
func (c *Client) Runs(ctx context.Context, filter RunFilter) iter.Seq2[*pb.Run, error] {
	return pages(func(page *pb.Page) ([]*pb.Run, string, error) {
		req := &pb.ListRunsRequest{
			Caller: c.caller, Page: page, Owner: filter.Owner, Job: filter.Job, State: filter.State, Result: filter.Result,
		}
		response, err := read(ctx, c, services.ListRuns, req)
		// A node of format 1 does not look at the result.
		other := func(run *pb.Run) bool { return cmp.Or(filter.Result, run.Result) != run.Result }
		return slices.DeleteFunc(response.GetRuns(), other), response.GetNextCursor(), err
	})
}

// Downstream yields links to the runs that a run started, newest first.
func (c *Client) Downstream(ctx context.Context, id string) iter.Seq2[*pb.RunLink, error] {
	return pages(func(page *pb.Page) ([]*pb.RunLink, string, error) {
		req := &pb.ListDownstreamRequest{Caller: c.caller, Page: page, Run: id}
		response, err := read(ctx, c, services.ListDownstream, req)
		return response.GetDownstream(), response.GetNextCursor(), err
	})
}

// GetJob returns a job with its dependencies. An empty owner means the client's tenant.
func (c *Client) GetJob(ctx context.Context, owner, job string) (*pb.Job, error) {
	response, err := read(ctx, c, services.GetJob, &pb.GetJobRequest{Caller: c.caller, Owner: owner, Job: job})
	return response.GetJob(), err
}

// Jobs yields jobs by tenant and name, without their downstream rows. Owner is as in [RunFilter].
func (c *Client) Jobs(ctx context.Context, owner string) iter.Seq2[*pb.Job, error] {
	return pages(func(page *pb.Page) ([]*pb.Job, string, error) {
		req := &pb.ListJobsRequest{Caller: c.caller, Page: page, Owner: owner}
		response, err := read(ctx, c, services.ListJobs, req)
		return response.GetJobs(), response.GetNextCursor(), err
	})
}

// Cells yields the cells that have a Placement or a live mite, by name.
func (c *Client) Cells(ctx context.Context) iter.Seq2[*pb.Cell, error] {
	return pages(func(page *pb.Page) ([]*pb.Cell, string, error) {
		response, err := read(ctx, c, services.ListCells, &pb.ListCellsRequest{Caller: c.caller, Page: page})
		return response.GetCells(), response.GetNextCursor(), err
	})
}

// Summarize attaches text, cut to one line of 512 bytes, to a run of the client's tenant. The
// latest wins, and an empty one is ignored.
func (c *Client) Summarize(ctx context.Context, id, text string) error {
	req := &pb.SummarizeRunRequest{Caller: c.caller, Run: id, Summary: limits.Summary(text)}
	_, err := write(ctx, c, services.SummarizeRun, req, &req.Key)
	return err
}

// ArtifactURL returns a short-lived URL of a run's artifact, with the size and SHA-256 to verify.
func (c *Client) ArtifactURL(ctx context.Context, id, path string) (*pb.SignDownloadResponse, error) {
	return read(ctx, c, services.SignDownload, &pb.SignDownloadRequest{Caller: c.caller, Run: id, Path: path})
}
