package ops

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Cancel asks that a run is cancelled.
type Cancel struct {
	RunRef
	CancelTerms
}

// CancelTerms is all of a [Cancel] but its run.
type CancelTerms struct {
	Reason string `json:"reason,omitempty" jsonschema:"why, for the audit log and for all who may read the run"`
	Wait   uint32 `json:"wait,omitempty" jsonschema:"for how many seconds to wait for the build to stop, up to 30"`
}

// Cancelled is a run that has been cancelled. Unless it is still stopping, it has ended ABORTED.
type Cancelled struct {
	view.Run
	Stopping string `json:"stopping,omitempty" jsonschema:"set while the build may still be at work, and keeps its locks: why that may be"`
	Warned
}

// Waiting reports whether the build has yet to stop.
func (c Cancelled) Waiting() bool { return c.Stopping != "" }

// CancelRun ends a run that has not started, and has the cell of any other stop its build. It fails with CONFLICT if the
// run has ended in any other way. A repeat changes nothing, and says how the first request stands.
func (o Ops) CancelRun(ctx context.Context, in Cancel) (Cancelled, error) {
	wait, err := parseWait(in.Wait)
	if err != nil {
		return Cancelled{}, err
	}
	// The recorder checks this too, but gRPC could not even send a reason that is not UTF-8.
	if r := limits.CheckOptional("reason", in.Reason, limits.Note); r != nil {
		return Cancelled{}, refused(r)
	}
	response, err := o.recorder.CancelRun(ctx, &pb.CancelRunRequest{Caller: o.caller, Run: in.Run, Reason: in.Reason})
	if err != nil {
		return Cancelled{}, err
	}
	asked := Cancelled{Run: view.NewRun(response.Run)}
	if first := asked.Cancelled; first != nil && in.Reason != "" && in.Reason != first.Reason {
		asked.Warnings = []string{fmt.Sprintf("%s was already cancelled by %s, so this reason is not recorded",
			asked.Title(), first.By)}
	}
	return o.AwaitStop(ctx, asked, wait)
}

// AwaitStop waits for some time for the end of a run that CancelRun has returned, and answers as that does.
func (o Ops) AwaitStop(ctx context.Context, c Cancelled, wait time.Duration) (Cancelled, error) {
	waiting, stop := context.WithTimeout(ctx, wait)
	defer stop()
	// It polls, because the recorder holds back no answer about an interrupted run, whose build can still be stopped.
	backoff := pace.Backoff{First: 50 * time.Millisecond, Max: 500 * time.Millisecond}
	var unread error
	for !c.Completed() && wait > 0 && !mayNotSee(unread) && backoff.Wait(waiting) {
		// The end of the wait must not cut a read short, which would look like an outage.
		var latest view.Run
		if latest, unread = o.getCancelled(ctx, c.RunID); unread == nil {
			c.Run = latest
		}
	}
	c.Stopping = ""
	switch {
	case !c.Completed() && unread != nil:
		c.Stopping = "its end could not be seen: " + unread.Error()
	case !c.Completed():
		c.Stopping = o.whyNotStopped(ctx, c.Run)
	case c.Cancelled == nil:
		return Cancelled{}, conflict("%s had already ended %s, so nothing was cancelled", c.Title(), c.Outcome())
	case !c.EndedByCancel():
		return Cancelled{}, conflict("%s ended %s before the cancel could stop it", c.Title(), c.Outcome())
	}
	return c, nil
}

// getCancelled reads a run that the caller has cancelled. One who may not read it, as when the export has been
// withdrawn, repeats the cancel, which answers with the run and changes nothing.
func (o Ops) getCancelled(ctx context.Context, id string) (view.Run, error) {
	found, err := o.GetRun(ctx, RunRef{id})
	if !mayNotSee(err) {
		return found.Run, err
	}
	response, err := o.recorder.CancelRun(ctx, &pb.CancelRunRequest{Caller: o.caller, Run: id})
	if err != nil {
		return view.Run{}, err
	}
	return view.NewRun(response.Run), nil
}

func mayNotSee(err error) bool {
	return errors.Is(err, client.ErrPermissionDenied) || errors.Is(err, client.ErrCrossTenant) ||
		errors.Is(err, client.ErrNotFound)
}

func conflict(format string, args ...any) error {
	return refused(refusal.New(pb.Code_CODE_CONFLICT, format, args...))
}

// whyNotStopped says what may keep a cancelled run from ending, as far as the caller may read its cell.
func (o Ops) whyNotStopped(ctx context.Context, run view.Run) string {
	if run.State == view.RunState(pb.RunState_RUN_STATE_INTERRUPTED) {
		return fmt.Sprintf("the run is interrupted, so it ends only once cell %s reports that the build has stopped, "+
			"or an operator ends it", run.Cell)
	}
	switch cell := o.findCell(ctx, run.Cell); {
	case cell == nil:
		return fmt.Sprintf("cell %s has not reported its end: the build may be cleaning up, "+
			"or the cell's mite may be silent, or too old to stop builds", run.Cell)
	case cell.Obstacle == pb.Obstacle_OBSTACLE_SILENT_MITE, cell.Obstacle == pb.Obstacle_OBSTACLE_NO_JENKINS:
		return "it waits because of " + view.Obstacle(cell.Obstacle, cell.Name)
	case cell.Version == "":
		return fmt.Sprintf("the mite of cell %s reports no version, so it may be too old to stop builds", cell.Name)
	default:
		return fmt.Sprintf("cell %s has not reported its end: the build may be cleaning up", cell.Name)
	}
}
