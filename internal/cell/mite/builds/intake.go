package builds

import (
	"context"

	"github.com/varroa-fleet/recorder/internal/cell/mite/cell"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// fullPoll is how many runs one poll shows at most.
	fullPoll = 32
	// adoptEvery is the time between two lists of the open runs, in units of Config.Poll. Only each
	// interruptedEvery-th takes up those that are interrupted, which may stay so for good.
	adoptEvery, interruptedEvery = 15, 20
)

// takeTriggers gives a task to each run that is sent to the cell, while there is room. What it does
// not take stays with the recorder.
func (r *Runner) takeTriggers(ctx context.Context) {
	trouble := complaint{log: r.log, message: "cannot ask for triggers"}
	for await(ctx, r.adopted) && ctx.Err() == nil {
		changed := r.tasks.changed.Next()
		var runs []*pb.Run
		if r.ready() && r.tasks.load() < r.cfg.MaxBuilds {
			poll := &pb.PollTriggersRequest{Caller: r.cell.Caller("", ""), ParkMs: uint32(cell.Park.Milliseconds())}
			answer, refused := call(ctx, r.cell.Recorder.PollTriggers, poll)
			trouble.note(ctx, asError(refused))
			if runs = answer.GetRuns(); refused == nil && len(runs) == 0 {
				continue
			}
		}
		if !r.take(ctx, runs) {
			// The same runs would be shown again at once.
			pace.SleepOrWake(ctx, r.cfg.Poll/4, changed)
		}
	}
}

// take reports whether it got any further.
func (r *Runner) take(ctx context.Context, runs []*pb.Run) (progress bool) {
	for _, run := range runs {
		if r.ready() && r.tasks.load() < r.cfg.MaxBuilds && r.tasks.add(newTask(run, r.cell.NewKey())) {
			progress = true
		}
	}
	if progress || len(runs) < fullPoll || !r.ready() {
		return progress
	}
	// Runs that wait their turn fill the poll, and would hide every other job's. A claim moves them
	// out of sight, and their tasks can repeat it with the same key.
	for _, run := range runs {
		if t := r.tasks.get(run.Id); t != nil && t.claim != nil {
			_, refused := call(ctx, r.cell.Recorder.ClaimRun, r.claimOf(t))
			progress = progress || refused == nil
		}
	}
	return progress
}

// adoptOpenRuns gives a task to each open run of the cell that has none. Once is not enough: a
// claim that a killed mite had sent may take effect after its successor has looked.
func (r *Runner) adoptOpenRuns(ctx context.Context) {
	trouble := complaint{log: r.log, message: "cannot list the cell's open runs"}
	for round := 0; ctx.Err() == nil; {
		refused := r.adopt(ctx, round%interruptedEvery == 0)
		trouble.note(ctx, asError(refused))
		pause := r.cfg.Poll
		if refused == nil {
			if round++; round == 1 {
				close(r.adopted)
			}
			pause *= adoptEvery
		}
		pace.Sleep(ctx, pause)
	}
}

func (r *Runner) adopt(ctx context.Context, interruptedToo bool) *pb.Refusal {
	// What the list says of these may be out of date by the time that it arrives.
	known, open := r.tasks.ids(), map[string]bool{}
	refused := r.eachOpenRun(ctx, func(run *pb.Run) {
		open[run.Id] = true
		// Without a ref, a recorded run is of a build that reports for itself.
		outsider := run.Cause == pb.Cause_CAUSE_RECORDED && run.Ref == ""
		if !known[run.Id] && !outsider && (interruptedToo || run.State != pb.RunState_RUN_STATE_INTERRUPTED) {
			r.tasks.add(newTask(run, nil))
		}
	})
	for key := range r.unheard.Range {
		if id, _ := key.(string); refused == nil && !open[id] {
			r.unheard.Delete(id)
		}
	}
	return refused
}

func (r *Runner) eachOpenRun(ctx context.Context, visit func(*pb.Run)) *pb.Refusal {
	for cursor := ""; ; {
		answer, refused := call(ctx, r.cell.Recorder.ListCellRuns, &pb.ListCellRunsRequest{Caller: r.cell.Caller("", ""), Page: &pb.Page{Cursor: cursor}})
		for _, run := range answer.GetRuns() {
			visit(run)
		}
		if cursor = answer.GetNextCursor(); cursor == "" {
			return refused
		}
	}
}

func (r *Runner) ready() bool { return r.driver.obstacle() == pb.Obstacle_OBSTACLE_UNSPECIFIED }
