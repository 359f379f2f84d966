package runs

import (
	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Cancel ends a run that has surely not started. Any other is only marked, for its cell to stop: no one else can
// know when the build is over, so until the cell completes the run, it keeps its locks. The first request stands.
func (w *Writer) Cancel(caller *stored.Caller, op *stored.CancelRun) (Key, *pb.Refusal) {
	run, as, r := w.findToCancel(caller, op.Run)
	if r != nil {
		return noRun, r
	}
	if run.State == runCompleted || run.Cancellation != nil {
		return run.ref(), nil
	}
	// A cell starts a build only after it has reported the run past pending, and that report now finds it ended.
	unstarted := run.State == runPending || run.Cell == "" && run.neverStarted()
	unstarted = unstarted && !w.locks.HasClaims(run.id, run.tenant)
	if !unstarted && !run.hasDriver() {
		return noRun, refusal.New(pb.Code_CODE_CONFLICT, "no mite follows the work of run %s, so none can stop it. "+
			"Stop it where it runs, and if that does not end the run, use: varroactl runs end %[1]s", run.id)
	}
	run = run.edit()
	run.Cancellation = &stored.Cancellation{
		Tenant: as, User: userOf(caller), Reason: op.Reason, Time: w.tx.Now, Index: w.tx.Index,
	}
	outcome := "cell " + run.Cell + " is to stop its build"
	if unstarted {
		outcome = "it had not started"
		w.complete(run, stored.RunResult_RUN_RESULT_ABORTED)
	} else {
		w.saveRun(run)
		w.tx.Announce(txn.CancelTopic(run.Cell))
	}
	if op.Reason != "" {
		outcome = op.Reason + "; " + outcome
	}
	w.auditRun(caller, "run.cancelled", run, outcome)
	return run.ref(), nil
}

// hasDriver reports whether a mite follows the run's build. One that was recorded with no ref reports for itself.
func (r record) hasDriver() bool {
	return r.Cell != "" && (r.Cause != stored.Cause_CAUSE_RECORDED || r.Ref != "")
}

// userOf returns the name of a caller that is a user, or "".
func userOf(caller *stored.Caller) string {
	if !access.IsUser(caller) {
		return ""
	}
	return caller.Identity.Name
}

// CheckCancel returns the refusal that Cancel would give for want of a right.
func (v *View) CheckCancel(caller *stored.Caller, op *stored.CancelRun) *pb.Refusal {
	_, _, r := v.findToCancel(caller, op.Run)
	return r
}

// findToCancel returns a run that the caller may cancel, and on whose behalf: its owner's, or that of the tenant that
// triggered it.
func (v *View) findToCancel(caller *stored.Caller, id string) (run record, as string, _ *pb.Refusal) {
	if run, as = v.findRecord(id), caller.GetTenant(); !run.recorded() {
		return run, "", noSuchRun(id)
	}
	for _, tenant := range []string{run.tenant, run.TriggeringTenant} {
		switch name := access.NameIn(tenant, run.tenant, run.Job); {
		case tenant == "":
		case as == tenant:
			return run, as, v.objects.CheckActing(caller, access.PipelinesWrite, run.tenant, run.Job)
		case as == "" && v.objects.Rights(caller).On(tenant, name)&(access.PipelinesWrite|access.PipelinesAdmin) != 0:
			return run, tenant, nil
		}
	}
	if !v.reader(caller).mayRead(run.tenant, run.Job) {
		return run, "", noSuchRun(id)
	}
	return run, "", access.Denied(caller, "cancel run "+id,
		"%s as its tenant, %s, or as the tenant that triggered it", access.PipelinesWrite, run.tenant)
}

// cancelKey returns the run's key in the index of the builds to stop, or "" if it does not belong there.
func (r record) cancelKey() string {
	if r.Cancellation == nil || r.State == runCompleted {
		return ""
	}
	return r.Cell + sep + state.Number(r.Cancellation.Index) + state.Number(r.Sequence)
}

// Cancelled returns the calling cell's builds to stop, from a cursor on, and the cursor that follows them. If there
// are none, it returns the topic that announces one. Like a report, it takes no place.
func (v *View) Cancelled(caller *stored.Caller, cursor string) (runs []*pb.Run, next string, _ []txn.Topic, _ *pb.Refusal) {
	if r := v.objects.CheckNotGone(caller); r != nil {
		return nil, "", nil, r
	}
	prefix := caller.Cell + sep
	for key, ref := range v.cancelled.Scan(prefix, prefix+cursor) {
		run := v.metered(v.runAt(string(ref.Key)))
		cursor = key[len(prefix):] + sep
		if runs = append(runs, v.reader(withJob(caller, run.tenant, "")).brief(run)); len(runs) == PollRuns {
			break
		}
	}
	if len(runs) == 0 {
		return nil, cursor, []txn.Topic{txn.CancelTopic(caller.Cell)}, nil
	}
	return runs, cursor, nil, nil
}
