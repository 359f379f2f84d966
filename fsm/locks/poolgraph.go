package locks

import (
	"cmp"
	"slices"

	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
)

// waitersPerRow is how many of a pool's waiters the search for a deadlock passes for the work of one row. It has
// them from the pool's index, and reads the claims only of those that are nested.
const waitersPerRow = 16

// poolNode is a pool in a waitGraph. A member that has no lockNode is free, and no one waits for it by name.
type poolNode struct {
	*poolQueue
	// row stands for the pool in a cycle.
	row     *lockNode
	members []*lockNode
	// stuck has the waiters that have not finished, in order.
	stuck []pooledWait
	// moved means that some member has changed since the last sweep.
	moved bool
}

type pooledWait struct {
	place    string
	key      ClaimKey
	usable   *objects.MemberSet
	quantity int
}

// pool adds a pool with all its waiters, and the members that are in use.
func (g *waitGraph) pool(name lockKey) *poolNode {
	if i := slices.IndexFunc(g.pools, func(p *poolNode) bool { return p.name == name }); i >= 0 {
		return g.pools[i]
	}
	p := &poolNode{poolQueue: g.v.queueOf(name), row: &lockNode{lockEdit: lockEdit{name: name}}, moved: true}
	g.pools = append(g.pools, p)
	if g.rows += lockRows + p.waiters.Len()/waitersPerRow; g.tooLarge() {
		return p
	}
	p.waiters.Scan(func(place string, w poolWaiter) bool {
		if !w.class.usable.Empty() {
			p.stuck = append(p.stuck, pooledWait{place, w.key, &w.class.usable, quantityOf(w.class.sample)})
		}
		return true
	})
	for member := range p.inUse().All() {
		g.lock(keyOfLock(p.pool.Lock(member)))
	}
	return p
}

func (q *poolQueue) inUse() *objects.MemberSet {
	members := q.held
	members.Add(&q.queued)
	return &members
}

// contestedPool returns the pool that a lock is a member of, if that has waiters or is the one given.
func (v *View) contestedPool(lock, given lockKey) (q *poolQueue, member int) {
	if q, member = v.indexOfMember(lock); q == nil || q.waiters.Len() == 0 && q.name != given {
		return nil, 0
	}
	return q, member
}

// join puts the newcomer in the pool's queue.
func (p *poolNode) join(c KeyedClaim, usable *objects.MemberSet) {
	wait := pooledWait{sortKey(c.Claim), c.Key, usable, quantityOf(c.Claim)}
	p.stuck = slices.Insert(p.stuck, p.before(wait.place), wait)
}

// before counts the unfinished waiters that are ahead of a place.
func (p *poolNode) before(place string) int {
	i, _ := slices.BinarySearchFunc(p.stuck, place, func(w pooledWait, place string) int { return cmp.Compare(w.place, place) })
	return i
}

// sweep finishes, in order, each waiter that can have its members, and reports whether there was one. A waiter that
// cannot keeps all that it could use from those behind it.
func (p *poolNode) sweep(g *waitGraph, finish func(*claimNode)) (progress bool) {
	if len(p.stuck) == 0 {
		return false
	}
	type namedWait struct {
		place  string
		member int
	}
	var named []namedWait
	left := p.pool.All
	for _, lock := range p.members {
		if lock.holding > 0 {
			left.Put(lock.member, false)
		} else if lock.served < len(lock.queue) {
			named = append(named, namedWait{sortKey(lock.queue[lock.served].Claim), lock.member})
		}
	}
	slices.SortFunc(named, func(a, b namedWait) int { return cmp.Compare(a.place, b.place) })
	g.rows += 1 + (len(p.members)+len(p.stuck))/waitersPerRow
	stuck := p.stuck[:0]
	for _, w := range p.stuck {
		for ; len(named) > 0 && named[0].place < w.place; named = named[1:] {
			left.Put(named[0].member, false)
		}
		if left.And(w.usable).Len() < w.quantity {
			left.Remove(w.usable)
			stuck = append(stuck, w)
		} else if progress = true; g.claims[w.key] != nil {
			finish(g.claims[w.key])
		}
	}
	p.stuck = stuck
	return progress
}

// poolWaiterAhead returns the first unfinished waiter for a lock's pool that keeps the lock from a waiter by name.
func (g *waitGraph) poolWaiterAhead(waiter *claimNode, lock *lockNode) (wait pooledWait, found bool) {
	if lock.pool == nil {
		return wait, false
	}
	waits := lock.pool.stuck[:lock.pool.before(sortKey(waiter.Claim))]
	i := slices.IndexFunc(waits, func(w pooledWait) bool { return w.usable.Has(lock.member) })
	if i < 0 {
		g.rows += len(waits) / classesPerRow
		return wait, false
	}
	g.rows += i / classesPerRow
	return waits[i], true
}

// nodeOf returns the node of an unfinished waiter, once the simulation is over.
func (p *poolNode) nodeOf(g *waitGraph, w pooledWait) *claimNode {
	if g.claims[w.key] == nil {
		g.rows++
		g.claims[w.key] = &claimNode{KeyedClaim: g.v.mustClaim(w.key), pool: p}
	}
	return g.claims[w.key]
}

// dependencies returns what holds up an unfinished waiter for the pool. For each member, the first waiter that it is
// kept for stands for all, unless the newcomer is among them.
func (p *poolNode) dependencies(g *waitGraph, node *claimNode) (all []dependency) {
	place := sortKey(node.Claim)
	at := p.before(place)
	if at == len(p.stuck) || p.stuck[at].place != place {
		return nil // it is about to be dropped
	}
	usable := p.stuck[at].usable
	g.rows += (at + len(p.members)) / waitersPerRow
	for _, lock := range p.members {
		if usable.Has(lock.member) {
			all = append(all, g.blockers(node, lock)...)
		}
	}
	rest := *usable
	for _, w := range p.stuck[:at] {
		if w.usable.Meets(&rest) || w.key == g.newcomer.Key && w.usable.Meets(usable) {
			all = append(all, dependency{node, p.nodeOf(g, w), p.row})
			rest.Remove(w.usable)
		}
	}
	return all
}

// BreakDeadlocks ends the waits that can no longer be granted, since an owner's pools have changed. A removed
// member can do that, and so can a new one, which puts those who wait for it by name behind the pool's waiters.
func (w *Writer) BreakDeadlocks(chore *stored.Chore, owner string) (done bool) {
	for w.tx.Counters.NestedWaits > 0 {
		pool := w.queue.NextGroup(owner+sep+poolMark, string(chore.From), 2)
		if pool == "" || w.tx.Exhausted() {
			return pool == ""
		}
		if victim := w.deadlocked(lockKey(pool)); victim != nil {
			w.end(victim.Key, victim.Claim, stored.Ending_ENDING_DEADLOCK)
		} else {
			chore.From = []byte(state.Past(pool))
		}
	}
	return true
}

// deadlocked returns the newest nested wait that is on a cycle through a pool, or nil. Each deadlock has such a wait.
// If the cycles take too long to trace, any nested wait that can never end will do.
func (v *View) deadlocked(pool lockKey) *claimNode {
	g := v.newGraph(KeyedClaim{Claim: &stored.Claim{}})
	g.pool(pool)
	if !g.run() {
		return nil
	}
	var stuck []*claimNode
	for _, lock := range g.order {
		for _, holder := range lock.holders {
			stuck = append(stuck, holder.inner...)
		}
	}
	stuck = slices.DeleteFunc(stuck, func(n *claimNode) bool { return n.finished || n.doomed() })
	slices.SortFunc(stuck, func(a, b *claimNode) int { return cmp.Compare(b.Arrival, a.Arrival) })
	stuck, searched := slices.Compact(stuck), g.rows
	i := slices.IndexFunc(stuck, g.onCycle)
	if v.tx.Spend(g.rows - searched); len(stuck) == 0 {
		return nil
	}
	return stuck[max(i, 0)]
}

// doomed reports whether a waiter's pool has too few members for it.
func (n *claimNode) doomed() bool { return n.pool != nil && n.pool.usableAt(sortKey(n.Claim)).Empty() }

func (q *poolQueue) usableAt(place string) *objects.MemberSet {
	waiter, _ := q.waiters.Get(place)
	return &waiter.class.usable
}

// onCycle reports whether an unfinished waiter waits for itself.
func (g *waitGraph) onCycle(waiter *claimNode) bool {
	if g.tooLarge() {
		return false
	}
	for _, lock := range g.order {
		lock.traced = false
	}
	g.rows += len(g.claims) / waitersPerRow
	if g.newcomer = waiter; waiter.pool != nil {
		g.usable = waiter.pool.usableAt(sortKey(waiter.Claim))
	}
	return len(g.cycle()) > 0
}
