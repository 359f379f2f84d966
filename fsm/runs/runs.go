package runs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Interrupt interrupts a run at a caller's request.
func (w *Writer) Interrupt(caller *stored.Caller, op *stored.InterruptRun) (*stored.Receipt, *pb.Refusal) {
	run, r := w.findRun(caller, op.Run)
	if r == nil {
		r = w.checkControl(caller, run)
	}
	if r != nil {
		return nil, r
	}
	return w.interrupt(run, "someone asked for that"), nil
}

// interrupt marks a run, unless it is completed, makes its holds releasing and drops its waits.
func (w *Writer) interrupt(run record, why string) *stored.Receipt {
	if run.GetState() < runInterrupted {
		run = run.edit()
		run.State = runInterrupted
		if run.recorded() {
			run.Result, run.Reason, run.Ended = stored.RunResult_RUN_RESULT_INTERRUPTED, why, w.tx.Now
		}
		w.saveRun(run)
	}
	receipt := w.locks.InterruptClaims(run.id, run.tenant)
	receipt.Tenant, receipt.EarlierResult = run.tenant, finalResult(run)
	return receipt
}

// InterruptLapsed interrupts the recorded run, if any, of a hold whose lease has lapsed.
func (w *Writer) InterruptLapsed(hold *stored.Claim) {
	if run := w.runOf(hold.Run, hold.Caller.Tenant); run.recorded() {
		w.interrupt(run, "the lease of one of its locks lapsed")
	}
}

// finalResult returns no result for a run that may yet get another.
func finalResult(run record) (result stored.RunResult) {
	if run.GetState() == runCompleted {
		result = run.Result
	}
	return result
}

// End completes a run at a caller's request, and frees its locks.
func (w *Writer) End(caller *stored.Caller, op *stored.EndRun) (*stored.Receipt, *pb.Refusal) {
	run, r := w.findRun(caller, op.Run)
	if r == nil {
		r = w.checkControl(caller, run)
	}
	if r != nil {
		return nil, r
	}
	run = run.edit()
	if run.State == runInterrupted {
		run.Reason = "" // it was that of the interruption
	}
	return w.finish(caller, run, w.locks.ClaimsOfRun(run.id, run.tenant), op.Result)
}

// finish completes an edited run on a caller's word, and ends its claims.
func (w *Writer) finish(
	caller *stored.Caller, run record, claims []locks.KeyedClaim, result stored.RunResult,
) (*stored.Receipt, *pb.Refusal) {
	// Only the instance or the user that does the work can vouch that it has stopped. From anyone
	// else, this is a force release by another name.
	others := slices.DeleteFunc(slices.Clone(claims), func(c locks.KeyedClaim) bool {
		own := caller.GetCell() != "" && c.Caller.Cell == caller.Cell && c.Caller.Instance == caller.Instance
		return c.Token == 0 || own || access.SameUser(caller, c.Caller)
	})
	forced := len(others) > 0
	if r := w.locks.CheckForce(caller, others, "end a run that holds a lock from elsewhere"); r != nil {
		return nil, r
	}
	earlier := finalResult(run)
	if run.State != runCompleted {
		w.complete(run, result)
	}
	receipt := w.locks.EndAll(claims, stored.Ending_ENDING_RUN_ENDED)
	receipt.Tenant, receipt.EarlierResult = run.tenant, earlier
	if forced {
		w.tx.Audit(caller, &stored.Audit{
			Action: "run.ended",
			Target: run.tenant + "/" + run.id,
			Tenant: run.tenant,
			Run:    run.id,
			Reason: fmt.Sprintf("result %s; %s", strings.TrimPrefix(result.String(), "RUN_RESULT_"),
				locks.DescribeFreed(claims)),
		})
	}
	return receipt, nil
}

// complete saves an edited run, which was not completed, with its result.
func (w *Writer) complete(run record, result stored.RunResult) {
	run.State, run.Result = runCompleted, result
	if !run.recorded() {
		w.saveRun(run)
		return
	}
	run.Ended = w.tx.Now
	w.saveRun(run)
	if result == stored.RunResult_RUN_RESULT_SUCCESS {
		w.editJob(jobKey(run.tenant, run.Job), func(job *stored.Job) {
			if run.Number > job.LastSuccessNumber {
				job.LastSuccess, job.LastSuccessNumber = run.id, run.Number
			}
		})
	}
	w.fire(run)
}

// findRun returns the run that a caller means, which need not have a row.
func (v *View) findRun(caller *stored.Caller, id string) (record, *pb.Refusal) {
	if r := v.objects.CheckPlace(caller); r != nil {
		return record{}, r
	}
	if tenant := caller.GetTenant(); tenant != "" {
		return v.runOf(id, tenant), nil
	}
	if run := v.findRecord(id); run.recorded() && v.mayControlIn(caller, run.tenant, run.Job) {
		return run, nil
	}
	hidden := func(tenant string) bool { return !v.mayControlIn(caller, tenant, v.runOf(id, tenant).GetJob()) }
	switch tenants := slices.DeleteFunc(v.tenantsOfRun(id), hidden); len(tenants) {
	case 0:
		return record{}, refusal.New(pb.Code_CODE_NOT_FOUND,
			"no tenant%s has a run %s; name the tenant to record it all the same",
			v.objects.OrUnreadable(caller, access.LocksRead), id)
	case 1:
		return v.runOf(id, tenants[0]), nil
	default:
		return record{}, refusal.Invalid("tenants %s and %s both have a run %s; name the tenant", tenants[0], tenants[1], id)
	}
}

// tenantsOfRun returns the tenants in which a run id has claims, or else a row.
func (v *View) tenantsOfRun(run string) []string {
	tenants := v.locks.TenantsClaimingAs(run)
	if len(tenants) == 0 {
		for key := range v.runs.Scan(run+sep, "") {
			tenants = append(tenants, key[len(run+sep):])
		}
	}
	return tenants
}
