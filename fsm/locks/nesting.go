package locks

import (
	"slices"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// nest records the holds that a new claim runs inside, as its parents. A lock that one of them has
// for the same run is re-entered, so it is taken off the claim. nest returns the first such hold.
func (v *View) nest(
	caller *stored.Caller, claim *stored.Claim, within []*stored.Enclosing, awaitedUnder []string,
) (KeyedClaim, *pb.Refusal) {
	enclosing, r := v.findEnclosing(claim.Caller.Tenant, within)
	if r != nil {
		return KeyedClaim{}, r
	}
	for _, hold := range enclosing {
		v.tx.Spend(1 + len(hold.Parents)/4)
		claim.Parents = append(claim.Parents, string(hold.Key))
		// A hold that is further out also waits for this claim, whether or not the caller names it.
		// One that waits for the run is added later, and only if there is room: the caller did not choose it.
		for _, key := range hold.Parents {
			if v.claims.Get(key) != nil && !slices.Contains(awaitedUnder, key) {
				claim.Parents = append(claim.Parents, key)
			}
		}
	}
	slices.Sort(claim.Parents)
	claim.Parents = slices.Compact(claim.Parents)
	if len(claim.Parents) > limits.Nesting {
		return KeyedClaim{}, refusal.Invalid("an acquire inside %d holds is past the limit of %d",
			len(claim.Parents), limits.Nesting)
	}

	var fresh []*stored.LockName
	var first KeyedClaim
	for _, lock := range claim.Locks {
		hasIt := func(hold KeyedClaim) bool { return hold.Run == claim.Run && hasLock(hold.Locks, lock) }
		i := slices.IndexFunc(enclosing, hasIt)
		if i < 0 || Reserves(claim) { // a reservation re-enters nothing
			fresh = append(fresh, lock)
			continue
		}
		// To re-enter a hold is to renew it, and to work under it.
		outer := enclosing[i].Claim
		r := refusal.First(v.checkHolder(caller, outer, "re-enter that hold"), checkCovers(outer, claim, keyOfLock(lock)))
		if r != nil {
			return KeyedClaim{}, r
		}
		if first.Claim == nil {
			first = enclosing[i]
		}
	}
	claim.Locks = fresh
	return first, nil
}

func (v *View) findEnclosing(tenant string, within []*stored.Enclosing) ([]KeyedClaim, *pb.Refusal) {
	holds := make([]KeyedClaim, len(within))
	for i, named := range within {
		hold, found := v.findHold(named.Lock, tenant, named.Run, named.Token)
		if !found || hold.State != claimHeld || v.outlivesRun(hold.Claim) {
			return nil, refusal.New(pb.Code_CODE_LOCK_LOST,
				"this acquire runs inside a hold that is no longer held: %s, run %s, token %d",
				keyOfLock(named.Lock), named.Run, named.Token)
		}
		holds[i] = hold
	}
	return holds, nil
}

// checkCovers refuses an inner claim that wants more than the outer hold has. It could only wait
// for that hold, which waits for it.
func checkCovers(outer, inner *stored.Claim, name lockKey) *pb.Refusal {
	switch {
	case outer.Limit != 0 && inner.Limit != 0 && outer.Limit != inner.Limit:
		return refusal.Invalid(
			"%s is held further out with a limit of %d holders, and this acquire says %d; its callers must agree",
			name, outer.Limit, inner.Limit)
	case alone(outer), inner.Shared, inner.Limit != 0 && inner.Limit == outer.Limit:
		return nil
	}
	return refusal.New(pb.Code_CODE_DEADLOCK,
		"run %s holds %s as %s further out, and would wait for itself to take it as %s; take it as %[4]s from the start",
		inner.Run, name, modeName(modeOf(outer)), modeName(modeOf(inner)))
}

// alone reports whether a claim shares its locks with no one.
func alone(claim *stored.Claim) bool { return !claim.Shared && claim.Limit <= 1 }

func nestedPrefix(parent ClaimKey) string { return string(parent) + sep }

// linkToParents records that the claim's parents cannot finish while it waits.
func (w *Writer) linkToParents(c KeyedClaim) {
	w.tx.Spend(len(c.Parents))
	w.edges.add(c, 1)
	for _, parent := range c.Parents {
		w.nested.Insert(nestedPrefix(ClaimKey(parent))+string(c.Key), &stored.Ref{})
	}
	if len(c.Parents) > 0 {
		w.tx.Counters.NestedWaits++
	}
}

func (w *Writer) unlinkFromParents(c KeyedClaim) {
	w.tx.Spend(len(c.Parents))
	w.edges.add(c, -1)
	for _, parent := range c.Parents {
		w.nested.Delete(nestedPrefix(ClaimKey(parent)) + string(c.Key))
	}
	if len(c.Parents) > 0 {
		w.tx.Counters.NestedWaits--
	}
}
