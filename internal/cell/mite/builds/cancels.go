package builds

import (
	"context"
	"errors"

	"github.com/varroa-fleet/recorder/internal/cell/mite/cell"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// upgradeEvery is how often a cluster or gateway that knows no cancels is asked again, in units of Config.Poll.
const upgradeEvery = 10

var errCancelled = errors.New("it was cancelled")

// followCancels hands each cancelled run of the cell to its task.
//
// It works in sweeps: after an empty or a failed poll, it asks from the start again. So a cancel that came as its task
// was being replaced is repeated, and a cursor from before a restore, which may be ahead of the log, hides nothing.
func (r *Runner) followCancels(ctx context.Context) {
	trouble := complaint{log: r.log, message: "cannot ask for cancelled runs"}
	cursor, shown, shownBefore := "", map[string]bool{}, map[string]bool{}
	for await(ctx, r.adopted) && ctx.Err() == nil {
		answer, refused := call(ctx, r.cell.Recorder.PollCancels, &pb.PollCancelsRequest{
			Caller: r.cell.Caller("", ""), Cursor: cursor, ParkMs: uint32(cell.Park.Milliseconds()),
		})
		if refused.GetCode() == pb.Code_CODE_UPGRADE_PENDING {
			cursor = ""
			pace.Sleep(ctx, upgradeEvery*r.cfg.Poll)
			continue
		}
		if trouble.note(ctx, asError(refused)); refused != nil {
			cursor = ""
			pace.Sleep(ctx, r.cfg.Poll/2)
			continue
		}
		for _, run := range answer.Runs {
			// A run whose build cannot be found stays open for good. After this first try it is left to adoptOpenRuns.
			if shown[run.Id] = true; !shownBefore[run.Id] {
				r.tasks.add(newTask(run, nil))
			}
			if t := r.tasks.get(run.Id); t != nil {
				t.cancel()
			}
		}
		if cursor = answer.Cursor; len(answer.Runs) == 0 {
			cursor, shown, shownBefore = "", map[string]bool{}, shown
		}
	}
}

// isCancelled reports whether the run is known to be cancelled.
func (t *task) isCancelled() bool {
	select {
	case <-t.cancelled:
		return true
	default:
		return false
	}
}

// untilCancelled returns a context that also ends when the run is cancelled.
func (t *task) untilCancelled(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		if await(ctx, t.cancelled) {
			cancel(errCancelled)
		}
	}()
	return ctx, func() { cancel(nil) }
}

// abortIfCancelled completes the run of a build that has not started, if it is cancelled, and reports whether it is.
func (r *Runner) abortIfCancelled(ctx context.Context, t *task) bool {
	if !t.isCancelled() {
		return false
	}
	r.complete(ctx, t, pb.RunResult_RUN_RESULT_ABORTED, "it was cancelled before it started")
	return true
}
