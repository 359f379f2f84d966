package locks

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/btree"

	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/stored"
)

// A pool's waiters are stored as any lock's are, in the queue of the pool's own row. poolQueue is an index of that
// queue and of the members' rows, so that a hand-off reads neither. It is kept in memory only.
//
// Waiters that ask for the same form a class. Only the first of a class can be next, so a search looks at classes
// and not at waiters, and at each with a few operations on sets.
//
// Nothing here spends: whether the sets are built differs between replicas. Whatever makes them stale is charged.
type poolQueue struct {
	name    lockKey
	waiters btree.Map[string, poolWaiter] // by place
	classes map[string]*class
	heads   btree.Map[string, *class] // by the place of the first waiter

	// waitsOf counts the waiters of each person.
	waitsOf map[string]int

	// The rest depends on the pool's definition, and is stale unless built. pool is nil if the Team no longer has it.
	built bool
	pool  *objects.Pool
	// queued has the members with waiters of their own, and movable those of them that are not held alone.
	held, frozen, patternFrozen, reserved, queued, movable objects.MemberSet
	// reservedBy has the person of each member that is reserved and idle.
	reservedBy map[int]string
	// wanted has the members that some class can use, and wantedBy counts those classes.
	wanted   objects.MemberSet
	wantedBy []int32
}

type poolWaiter struct {
	key   ClaimKey
	class *class
}

type class struct {
	key string
	// sample is any claim that was of this class.
	sample *stored.Claim
	// person is whose reservations let its waiters in, or "".
	person string
	places btree.Set[string]
	// usable is empty if the pool has too few members for it. Such waiters are about to be dropped.
	usable objects.MemberSet
}

func quantityOf(claim *stored.Claim) int { return int(max(claim.Terms.GetQuantity(), 1)) }

// classKey has all that decides which members a claim can use, and how many it needs.
func classKey(c *stored.Claim) string {
	return fmt.Sprint(c.Caller.Tenant, sep, c.Terms.GetSelector(), sep, quantityOf(c), c.Priority, c.FreeOnExpiry,
		c.Terms.GetReserveMs(), sep, guestOf(c), sep, strings.Join(c.Among, sep))
}

// indexOf returns the index of a pool's queue, which may be stale.
func (v *View) indexOf(pool lockKey) *poolQueue {
	owner, name, _ := pool.parts()
	if v.pools[owner] == nil {
		v.pools[owner] = map[string]*poolQueue{}
	}
	if v.pools[owner][name] == nil {
		v.pools[owner][name] = &poolQueue{name: pool, classes: map[string]*class{}, waitsOf: map[string]int{}}
	}
	return v.pools[owner][name]
}

// queueOf returns the index of a pool's queue, with its sets built.
func (v *View) queueOf(pool lockKey) *poolQueue {
	q := v.indexOf(pool)
	if q.built {
		return q
	}
	owner, name, _ := pool.parts()
	*q = poolQueue{
		name: pool, waiters: q.waiters, classes: q.classes, heads: q.heads, waitsOf: q.waitsOf,
		built: true, reservedBy: map[int]string{},
	}
	if q.pool = v.objects.Pool(owner, name); q.pool != nil {
		q.wantedBy = make([]int32, len(q.pool.Members))
		for i, member := range q.pool.Members {
			q.follow(i, v.editLock(lockKey(owner+sep+member.Name)))
			if pattern, _ := v.patterns[owner].match(member.Name); pattern != "" {
				q.patternFrozen.Put(i, true)
			}
		}
	}
	q.heads.Scan(func(_ string, c *class) bool {
		v.buildClass(q, c)
		return true
	})
	return q
}

func (v *View) buildClass(q *poolQueue, c *class) {
	c.usable = objects.MemberSet{}
	if q.pool != nil {
		if usable := v.usable(q.pool, c.sample); usable.Len() >= quantityOf(c.sample) {
			c.usable = *usable
		}
	}
	q.countWanted(c, 1)
}

func (q *poolQueue) countWanted(c *class, change int32) {
	for member := range c.usable.All() {
		q.wantedBy[member] += change
		q.wanted.Put(member, q.wantedBy[member] > 0)
	}
}

// outdatePools marks the sets of an owner's pools as stale, and charges the work of building them again.
func (w *Writer) outdatePools(owner string) {
	for pool := range w.objects.Pools(owner, "") {
		if pool.Owner != owner {
			break
		}
		w.tx.Spend(len(pool.Members) * (1 + w.patterns[owner].rowsPerName()) / 2)
		w.tx.Spend(len(w.indexOf(keyOfPool(owner, pool.Name)).classes) / 2)
	}
	for name, q := range w.pools[owner] { // each is treated alike, so their order does not matter
		if q.built = false; q.waiters.Len() == 0 {
			delete(w.pools[owner], name)
		}
	}
}

// follow has the sets follow a member's row.
func (q *poolQueue) follow(member int, lock lockEdit) {
	q.held.Put(member, len(lock.Holders) > 0)
	q.frozen.Put(member, lock.Freeze != nil)
	q.reserved.Put(member, lock.Reservation != nil)
	q.queued.Put(member, lock.Waiters > 0)
	q.movable.Put(member, lock.Waiters > 0 && !lock.heldAlone())
	if delete(q.reservedBy, member); lock.Reservation != nil && len(lock.Holders) == 0 {
		q.reservedBy[member] = lock.Reservation.Person
	}
}

// indexOfMember returns the index of the pool that a lock is a member of, if there is one, and its number there.
func (v *View) indexOfMember(lock lockKey) (q *poolQueue, member int) {
	if len(v.pools) == 0 {
		return nil, 0
	}
	owner, name, kind := lock.parts()
	pool, member := v.objects.PoolOf(owner, name)
	if pool == nil || kind != stored.LockKind_LOCK_KIND_UNSPECIFIED {
		return nil, 0
	}
	return v.pools[owner][pool.Name], member
}

// waitedPool returns the pool that a lock is a member of if that pool has waiters, and the lock's number there.
func (v *View) waitedPool(lock lockKey) (q *poolQueue, member int) {
	if q, member = v.indexOfMember(lock); q == nil || q.waiters.Len() == 0 {
		return nil, 0
	}
	return v.queueOf(q.name), member
}

func (v *View) joinPool(c KeyedClaim) {
	q, place, key := v.indexOf(keyOfLock(c.Locks[0])), sortKey(c.Claim), classKey(c.Claim)
	joined := q.classes[key]
	if joined == nil {
		joined = &class{key: key, sample: c.Claim, person: guestOf(c.Claim)}
		q.classes[key] = joined
		// Its waiters have one priority, so no later one comes first.
		q.heads.Set(place, joined)
		if q.built {
			v.buildClass(q, joined)
		}
	}
	joined.places.Insert(place)
	q.waitsOf[joined.person]++
	q.waiters.Set(place, poolWaiter{c.Key, joined})
}

// leave takes a waiter out, and returns its class.
func (q *poolQueue) leave(place string) *class {
	waiter, _ := q.waiters.Delete(place)
	left := waiter.class
	if q.waitsOf[left.person]--; q.waitsOf[left.person] == 0 {
		delete(q.waitsOf, left.person)
	}
	left.places.Delete(place)
	q.heads.Delete(place)
	if next, found := left.places.Min(); found {
		q.heads.Set(next, left)
		return left
	}
	delete(q.classes, left.key)
	if q.built {
		q.countWanted(left, -1)
	}
	return left
}

// reservedFor returns the idle members that each of some persons has reserved.
func (q *poolQueue) reservedFor(counts func(person string) bool) map[string]*objects.MemberSet {
	var byPerson map[string]*objects.MemberSet
	for member, person := range q.reservedBy { // into sets, so the order does not matter
		if !counts(person) {
			continue
		}
		if byPerson == nil {
			byPerson = map[string]*objects.MemberSet{}
		}
		byPerson[person] = cmp.Or(byPerson[person], &objects.MemberSet{})
		byPerson[person].Put(member, true)
	}
	return byPerson
}

// free returns the members that nothing but a waiter could keep from a newcomer.
func (q *poolQueue) free() *objects.MemberSet {
	free := q.pool.All
	for _, taken := range []*objects.MemberSet{&q.held, &q.frozen, &q.patternFrozen, &q.reserved} {
		free.Remove(taken)
	}
	return &free
}
