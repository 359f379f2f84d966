package locks

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// A pool has the rule that every lock has: no claim passes one that is ahead of it. A free member is kept for the
// first waiter that could use it, whether that asks for the pool or for the member by name. So a large request
// gathers members as they come free, and cannot starve; and one that wants other members is not held up.

// classesPerRow is how many classes a search looks at for the work of one row.
const classesPerRow = 64

func waitsForPool(claim *stored.Claim) bool { return claim.Locks[0].Kind == kindPool }

// checkPool refuses a tenant that may use no member of a pool. It does not tell another tenant whether there is one.
func (v *View) checkPool(lock *stored.LockName, tenant string) *pb.Refusal {
	pool := v.objects.Pool(lock.Owner, lock.Name)
	if pool == nil && lock.Owner == tenant {
		return refusal.New(pb.Code_CODE_NOT_FOUND, "tenant %s has no pool %s; a pool is part of its owner's Team", tenant, lock.Name)
	}
	if pool != nil {
		exported, rows := v.objects.Exported(pool, tenant)
		if v.tx.Spend(rows); !exported.Empty() {
			return nil
		}
	}
	return objects.CrossTenant(lock.Owner, "members of a pool", lock.Name, tenant)
}

// matching returns the members that a claim may be given, but for the policies.
func (v *View) matching(pool *objects.Pool, claim *stored.Claim) *objects.MemberSet {
	exported, _ := v.objects.Exported(pool, claim.Caller.Tenant)
	members := exported.And(pool.Selected(claim.Terms.GetSelector()))
	if len(claim.Among) > 0 {
		members = members.And(pool.Named(claim.Among))
	}
	return members
}

// usable returns the members that a claim could take by name, of those that it selects.
func (v *View) usable(pool *objects.Pool, claim *stored.Claim) *objects.MemberSet {
	members := v.matching(pool, claim)
	for policy, ruled := range pool.Policies() {
		if broken(policy, pool.Owner, claim) != nil {
			members.Remove(ruled)
		}
	}
	return members
}

// checkRequest returns the members that a new claim can use, or refuses it if they are too few.
func (v *View) checkRequest(caller *stored.Caller, claim *stored.Claim, q *poolQueue) (*objects.MemberSet, *pb.Refusal) {
	usable, quantity := v.usable(q.pool, claim), quantityOf(claim)
	v.tx.Spend(2 + usable.Len()/256)
	if usable.Len() < quantity {
		return nil, v.tooFew(q, claim)
	}
	rights := v.objects.Rights(caller).Limited(limits.CheckRows)
	if rights.OnLock(caller.Tenant, claim.Locks[0])&access.LocksAcquire != 0 {
		return usable, nil
	}
	// The user's scope has only some locks. A claim does not keep its groups, so it keeps a list of members: first
	// those that it could have now, and last those that may be kept from it for long.
	soon := *usable
	for _, barred := range []*objects.MemberSet{&q.frozen, &q.patternFrozen, &q.reserved} {
		soon.Remove(barred)
	}
	free := v.unpromised(q, usable.And(q.free()), sortKey(claim))
	for _, members := range []*objects.MemberSet{v.ownReserved(q, claim), free, &soon, &q.pool.All} {
		for member := range usable.And(members).All() {
			if usable.Put(member, false); len(claim.Among) == limits.ScopedMembers {
				break
			}
			if lock := q.pool.Lock(member); rights.OnLock(caller.Tenant, lock)&access.LocksAcquire != 0 {
				claim.Among = append(claim.Among, lock.Name)
			}
		}
	}
	if len(claim.Among) < quantity {
		return nil, access.Denied(caller, fmt.Sprintf("take %d of %s", quantity, q.name),
			"%s in a scope whose locks include as many of its members", access.LocksAcquire)
	}
	return q.pool.Named(claim.Among), nil
}

func (v *View) tooFew(q *poolQueue, claim *stored.Claim) *pb.Refusal {
	matching := v.matching(q.pool, claim)
	if matching.Len() >= quantityOf(claim) {
		for policy, ruled := range q.pool.Policies() {
			if rule := broken(policy, q.pool.Owner, claim); rule != nil && ruled.Meets(matching) {
				return policyRefusal(q.name, policy, rule)
			}
		}
	}
	var which []string
	if claim.Caller.Tenant != q.pool.Owner {
		which = append(which, " exported to tenant "+claim.Caller.Tenant)
	}
	if selector := claim.Terms.GetSelector(); selector != "" {
		which = append(which, fmt.Sprintf(" selected by %q", selector))
	}
	return refusal.Invalid("%s could never grant this acquire: it asks for %d, and the members%s are %d",
		q.name, quantityOf(claim), strings.Join(which, " and"), matching.Len())
}

// unpromised takes out of some members those that a waiter for the pool ahead of a place could use, and returns them.
func (v *View) unpromised(q *poolQueue, members *objects.MemberSet, place string) *objects.MemberSet {
	looked := 0
	if members.Meets(&q.wanted) {
		q.heads.Scan(func(head string, c *class) bool {
			if looked++; head >= place {
				return false
			}
			members.Remove(&c.usable)
			return members.Meets(&q.wanted)
		})
	}
	v.tx.Spend(looked / classesPerRow)
	return members
}

// promised reports whether a lock is kept for a waiter for its pool that is ahead of a claim.
func (v *View) promised(lock lockKey, claim *stored.Claim) bool {
	q, member := v.waitedPool(lock)
	if q == nil {
		return false
	}
	var only objects.MemberSet
	only.Put(member, true)
	return v.unpromised(q, &only, sortKey(claim)).Empty()
}

// pick returns so many of some free members for the claim at a place, or nil. It passes over each that has a waiter
// of its own ahead of that place.
func (v *View) pick(q *poolQueue, members *objects.MemberSet, place string, quantity int) []*stored.LockName {
	if members.Len() < quantity {
		return nil
	}
	var picked []*stored.LockName
	for member := range members.All() {
		lock := q.pool.Lock(member)
		if q.queued.Has(member) {
			v.tx.Spend(2)
			if first, _ := v.firstWaiter(v.editLock(keyOfLock(lock))); first < place {
				continue
			}
		}
		if picked = append(picked, lock); len(picked) == quantity {
			return picked
		}
	}
	return nil
}

// ownReserved returns the idle members that a claim's person has reserved.
func (v *View) ownReserved(q *poolQueue, claim *stored.Claim) *objects.MemberSet {
	v.tx.Spend(len(q.reservedBy) / classesPerRow)
	own := guestOf(claim)
	return cmp.Or(q.reservedFor(func(person string) bool { return person == own })[own], &objects.MemberSet{})
}

// pickWithOwn is pick for a claim whose person has reserved some members. Those come first.
func (v *View) pickWithOwn(q *poolQueue, claim *stored.Claim, own, free *objects.MemberSet) []*stored.LockName {
	var picked []*stored.LockName
	for member := range own.All() {
		lock := q.pool.Lock(member)
		if v.tx.Spend(1); v.admits(v.editLock(keyOfLock(lock)), claim) {
			if picked = append(picked, lock); len(picked) == quantityOf(claim) {
				return picked
			}
		}
	}
	rest := v.pick(q, free, sortKey(claim), quantityOf(claim)-len(picked))
	if rest == nil {
		return nil
	}
	return append(picked, rest...)
}

// pickNow returns the members that a new claim can have at once, or nil.
func (v *View) pickNow(q *poolQueue, claim *stored.Claim, usable *objects.MemberSet) []*stored.LockName {
	return v.pickWithOwn(q, claim, usable.And(v.ownReserved(q, claim)), v.unpromised(q, usable.And(q.free()), sortKey(claim)))
}

// nextInPool returns the first waiter for a pool that can be granted, and its members.
func (v *View) nextInPool(q *poolQueue) (key ClaimKey, members []*stored.LockName) {
	if q.pool == nil {
		return "", nil
	}
	left, looked := q.free().And(&q.wanted), len(q.reservedBy)
	reserved := q.reservedFor(func(person string) bool { return q.waitsOf[person] > 0 })
	q.heads.Scan(func(place string, c *class) bool {
		if left.Empty() && len(reserved) == 0 {
			return false
		}
		looked++
		switch own := reserved[c.person]; {
		case own != nil && own.Meets(&c.usable):
			key = q.keyAt(place)
			members = v.pickWithOwn(q, v.lookAt(key).Claim, own.And(&c.usable), left.And(&c.usable))
			if own.Remove(&c.usable); own.Empty() {
				delete(reserved, c.person)
			}
		case left.Meets(&c.usable):
			key, members = q.keyAt(place), v.pick(q, left.And(&c.usable), place, quantityOf(c.sample))
		default:
			return true
		}
		left.Remove(&c.usable)
		return members == nil
	})
	if v.tx.Spend(looked / classesPerRow); members == nil {
		return "", nil
	}
	return key, members
}

func (q *poolQueue) keyAt(place string) ClaimKey {
	waiter, _ := q.waiters.Get(place)
	return waiter.key
}

// leavePool has the index follow a waiter that leaves a pool's queue. Members that were kept for it may now go to
// those who wait for them by name.
func (w *Writer) leavePool(pool lockEdit, claim *stored.Claim) {
	q := w.queueOf(pool.name)
	left := q.leave(sortKey(claim))
	for member := range left.usable.And(&q.movable).All() {
		w.tx.Spend(1)
		w.unsettled = append(w.unsettled, keyOfLock(q.pool.Lock(member)))
	}
	if first, _, found := q.waiters.Min(); found {
		pool.QueueStart = []byte(first)
	}
}

// passesInPool reports whether a new claim may go ahead of a waiter that wants the same members, in another queue.
func (v *View) passesInPool(claim *stored.Claim) bool {
	if v.tx.Counters.NestedWaits == 0 && len(claim.Parents) == 0 {
		return false // it would not matter
	}
	passes := func(other lockKey) bool {
		v.tx.Spend(1)
		lock := v.editLock(other)
		return lock.positionFor(claim) <= lock.Waiters
	}
	for _, lock := range claim.Locks {
		if q, _ := v.waitedPool(keyOfLock(lock)); q != nil && passes(q.name) {
			return true
		}
	}
	if waitsForPool(claim) {
		q := v.queueOf(keyOfLock(claim.Locks[0]))
		for member := range q.queued.All() {
			if passes(keyOfLock(q.pool.Lock(member))) {
				return true
			}
		}
	}
	return false
}

// poolEnding returns what ends a wait for a pool that has changed, if anything does.
func (v *View) poolEnding(claim *stored.Claim) (how stored.Ending, over bool) {
	q := v.queueOf(keyOfLock(claim.Locks[0]))
	switch {
	case !q.usableAt(sortKey(claim)).Empty():
		return how, false
	case q.pool != nil && v.checkPool(claim.Locks[0], claim.Caller.Tenant) != nil:
		return stored.Ending_ENDING_REVOKED, true
	default:
		return stored.Ending_ENDING_TOO_FEW, true
	}
}

// RevisePools has an owner's queues follow a change of its pools, or of what decides who may use their members.
// Grants follow the new definition at once, and the tasks only catch up.
func (w *Writer) RevisePools(owner string) {
	w.outdatePools(owner)
	w.tx.Later(&stored.Task{Kind: &stored.Task_WakeOwner{WakeOwner: owner}})
	w.tx.Later(&stored.Task{Kind: &stored.Task_BreakDeadlocks{BreakDeadlocks: owner}})
}

// poolBlocker tells a caller what keeps a claim from the members of a pool.
func (v *View) poolBlocker(caller *stored.Caller, claim *stored.Claim) string {
	q := v.queueOf(keyOfLock(claim.Locks[0]))
	if q.pool == nil {
		return "the pool has been deleted"
	}
	rest := v.usable(q.pool, claim)
	total, held := rest.Len(), rest.And(&q.held)
	var parts []string
	count := func(members *objects.MemberSet, what string) {
		if n := rest.And(members).Len(); n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", what))
		}
		rest.Remove(members)
	}
	frozen := q.frozen
	frozen.Add(&q.patternFrozen)
	count(&frozen, "frozen")
	count(&q.reserved, "reserved")
	count(&q.held, "held")
	unclaimed := *rest
	unclaimed.Remove(&q.queued)
	count(v.unpromised(q, &unclaimed, sortKey(claim)), "free")
	count(&q.pool.All, "promised to other waiters")
	text := fmt.Sprintf("it needs %d of %d members, with %s", quantityOf(claim), total, strings.Join(parts, ", "))
	for member := range held.All() {
		lock := v.editLock(keyOfLock(q.pool.Lock(member)))
		return fmt.Sprintf("%s; %s is %s", text, lock.name, v.describeHolders(caller, lock.name, lock.Holders))
	}
	return text
}
