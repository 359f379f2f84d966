package fsm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// checkRunOpen refuses a run that may take no more locks.
func (m *Machine) checkRunOpen(tenant, run string) *pb.Refusal {
	switch m.runs.Get(runKey(run, tenant)).GetState() {
	case stored.RunState_RUN_STATE_INTERRUPTED:
		return refusal.New(pb.Code_CODE_RUN_ENDED, "run %s was interrupted, and takes no more locks", run)
	case stored.RunState_RUN_STATE_COMPLETED:
		return refusal.New(pb.Code_CODE_RUN_ENDED, "run %s has ended, and takes no more locks", run)
	default:
		return nil
	}
}

func (m *Machine) interruptRun(caller *stored.Caller, op *stored.InterruptRun) (*stored.Receipt, *pb.Refusal) {
	run, r := m.findRun(caller, op.Run)
	if r == nil {
		r = m.checkControl(caller, run)
	}
	if r != nil {
		return nil, r
	}
	return m.interrupt(run, "someone asked for that"), nil
}

// interrupt marks a run, unless it is completed, makes its holds releasing and drops its waits.
func (m *Machine) interrupt(run record, why string) *stored.Receipt {
	if run.GetState() < runInterrupted {
		run = run.edit()
		if run.State = runInterrupted; run.recorded() {
			run.Result, run.Reason, run.Ended = stored.RunResult_RUN_RESULT_INTERRUPTED, why, m.now
		}
		m.saveRun(run)
	}
	receipt := &stored.Receipt{Tenant: run.tenant, EarlierResult: finalResult(run)}
	for _, c := range m.claimsOfRun(run) {
		switch c.State {
		case stored.ClaimState_CLAIM_STATE_WAITING:
			receipt.Waits++
			m.end(c.key, c.Claim, stored.Ending_ENDING_RUN_ENDED)
		case stored.ClaimState_CLAIM_STATE_HELD:
			receipt.Holds++
			m.advance(c.key, c.Claim, stored.ClaimState_CLAIM_STATE_RELEASING, c.Token)
		default:
		}
	}
	return receipt
}

// finalResult returns no result for a run that may yet get another.
func finalResult(run record) (result stored.RunResult) {
	if run.GetState() == runCompleted {
		result = run.Result
	}
	return result
}

func (m *Machine) endRun(caller *stored.Caller, op *stored.EndRun) (*stored.Receipt, *pb.Refusal) {
	run, r := m.findRun(caller, op.Run)
	if r == nil {
		r = m.checkControl(caller, run)
	}
	if r != nil {
		return nil, r
	}
	if run = run.edit(); run.State == runInterrupted {
		run.Reason = "" // it was that of the interruption
	}
	return m.finish(caller, run, m.claimsOfRun(run), op.Result)
}

// finish completes an edited run on a caller's word, and ends its claims.
func (m *Machine) finish(caller *stored.Caller, run record, claims []keyedClaim, result stored.RunResult) (*stored.Receipt, *pb.Refusal) {
	// Only the instance or the user that does the work can vouch that it has stopped. From anyone
	// else, this is a force release by another name.
	others := slices.DeleteFunc(slices.Clone(claims), func(c keyedClaim) bool {
		own := caller.GetCell() != "" && c.Caller.Cell == caller.Cell && c.Caller.Instance == caller.Instance
		return c.Token == 0 || own || sameUser(caller, c.Caller)
	})
	forced := len(others) > 0
	if r := m.checkForce(caller, others, "end a run that holds a lock from elsewhere"); r != nil {
		return nil, r
	}
	earlier := finalResult(run)
	if run.State != runCompleted {
		m.complete(run, result)
	}
	receipt := m.endAll(claims, stored.Ending_ENDING_RUN_ENDED)
	receipt.Tenant, receipt.EarlierResult = run.tenant, earlier
	if forced {
		m.audit(caller, &stored.Audit{
			Action: "run.ended",
			Target: run.tenant + "/" + run.id,
			Tenant: run.tenant,
			Run:    run.id,
			Reason: fmt.Sprintf("result %s; %s", strings.TrimPrefix(result.String(), "RUN_RESULT_"), describeFreed(claims)),
		})
	}
	return receipt, nil
}

// complete saves an edited run, which was not completed, with its result.
func (m *Machine) complete(run record, result stored.RunResult) {
	if run.State, run.Result = runCompleted, result; !run.recorded() {
		m.saveRun(run)
		return
	}
	run.Ended = m.now
	m.saveRun(run)
	if result == stored.RunResult_RUN_RESULT_SUCCESS {
		m.editJob(jobKey(run.tenant, run.Job), func(job *stored.Job) {
			if run.Number > job.LastSuccessNumber {
				job.LastSuccess, job.LastSuccessNumber = run.id, run.Number
			}
		})
	}
	m.fire(run)
}

// findRun returns the run that a caller means, which need not have a row.
func (m *Machine) findRun(caller *stored.Caller, id string) (record, *pb.Refusal) {
	if r := m.checkPlace(caller); r != nil {
		return record{}, r
	}
	if tenant := caller.GetTenant(); tenant != "" {
		return m.runOf(id, tenant), nil
	}
	if run := m.findRecord(id); run.recorded() && m.mayControlIn(caller, run.tenant, run.Job) {
		return run, nil
	}
	hidden := func(tenant string) bool { return !m.mayControlIn(caller, tenant, m.runOf(id, tenant).GetJob()) }
	switch tenants := slices.DeleteFunc(m.tenantsOfRun(id), hidden); len(tenants) {
	case 0:
		return record{}, refusal.New(pb.Code_CODE_NOT_FOUND, "no tenant%s has a run %s; name the tenant to record it all the same", m.orUnreadable(caller, access.LocksRead), id)
	case 1:
		return m.runOf(id, tenants[0]), nil
	default:
		return record{}, refusal.Invalid("tenants %s and %s both have a run %s; name the tenant", tenants[0], tenants[1], id)
	}
}

func (m *Machine) claimsOfRun(run record) (claims []keyedClaim) {
	for key, claim := range m.claims.Scan(run.key()+sep, "") {
		claims = append(claims, keyedClaim{ClaimKey(key), claim})
	}
	return claims
}

// tenantsOfRun returns the tenants in which a run id has claims, or else a row.
func (m *Machine) tenantsOfRun(run string) []string {
	var tenants []string
	for _, claim := range m.claims.Scan(run+sep, "") {
		tenants = append(tenants, claim.Caller.Tenant)
	}
	if len(tenants) == 0 {
		for key := range m.runs.Scan(run+sep, "") {
			tenants = append(tenants, key[len(run+sep):])
		}
	}
	return slices.Compact(tenants)
}
