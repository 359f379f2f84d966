package runs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/protocol/format"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// End completes a run at a caller's request, and frees its locks.
func (w *Writer) End(cmd *stored.Command, op *stored.EndRun) (*stored.Receipt, *pb.Refusal) {
	run, r := w.findToEnd(cmd, op, nil)
	if r != nil {
		return nil, r
	}
	run = run.edit()
	if run.State == runInterrupted {
		run.Reason = "" // it was that of the interruption
	}
	receipt := &stored.Receipt{Tenant: run.tenant, EarlierResult: finalResult(run)}
	w.finish(run, &stored.FreeRun{
		Result: op.Result, Force: op.Force, ByHand: w.byHand(cmd.Caller),
		Guarded: w.guardsLife(cmd.Caller, op),
	})
	return receipt, nil
}

// byHand reports whether an act on a run counts as a person's. A cell only reports what has happened.
func (v *View) byHand(caller *stored.Caller) bool {
	return caller.GetCell() == "" && v.tx.Format() >= format.Second
}

// CheckEnd returns the refusal that End would give, or one that the leader's knowledge of renewals adds.
func (v *View) CheckEnd(cmd *stored.Command, op *stored.EndRun, s *locks.Screening) *pb.Refusal {
	_, r := v.findToEnd(cmd, op, s)
	return r
}

// guardsLife reports whether an end must spare work that shows a sign of life.
func (v *View) guardsLife(caller *stored.Caller, op *stored.EndRun) bool {
	return v.tx.Guarded() && caller.GetCell() == "" && !op.Force
}

func (v *View) findToEnd(cmd *stored.Command, op *stored.EndRun, s *locks.Screening) (run record, r *pb.Refusal) {
	caller := cmd.Caller
	if run, r = v.findToControl(caller, op.Run, op.MustExist, s); r != nil {
		return run, r
	}
	claims := v.locks.ClaimsOfRun(run.id, run.tenant, s)
	if r = v.checkFinish(caller, claims); r != nil || !v.tx.Guarded() {
		return run, r
	}
	if run.neverStarted() && !run.runsOn(caller) && op.Result <= stored.RunResult_RUN_RESULT_UNSTABLE {
		return run, refusal.Invalid("run %s never started, so it cannot end as %s, which others would build on; "+
			"take it back with: varroactl runs cancel %[1]s", run.id, resultName(op.Result))
	}
	if !v.guardsLife(caller, op) {
		return run, nil
	}
	if why := cmp.Or(v.locks.SignOfLife(caller, cmd.RequestId, claims, s), v.signOfLife(run)); why != "" {
		r = refusal.New(pb.Code_CODE_HOLDER_LIVE, "run %s may still be at work: %s. Stop the work, or if it has died, "+
			"wait for its lease to lapse or its cell to fall silent. To end it all the same, run: varroactl runs end --force",
			run.id, why)
	}
	return run, r
}

// signOfLife says why a build is taken to be running, or returns "".
func (v *View) signOfLife(run record) string {
	if run.GetState() == runCompleted || !v.objects.Live(objects.Instance{Cell: run.GetCell(), UID: run.GetInstance()}) {
		return ""
	}
	return fmt.Sprintf("cell %s has it, and sent a heartbeat in the last 60s", run.Cell)
}

// neverStarted reports whether a run of a job could still be completed, though no build of it has begun.
func (r record) neverStarted() bool {
	return r.recorded() && r.Started == 0 && r.State != runRunning && r.State != runCompleted
}

// ofOthers returns the holds among claims that are not the caller's. Only the instance or the user that does
// the work can vouch that it has stopped. From anyone else, to end them is a force release by another name.
func ofOthers(caller *stored.Caller, claims []locks.KeyedClaim) []locks.KeyedClaim {
	return slices.DeleteFunc(slices.Clone(claims), func(c locks.KeyedClaim) bool {
		own := caller.GetCell() != "" && c.Caller.Cell == caller.Cell && c.Caller.Instance == caller.Instance
		return c.Token == 0 || own || access.SameUser(caller, c.Caller)
	})
}

func (v *View) checkFinish(caller *stored.Caller, claims []locks.KeyedClaim) *pb.Refusal {
	return v.locks.CheckForce(caller, ofOthers(caller, claims), "end a run that holds a lock from elsewhere")
}

// finish completes an edited run, and has its claims ended and its subscribers started.
func (w *Writer) finish(run record, task *stored.FreeRun) {
	task.Run, task.Tenant, task.WasOpen = run.id, run.tenant, run.State != runCompleted
	// Without a build, there is nothing for a subscriber to follow.
	fires := task.WasOpen && (!task.ByHand || !run.neverStarted())
	if task.WasOpen {
		w.complete(run, task.Result)
	}
	// Anyone may subscribe, so from format 2 on the run's locks do not wait for that.
	if fires && w.tx.Format() < format.Second {
		w.fire(run)
		fires = false
	}
	w.tx.Later(&stored.Task{Kind: &stored.Task_FreeRun{FreeRun: task}})
	if fires && run.recorded() {
		w.tx.Later(&stored.Task{Kind: &stored.Task_Settle{Settle: &stored.Ref{}}})
		w.fire(run)
	}
}

// FreeRun ends the claims of a completed run, and then audits that. A hold that would by now have had the
// command refused is only made releasing.
func (w *Writer) FreeRun(chore *stored.Chore, task *stored.FreeRun) (done bool) {
	caller, receipt := chore.Caller, chore.Receipt
	done = w.locks.WalkRun(chore, task.Run, task.Tenant, func(c locks.KeyedClaim) {
		claim := []locks.KeyedClaim{c}
		if w.checkFinish(caller, claim) != nil || task.Guarded && w.locks.SignOfLife(caller, chore.RequestId, claim, nil) != "" {
			w.locks.Block(c)
			receipt.Kept++
			return
		}
		chore.Freed.OfOthers = chore.Freed.OfOthers || len(ofOthers(caller, claim)) > 0
		w.locks.EndFor(chore, c, stored.Ending_ENDING_RUN_ENDED)
	})
	if changed := task.WasOpen || receipt.Holds+receipt.Waits > 0; done && (task.ByHand && changed || chore.Freed.OfOthers) {
		outcome := fmt.Sprintf("result %s; %s", resultName(task.Result), locks.DescribeFreed(chore.Freed))
		w.auditRun(caller, "run.ended", record{id: task.Run, tenant: task.Tenant}, txn.Forced(task.Force, outcome))
	}
	return done
}

func resultName(result stored.RunResult) string {
	return strings.TrimPrefix(result.String(), "RUN_RESULT_")
}

func (w *Writer) auditRun(caller *stored.Caller, action string, run record, reason string) {
	w.tx.Audit(caller, &stored.Audit{
		Action: action, Target: run.tenant + "/" + run.id, Tenant: run.tenant, Run: run.id, Reason: reason,
	})
}

// complete saves an edited run, which was not completed, with its result.
func (w *Writer) complete(run record, result stored.RunResult) record {
	run.State, run.Result, run.AwaitedUnder = runCompleted, result, nil
	if c := run.Cancellation; c != nil && result == stored.RunResult_RUN_RESULT_ABORTED {
		run.Reason = strings.TrimSuffix("cancelled: "+c.Reason, ": ")
	}
	if run.recorded() {
		run.Ended = w.tx.Now
	}
	w.saveRun(run)
	if run.recorded() && result == stored.RunResult_RUN_RESULT_SUCCESS {
		w.editJob(jobKey(run.tenant, run.Job), func(job *stored.Job) {
			if run.Number > job.LastSuccessNumber {
				job.LastSuccess, job.LastSuccessNumber = run.id, run.Number
			}
		})
	}
	return run
}
