package locks

import (
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/format"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// One search for a deadlock may look at so many claims in format 1. From format 2 on it is spared wherever
// mayLeadBack shows that there is none, and may read so many rows.
const (
	MaxWaitGraph = 100_000
	MaxWaitRows  = 24_000
	// lockRows is what each lock in a search counts for, since it takes several look-ups.
	lockRows = 6
)

// checkDeadlock refuses a new claim that would wait for good. passes says whether it would be
// ahead of another waiter.
//
// A hold depends only on the waiters that are nested in it, so parallel branches of one run do not
// count as a deadlock. A cycle alone is no proof either, because a counted lock needs only some of
// its holders to finish. So the check simulates the future: every claim that can finish does. The
// state had no deadlock before, and only a new waiter can make one, so there is one now exactly if
// this claim is left unfinished.
func (v *View) checkDeadlock(caller *stored.Caller, c KeyedClaim, passes bool) *pb.Refusal {
	byRows := v.tx.Format() >= format.Second
	if !v.mayCloseCycle(c, passes) || byRows && !v.mayLeadBack(c, passes) {
		return nil
	}
	g := v.newGraph(c)
	if !g.run() {
		limit := MaxWaitGraph
		if byRows {
			limit = MaxWaitRows
		}
		return refusal.Throttled(time.Second, "this acquire would depend on more than the limit of %d holds and waits", limit)
	}
	if g.newcomer.finished {
		return nil
	}
	searched := g.rows
	cycle := g.cycle()
	if v.tx.Spend(g.rows - searched); len(cycle) == 0 {
		return refusal.New(pb.Code_CODE_DEADLOCK, "run %s wants %s, behind waits that can never end", c.Run, describeLocks(c.Locks))
	}
	return refusal.New(pb.Code_CODE_DEADLOCK, "waiting would close a cycle: %s", v.describeCycle(caller, cycle))
}

// mayCloseCycle is a quick test that spares most acquires the search: false means that no other claim
// could come to depend on this one.
func (v *View) mayCloseCycle(c KeyedClaim, passes bool) bool {
	if passes && (v.tx.Counters.NestedWaits > 0 || len(c.Parents) > 0) {
		return true
	}
	for _, parent := range c.Parents {
		for _, lock := range v.mustClaim(ClaimKey(parent)).Locks {
			pool, _ := v.contestedPool(keyOfLock(lock), keyOfLock(c.Locks[0]))
			if pool != nil || hasLock(c.Locks, lock) || v.locks.Get(string(keyOfLock(lock))).Waiters > 0 {
				return true
			}
		}
	}
	return false
}

// waitGraph is all that a new waiter depends on, however indirectly.
type waitGraph struct {
	v        *View
	newcomer *claimNode
	claims   map[ClaimKey]*claimNode
	locks    map[lockKey]*lockNode
	// order lists the locks as they were found, so that no map's order matters.
	order []*lockNode
	pools []*poolNode
	// asked is the newcomer's first lock, or its pool.
	asked lockKey
	// usable has the members that the newcomer can use, if it asks for a pool.
	usable *objects.MemberSet
	// rows counts the holders, places and nested waits that were read. byRows says that they are what is bounded.
	rows   int
	byRows bool
}

// newGraph begins a graph with a new waiter. That may have no locks, to look for a deadlock among the others.
func (v *View) newGraph(c KeyedClaim) *waitGraph {
	g := &waitGraph{
		v: v, claims: map[ClaimKey]*claimNode{}, locks: map[lockKey]*lockNode{}, byRows: v.tx.Format() >= format.Second,
	}
	if len(c.Locks) > 0 {
		g.asked = keyOfLock(c.Locks[0])
	}
	if g.newcomer = g.addWaiter(c); g.newcomer.pool != nil {
		g.usable = v.usable(g.newcomer.pool.pool, c.Claim)
		g.newcomer.pool.join(c, g.usable)
	}
	return g
}

// run builds the graph and simulates it, and reports false if that is too much work.
func (g *waitGraph) run() bool {
	if g.explore(); !g.tooLarge() {
		g.simulate()
	}
	g.v.tx.Spend(g.rows)
	return !g.tooLarge()
}

func (g *waitGraph) tooLarge() bool {
	return len(g.claims) > MaxWaitGraph || g.byRows && g.rows > MaxWaitRows
}

// read counts a row, and reports false if the search must stop.
func (g *waitGraph) read() bool {
	g.rows++
	return !g.tooLarge()
}

type claimNode struct {
	KeyedClaim
	// locks are those that a waiter wants, or those of a holder that are in the graph.
	locks []*lockNode
	// pool is set in place of the locks for a waiter for a pool.
	pool *poolNode
	// inner are the waiters nested in a holder, and outer the holders that a waiter is nested in.
	inner, outer []*claimNode
	unfinished   int // of inner
	finished     bool
}

type lockNode struct {
	lockEdit
	holders, queue []*claimNode
	// holding counts the holders that have not finished, and served the waiters that have.
	holding, served int
	// traced means that the search for the cycle has been to its holders.
	traced bool
	// pool is set if the lock is a member, of this number, of a pool that someone waits for.
	pool   *poolNode
	member int
}

func (g *waitGraph) addWaiter(c KeyedClaim) *claimNode {
	node := &claimNode{KeyedClaim: c}
	g.claims[c.Key] = node
	g.rows += (len(c.Locks) + len(c.Parents)) / 8
	for _, name := range c.Locks {
		if name.Kind == kindPool {
			node.pool = g.pool(keyOfLock(name))
		} else {
			node.locks = append(node.locks, g.lock(keyOfLock(name)))
		}
	}
	return node
}

func (g *waitGraph) lock(name lockKey) *lockNode {
	if lock := g.locks[name]; lock != nil {
		return lock
	}
	lock := &lockNode{lockEdit: g.v.editLock(name)}
	g.locks[name], g.order, g.rows = lock, append(g.order, lock), g.rows+lockRows
	if q, member := g.v.contestedPool(name, g.asked); q != nil {
		lock.pool, lock.member = g.pool(q.name), member
		lock.pool.members = append(lock.pool.members, lock)
	}
	return lock
}

func (g *waitGraph) waiter(key ClaimKey) *claimNode {
	if node := g.claims[key]; node != nil {
		return node
	}
	return g.addWaiter(g.v.mustClaim(key))
}

func (g *waitGraph) holder(key ClaimKey) *claimNode {
	if node := g.claims[key]; node != nil {
		return node
	}
	node := &claimNode{KeyedClaim: g.v.mustClaim(key)}
	g.claims[key] = node
	prefix := nestedPrefix(key)
	for link := range g.v.nested.Scan(prefix, "") {
		if !g.read() {
			break
		}
		node.inner = append(node.inner, g.waiter(ClaimKey(link[len(prefix):])))
	}
	if slices.Contains(g.newcomer.Parents, string(key)) {
		node.inner = append(node.inner, g.newcomer)
	}
	for _, inner := range node.inner {
		inner.outer = append(inner.outer, node)
	}
	node.unfinished = len(node.inner)
	return node
}

// explore fills in each lock, which may find more. It stops once the graph is too large.
func (g *waitGraph) explore() {
	for i := 0; i < len(g.order); i++ { //nolint:intrange // the list grows meanwhile
		lock := g.order[i]
		for _, h := range lock.Holders {
			if !g.read() {
				return
			}
			holder := g.holder(ClaimKey(h.Claim))
			holder.locks, lock.holders = append(holder.locks, lock), append(lock.holders, holder)
		}
		lock.holding = len(lock.holders)
		for _, waiter := range g.v.waiters(lock.lockEdit) {
			if !g.read() {
				return
			}
			lock.queue = append(lock.queue, g.waiter(ClaimKey(waiter.Claim)))
		}
		if slices.Contains(g.newcomer.locks, lock) {
			lock.queue = slices.Insert(lock.queue, int(lock.positionFor(g.newcomer.Claim)-1), g.newcomer)
		}
	}
}
