package locks

import (
	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// checkJoin checks a user who takes a lock for a recorded run. If the lease lapses, that run is
// interrupted, and until then its cell cannot complete it. So the user needs the permission to
// interrupt the run.
func (v *View) checkJoin(caller *stored.Caller, id string, run RunStatus) *pb.Refusal {
	if !access.IsUser(caller) {
		return nil
	}
	anyOf := access.OverAnyRun
	if run.ByUser {
		anyOf |= access.PipelinesWrite
	}
	if run.Job != "" && v.objects.Rights(caller).OnRun(caller.Tenant, run.Job)&anyOf == 0 {
		return access.Denied(caller, "take a lock as run "+id+", which is a job's",
			"%s on that job; or choose another run id", anyOf.Either())
	}
	return nil
}

// checkRunOpen refuses a run that may take no more locks.
func checkRunOpen(run string, status RunStatus) *pb.Refusal {
	switch status.State {
	case stored.RunState_RUN_STATE_INTERRUPTED:
		return refusal.New(pb.Code_CODE_RUN_ENDED, "run %s was interrupted, and takes no more locks", run)
	case stored.RunState_RUN_STATE_COMPLETED:
		return refusal.New(pb.Code_CODE_RUN_ENDED, "run %s has ended, and takes no more locks", run)
	default:
		return nil
	}
}

// outlivesRun reports whether a claim belongs to a run that is over. The chore that ends the run has then yet
// to reach the claim, and it must not be granted or renewed meanwhile.
func (v *View) outlivesRun(claim *stored.Claim) bool {
	return v.tx.Counters.Chores > 0 && checkRunOpen(claim.Run, v.runStatus(claim.Run, claim.Caller.Tenant)) != nil
}

func runPrefix(run, tenant string) string { return run + sep + tenant + sep }

// WalkRun visits the claims of a run, as far as the budget goes, and reports whether it has reached the last.
func (w *Writer) WalkRun(chore *stored.Chore, run, tenant string, visit func(KeyedClaim)) (done bool) {
	return txn.Walk(w.tx, w.claims, runPrefix(run, tenant), chore, func(key string) { visit(w.lookAt(ClaimKey(key))) })
}

// Block makes a hold releasing, and reports whether it was held. A reservation has no work under it, and stays.
func (w *Writer) Block(c KeyedClaim) bool {
	held := c.State == claimHeld && !Reserves(c.Claim)
	if held {
		w.block(c.Key, c.Claim)
	}
	return held
}

// HasClaims reports whether a tenant's run has a hold or a wait.
func (v *View) HasClaims(run, tenant string) bool { return v.claims.HasPrefix(runPrefix(run, tenant)) }

// ClaimsOfRun returns as many holds and waits of a tenant's run as one step may check.
func (v *View) ClaimsOfRun(run, tenant string, s *Screening) (claims []KeyedClaim) {
	for key := range look(v, v.claims, runPrefix(run, tenant), s) {
		claims = append(claims, v.lookAt(ClaimKey(key)))
	}
	return claims
}

// TenantsClaimingAs returns the tenants in which a run id has claims.
func (v *View) TenantsClaimingAs(run string) (tenants []string) {
	for group := v.claims.NextGroup(run+sep, "", 2); group != ""; group = v.claims.NextGroup(run+sep, state.Past(group), 2) {
		v.tx.Spend(1)
		tenants = append(tenants, group[len(run+sep):])
	}
	return tenants
}
