package runs

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/format"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// originOf is the key under which a repeated call finds the run of the first.
func originOf(parts ...string) []byte {
	digest := sha256.Sum256([]byte(strings.Join(parts, sep)))
	return digest[:20]
}

func (v *View) runOfOrigin(origin []byte) record {
	if ref := v.origins.Get(string(origin)); ref != nil {
		return v.runAt(string(ref.Key))
	}
	return record{}
}

// Trigger records a pending run of a job. A repeated trigger gets the run of the first.
func (w *Writer) Trigger(cmd *stored.Command, op *stored.TriggerRun) (Key, *pb.Refusal) {
	caller := cmd.Caller
	if r := w.objects.CheckActing(caller, access.PipelinesWrite, op.Owner, op.Job); r != nil {
		return noRun, r
	}
	origin := originOf("trigger", caller.Tenant, op.Owner, op.Job, cmp.Or(op.Key, cmd.RequestId))
	// Before the export: an accepted trigger will run, and its retry must not hear otherwise.
	if first := w.runOfOrigin(origin); first.recorded() {
		same := func(a, b *stored.Parameter) bool { return a.Name == b.Name && a.Value == b.Value }
		if !slices.EqualFunc(w.runFiles.Get(first.key()).GetParameters(), op.Parameters, same) {
			return noRun, refusal.New(pb.Code_CODE_CONFLICT,
				"this key started run %s with other parameters; choose another key", first.id)
		}
		return first.ref(), nil
	}
	// A trigger's receipt says that it was refused. A copy that was held up on its way must not
	// start a build once the export has come, since its caller has heard that there will be none.
	if refused := w.tx.HasReceipt(cmd); refused || !w.objects.ExportsJob(op.Owner, op.Job, caller.Tenant) {
		if !refused {
			w.tx.Remember(cmd)
		}
		return noRun, objects.CrossTenant(op.Owner, "job", op.Job, caller.Tenant)
	}
	row := &stored.Run{Job: op.Job, Cause: stored.Cause_CAUSE_TRIGGER, Origin: origin}
	w.chargeTo(txn.Account(caller.Tenant), op.Owner, row)
	if r := refusal.First(w.checkBacklog(record{tenant: op.Owner, Run: row}), w.tx.CheckShares(caller, txn.NewWork)); r != nil {
		return noRun, r
	}
	upstream := w.upstreamOf(caller, op.Upstream)
	if w.tx.Format() >= format.Second {
		row.TriggeringTenant, row.TriggeringUser = caller.Tenant, userOf(caller)
	}
	if op.Awaited {
		allOf := ""
		if op.UnderAllHolds {
			allOf = op.Upstream
		}
		row.AwaitedUnder = w.locks.AwaitingHolds(caller.Tenant, op.AwaitedUnder, allOf, upstream.GetAwaitedUnder())
	}
	return w.enqueueRun(op.Owner, row, upstream, op.Parameters).ref(), nil
}

// upstreamOf returns the run that a caller names as its own. A tenant cannot speak for another's
// runs, so naming one gives no link.
func (v *View) upstreamOf(caller *stored.Caller, id string) record {
	return v.runOf(id, caller.Tenant)
}

// enqueueRun records a run for its home slot to take. One that must not start is recorded too, as
// failed, so that the reason can be seen, unless even such records have filled its account's share twice over.
func (w *Writer) enqueueRun(tenant string, row *stored.Run, upstream record, parameters []*stored.Parameter) record {
	if row.Cause == stored.Cause_CAUSE_UPSTREAM && upstream.tenant != tenant {
		w.chargeTo(txn.UpstreamAccount(tenant, upstream.tenant), tenant, row)
	}
	run := record{tenant: tenant, Run: row}
	if w.tx.CheckRunShare(run.account(), txn.WorkUnderWay) != nil {
		return record{}
	}
	r := refusal.First(w.checkBacklog(run), w.tx.CheckRunShare(run.account(), txn.NewWork))
	if upstream.GetDepth() >= limits.Depth {
		r = refusal.Invalid("the chain of triggers that led here has passed its limit of %d links; look for a cycle",
			limits.Depth)
	}
	row.State = runPending
	if r != nil {
		row.State, row.Result = runCompleted, stored.RunResult_RUN_RESULT_TRIGGER_FAILED
		row.Reason, row.Ended, row.AwaitedUnder = reasonOf(r), w.tx.Now, nil
	}
	return w.newRecord(tenant, row, upstream, parameters)
}

func reasonOf(r *pb.Refusal) string {
	return limits.OneLine(refusal.Name(r.Code)+": "+r.Message, limits.Text)
}

// withJob returns the caller as it would call from a tenant's job.
func withJob(caller *stored.Caller, tenant, job string) *stored.Caller {
	return &stored.Caller{
		Tenant: tenant, Job: job, Cell: caller.Cell, Instance: caller.Instance, Generation: caller.Generation,
	}
}

// Assign gives a pending run to the first cell that calls ClaimRun for it.
func (w *Writer) Assign(cmd *stored.Command, op *stored.ClaimRun) (Key, *pb.Refusal) {
	caller := cmd.Caller
	run := w.runOf(op.Run, caller.Tenant)
	won := run.GetAssignedBy() == cmd.RequestId && run.Cell == caller.Cell && run.Instance == caller.Instance
	// The winner must learn that it has won whatever has changed since, or no one would end the run.
	if !won {
		// A restored cluster may have forgotten an assignment, so it makes none until it is resumed.
		asJob := withJob(caller, caller.Tenant, run.GetJob())
		if r := refusal.First(w.objects.CheckPlace(asJob), w.locks.CheckGranting()); r != nil {
			return noRun, r
		}
	}
	switch {
	case !run.recorded():
		return noRun, noSuchRun(op.Run)
	case run.State >= runInterrupted:
		return noRun, refusal.New(pb.Code_CODE_RUN_ENDED, "run %s has ended", op.Run)
	case won:
		return run.ref(), nil
	case !run.unassigned():
		return noRun, refusal.New(pb.Code_CODE_CONFLICT, "run %s has been claimed already", op.Run)
	}
	run = run.edit()
	run.Cell, run.Instance, run.AssignedBy = caller.Cell, caller.Instance, cmd.RequestId
	w.saveRun(run)
	return run.ref(), nil
}

func noSuchRun(id string) *pb.Refusal {
	return refusal.New(pb.Code_CODE_NOT_FOUND, "there is no recorded run %s", id)
}
