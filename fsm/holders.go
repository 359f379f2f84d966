package fsm

import (
	"slices"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// A run id and a token are no secret: lists show them. So a claim remembers who made it, and only
// that cell or user may renew or end it without the permission to force a release.

func isUser(caller *stored.Caller) bool {
	return caller.GetIdentity().GetKind() == stored.IdentityKind_IDENTITY_KIND_USER
}

func sameUser(a, b *stored.Caller) bool {
	return isUser(a) && isUser(b) && a.Identity.Name == b.Identity.Name
}

// keptCaller returns a caller as a claim stores it.
func keptCaller(c *stored.Caller) *stored.Caller {
	if c.Identity == nil {
		return c
	}
	kept := &stored.Caller{Tenant: c.Tenant, Cell: c.Cell, Instance: c.Instance, Generation: c.Generation, Job: c.Job}
	if c.Cell == "" {
		kept.Identity = &stored.Identity{Kind: c.Identity.Kind, Name: c.Identity.Name}
	}
	return kept
}

// madeBy reports whether a claim of the caller's tenant is the caller's own.
func (m *Machine) madeBy(caller *stored.Caller, claim *stored.Claim) bool {
	switch maker := claim.Caller; {
	case caller.GetIdentity() == nil:
		return true
	case maker.Cell != "":
		return maker.Cell == caller.Cell
	case maker.Identity != nil:
		return sameUser(caller, maker)
	default:
		// It dates from before the cluster had TLS.
		return m.ofTenant(caller)
	}
}

// ofTenant reports whether a caller has any business with the claims of the tenant that it names.
func (m *Machine) ofTenant(caller *stored.Caller) bool {
	switch {
	case caller.GetIdentity() == nil:
		return true
	case caller.Cell == "":
		return m.rights(caller).On(caller.Tenant, "")&(access.LocksAcquire|access.LocksRelease) != 0
	}
	return slices.ContainsFunc(m.placements.Get(caller.Cell).GetPlacement().GetTenants(), func(t *stored.TenantSlot) bool { return t.Name == caller.Tenant })
}

// checkHolder refuses a stranger to a claim, which is nil if there is none. It asks nothing of the
// maker: one that has lost its role, its place or its grant must still let go.
func (m *Machine) checkHolder(caller *stored.Caller, claim *stored.Claim, act string) *pb.Refusal {
	if claim == nil && m.ofTenant(caller) || claim != nil && (m.madeBy(caller, claim) || m.mayForce(caller, claim)) {
		return nil
	}
	return Denied(caller, act, "being its holder, or %s on the lock's owner", access.LocksRelease)
}

// checkJoin keeps a user's claims out of a recorded run that is not the user's to interrupt. The
// lapse of one would interrupt the run, and until then its cell could not complete it.
func (m *Machine) checkJoin(caller *stored.Caller, id string) *pb.Refusal {
	if !isUser(caller) {
		return nil
	}
	run, anyOf := m.runOf(id, caller.Tenant), overAnyRun
	if run.GetCell() == "" && run.GetCause() == stored.Cause_CAUSE_RECORDED {
		anyOf |= access.PipelinesWrite
	}
	if run.recorded() && m.rights(caller).On(run.tenant, run.Job)&anyOf == 0 {
		return Denied(caller, "take a lock as run "+id+", which is a job's", "%s on that job; or choose another run id", anyOf.Either())
	}
	return nil
}

// mayForce reports whether the caller may take a claim's locks from it.
func (m *Machine) mayForce(caller *stored.Caller, claim *stored.Claim) bool {
	rights := m.rights(caller)
	return !slices.ContainsFunc(claim.Locks, func(lock *stored.LockName) bool { return !rights.Allows(access.LocksRelease, lock.Owner, "") })
}

// checkForce refuses a caller that may not free all the holds among claims.
func (m *Machine) checkForce(caller *stored.Caller, claims []keyedClaim, act string) *pb.Refusal {
	if slices.ContainsFunc(claims, func(c keyedClaim) bool { return c.Token != 0 && !m.mayForce(caller, c.Claim) }) {
		return Denied(caller, act, "%s on the owner of each lock that it would free", access.LocksRelease)
	}
	return nil
}

// letGo ends a claim for a caller that checkHolder has passed, and audits that unless it is its own.
func (m *Machine) letGo(caller *stored.Caller, c keyedClaim, how stored.Ending) {
	if !m.madeBy(caller, c.Claim) {
		action := "fleetlock.released"
		if c.Token == 0 {
			action = "fleetlock.waiter_dropped"
		}
		m.auditClaim(caller, action, c.Claim, "")
	}
	m.end(c.key, c.Claim, how)
}
