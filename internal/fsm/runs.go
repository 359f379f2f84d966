package fsm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func runKey(run, tenant string) string { return run + sep + tenant }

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
	tenant, claims, r := m.findRun(caller, op.Run)
	if r != nil {
		return nil, r
	}
	if m.runs.Get(runKey(op.Run, tenant)) == nil {
		m.saveRun(runKey(op.Run, tenant), &stored.Run{State: stored.RunState_RUN_STATE_INTERRUPTED})
	}
	receipt := &stored.Receipt{Tenant: tenant}
	for _, c := range claims {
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
	return receipt, nil
}

func (m *Machine) endRun(caller *stored.Caller, op *stored.EndRun) (*stored.Receipt, *pb.Refusal) {
	tenant, claims, r := m.findRun(caller, op.Run)
	if r != nil {
		return nil, r
	}
	// Only the instance that runs a build can vouch that it has stopped. From anyone else, this
	// is a force release by another name.
	forced := slices.ContainsFunc(claims, func(c keyedClaim) bool {
		own := caller.GetCell() != "" && c.Caller.Cell == caller.Cell && c.Caller.Instance == caller.Instance
		return c.Token != 0 && !own
	})
	if forced {
		if r := CheckAdmin(caller, "end a run that holds a lock from elsewhere"); r != nil {
			return nil, r
		}
	}
	if m.runs.Get(runKey(op.Run, tenant)).GetState() != stored.RunState_RUN_STATE_COMPLETED {
		m.saveRun(runKey(op.Run, tenant), &stored.Run{State: stored.RunState_RUN_STATE_COMPLETED, Result: op.Result})
	}
	receipt := m.endAll(claims, stored.Ending_ENDING_RUN_ENDED)
	receipt.Tenant = tenant
	if forced {
		result := strings.TrimPrefix(op.Result.String(), "RUN_RESULT_")
		m.audit(caller, &stored.Audit{
			Action: "run.ended",
			Target: tenant + "/" + op.Run,
			Tenant: tenant,
			Run:    op.Run,
			Reason: fmt.Sprintf("result %s; %s", result, describeFreed(claims)),
		})
	}
	return receipt, nil
}

// findRun returns the tenant and the claims of the run that a caller means.
func (m *Machine) findRun(caller *stored.Caller, run string) (string, []keyedClaim, *pb.Refusal) {
	if r := m.checkPlace(caller); r != nil {
		return "", nil, r
	}
	tenant := caller.GetTenant()
	if tenant == "" {
		switch tenants := m.tenantsOfRun(run); len(tenants) {
		case 0:
			return "", nil, refusal.New(pb.Code_CODE_NOT_FOUND, "no tenant has a run %s; name the tenant to record it all the same", run)
		case 1:
			tenant = tenants[0]
		default:
			return "", nil, refusal.Invalid("tenants %s and %s both have a run %s; name the tenant", tenants[0], tenants[1], run)
		}
	}
	var claims []keyedClaim
	for key, claim := range m.claims.Scan(runKey(run, tenant)+sep, "") {
		claims = append(claims, keyedClaim{ClaimKey(key), claim})
	}
	return tenant, claims, nil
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

func (m *Machine) saveRun(key string, run *stored.Run) {
	if old := m.runs.Get(key); old != nil {
		m.aging.Delete(agingKey(old.Changed, agingRun, key))
	}
	run.Changed = m.now
	m.runs.Put(key, run)
	m.aging.Insert(agingKey(m.now, agingRun, key), &stored.Ref{})
}
