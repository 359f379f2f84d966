package locks

import (
	"slices"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
)

// A caller that waits for a run cannot release its holds until that run has ended. So each claim of the run gets those
// holds as parents, just as if it were nested in them, and the search for deadlocks needs to know nothing of runs.
// Unlike a nested claim, it re-enters nothing.

// AwaitingHolds returns the keys of the holds that will wait for a new run: those that a tenant names, all of its
// calling run's if that is given, the holds around these, and the inherited ones. Any that is not held is left out.
func (v *View) AwaitingHolds(tenant string, named []*stored.AwaitingHold, allOfRun string, inherited []string) []string {
	var holds []KeyedClaim
	for _, n := range named {
		v.tx.Spend(2)
		if hold, found := v.findHold(&stored.LockName{Owner: n.Owner, Name: n.Name}, tenant, n.Run, n.Token); found {
			holds = append(holds, hold)
		}
	}
	if allOfRun != "" {
		for key := range v.claims.Scan(runPrefix(allOfRun, tenant), "") {
			if holds = append(holds, v.lookAt(ClaimKey(key))); len(holds) >= len(named)+limits.Nesting {
				break
			}
		}
	}
	var keys []string
	for _, hold := range holds {
		keys = v.addHeld(keys, limits.Awaiting, string(hold.Key))
	}
	for _, hold := range holds {
		if hold.State == claimHeld {
			keys = v.addHeld(keys, limits.Awaiting, hold.Parents...)
		}
	}
	return v.addHeld(keys, limits.Awaiting, inherited...)
}

// addHeld adds to a sorted list those of some claims that are holds with work under them, up to a limit.
func (v *View) addHeld(keys []string, limit int, more ...string) []string {
	for _, key := range more {
		at, known := slices.BinarySearch(keys, key)
		if known || len(keys) >= limit {
			continue
		}
		v.tx.Spend(1)
		if claim := v.claims.Get(key); claim.GetState() == claimHeld && !Reserves(claim) {
			keys = slices.Insert(keys, at, key)
		}
	}
	return keys
}

// awaits reports whether a hold waits for the end of a claim's run.
func (v *View) awaits(hold ClaimKey, claim *stored.Claim) bool {
	return slices.Contains(v.runStatus(claim.Run, claim.Caller.Tenant).AwaitedUnder, string(hold))
}
