package fsm

import (
	"slices"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// overAnyRun allows interrupting or ending any run. Freeing its locks is another matter.
	overAnyRun = access.LocksRelease | access.PipelinesAdmin
	// OverRuns has each permission that allows interrupting or ending some run.
	OverRuns = overAnyRun | access.LocksAcquire | access.PipelinesWrite
)

// checkControl refuses a caller that may not interrupt or end a run. A cell answers for all runs
// of its tenants. A user's own run is one that no cell has, and in which no one else has a claim.
func (m *Machine) checkControl(caller *stored.Caller, run record) *pb.Refusal {
	if caller.GetCell() != "" {
		return nil
	}
	held, forOwn := m.rights(caller).On(run.tenant, run.GetJob()), access.LocksAcquire
	if held&overAnyRun != 0 {
		return nil
	}
	if run.recorded() {
		forOwn = access.PipelinesWrite
	}
	foreign := run.recorded() && (run.Cell != "" || run.Cause != stored.Cause_CAUSE_RECORDED) ||
		slices.ContainsFunc(m.claimsOfRun(run), func(c keyedClaim) bool { return !sameUser(caller, c.Caller) })
	if foreign || held&forOwn == 0 {
		return Denied(caller, "interrupt or end run "+run.id, "%s on its tenant, unless the run is the caller's own", overAnyRun.Either())
	}
	return nil
}

// mayControlIn reports whether the caller may be told that a tenant has some run.
func (m *Machine) mayControlIn(caller *stored.Caller, tenant, job string) bool {
	return m.rights(caller).On(tenant, job)&OverRuns != 0
}

// checkConfirmGone takes the permission to force a release, on the cell and on each lock to be
// freed. A cell that has no Placement is in no scope but the fleet.
func (m *Machine) checkConfirmGone(caller *stored.Caller, cell string, claims []keyedClaim) *pb.Refusal {
	const act = "confirm an instance gone"
	if m.rights(caller).OnCell(m.placements.Get(cell))&access.LocksRelease == 0 {
		return Denied(caller, act, "%s on the fleet, or in a controller scope that has cell %s", access.LocksRelease, cell)
	}
	return m.checkForce(caller, claims, act)
}
