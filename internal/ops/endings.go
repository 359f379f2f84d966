package ops

import (
	"context"
	"errors"
	"strings"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// InterruptRun makes a run's holds releasing, and drops its waits.
func (o Direct) InterruptRun(ctx context.Context, ref RunRef) (view.RunEffect, error) {
	effect, err := o.onKnownRun(ctx, ref.Run, false, func(mustExist bool) (*pb.Effect, error) {
		response, err := o.recorder.InterruptRun(ctx, &pb.InterruptRunRequest{
			Caller: o.caller, Key: o.newKey(), Run: ref.Run, MustExist: mustExist,
		})
		return response.GetEffect(), err
	})
	return view.NewRunEffect(ref.Run, pb.RunResult_RUN_RESULT_UNSPECIFIED, effect), err
}

// RunResults returns the results that a run can end with, as people write them.
func RunResults() []string { return choicesOf(pb.RunResult_name, view.RunResult) }

// parseResult also takes NOT_BUILT as not-built.
func parseResult(text string) (pb.RunResult, error) {
	return parseChoice[pb.RunResult]("result", strings.ReplaceAll(text, "-", "_"), RunResults())
}

// Ending asks that a run ends.
type Ending struct {
	RunRef
	// Result may be written as NOT_BUILT or as not-built.
	Result string
	// Force ends a run whose work is known to be alive, or one that the recorder does not know.
	Force bool
}

// EndRun frees a run's holds, and drops its waits.
func (o Direct) EndRun(ctx context.Context, in Ending) (view.RunEffect, error) {
	result, err := parseResult(in.Result)
	if err != nil {
		return view.RunEffect{}, err
	}
	effect, err := o.onKnownRun(ctx, in.Run, in.Force, func(mustExist bool) (*pb.Effect, error) {
		response, err := o.recorder.EndRun(ctx, &pb.EndRunRequest{
			Caller: o.caller, Key: o.newKey(), Run: in.Run, Result: result, MustExist: mustExist, Force: in.Force,
		})
		return response.GetEffect(), err
	})
	return view.NewRunEffect(in.Run, result, effect), err
}

// mayMistype reports whether a name that the recorder does not know should be taken for a slip. A cell also reports
// on work that never took a lock.
func (o Direct) mayMistype(force bool) bool { return !force && o.caller.Cell == "" }

// onKnownRun acts on a run, unless its id seems to be mistyped. The recorder forgets a script's run with its last
// hold, so the history has the last word.
func (o Direct) onKnownRun(
	ctx context.Context, run string, force bool, act func(mustExist bool) (*pb.Effect, error),
) (*pb.Effect, error) {
	effect, unknown := act(o.mayMistype(force))
	if !errors.Is(unknown, client.ErrNotFound) || o.caller.Tenant == "" {
		return effect, unknown
	}
	// A script's last hold is near the top, and a typo should not cost a million rows.
	const newest = 100_000
	for hold, err := range All(ctx, o.ListHistory, HistoryQuery{HoldsOnly: true}, newest) {
		switch {
		// A script that may not read the history must still be able to end its run.
		case errors.Is(err, client.ErrPermissionDenied), hold.Run == run && hold.Tenant == o.caller.Tenant:
			return act(false)
		case err != nil:
			return nil, err
		}
	}
	return nil, unknown
}

// Gone is an instance that no longer exists, with the holds and waits that this ended.
type Gone struct {
	Instance
	Holds uint32 `json:"holds"`
	Waits uint32 `json:"waits"`
}

// ConfirmGone frees an instance's locks, drops its waits, and fences it for good. Without force, it refuses an
// instance that is known to be alive, or not known at all.
func (o Direct) ConfirmGone(ctx context.Context, in Instance, force bool) (Gone, error) {
	response, err := o.recorder.ConfirmGone(ctx, &pb.ConfirmGoneRequest{
		Caller: o.caller, Key: o.newKey(), Cell: in.Cell, Instance: in.Instance,
		MustExist: o.mayMistype(force), Force: force,
	})
	return Gone{in, response.GetEffect().GetHolds(), response.GetEffect().GetWaits()}, err
}
