package locks

import (
	"cmp"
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
	var keys, outer []string
	add := func(hold KeyedClaim) (full bool) {
		before := len(keys)
		if keys = v.addHeld(keys, limits.Awaiting, string(hold.Key)); len(keys) > before {
			outer = append(outer, hold.Parents...)
		}
		return len(keys) == limits.Awaiting
	}
	for _, n := range named {
		v.tx.Spend(2)
		hold, found := v.findHold(&stored.LockName{Owner: n.Owner, Name: n.Name}, tenant, n.Run, n.Token)
		if found && add(hold) {
			return keys
		}
	}
	if looked := 0; allOfRun != "" {
		for key := range v.claims.Keys(runPrefix(allOfRun, tenant), "") {
			if looked++; looked > limits.Nesting || add(v.lookAt(ClaimKey(key))) {
				break
			}
		}
	}
	slices.Sort(outer)
	return v.addHeld(keys, limits.Awaiting, append(slices.Compact(outer), inherited...)...)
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

// buildOf returns the run that cannot end while a claim waits.
func buildOf(claim *stored.Claim) string { return cmp.Or(claim.Terms.GetPartOf(), claim.Run) }

// awaits reports whether a hold waits for the end of that run.
func (v *View) awaits(hold ClaimKey, claim *stored.Claim) bool {
	return slices.Contains(v.runStatus(buildOf(claim), claim.Caller.Tenant).AwaitedUnder, string(hold))
}
