package locks

import (
	"slices"
	"strings"

	"github.com/tidwall/btree"
)

// waitEdges sums up the waits by lock, so that a long queue counts for no more than a short one. It has an edge
// from a hold to the first lock of each wait that is nested in it, and edges round the locks of each wait that
// has several. It is kept in memory only, and follows from the claims.
type waitEdges struct {
	// counts has, under the key of a hold or a lock, edgeMark and the key of a lock, how many waits make that edge.
	counts btree.Map[string, int]
}

const edgeMark = "\x01"

// add counts the edges of a wait, or with -1 takes them away.
func (e *waitEdges) add(wait KeyedClaim, change int) {
	edge := func(from string, to lockKey) {
		key := from + edgeMark + string(to)
		if count, _ := e.counts.Get(key); count+change == 0 {
			e.counts.Delete(key)
		} else {
			e.counts.Set(key, count+change)
		}
	}
	for _, parent := range wait.Parents {
		edge(parent, keyOfLock(wait.Locks[0]))
	}
	if n := len(wait.Locks); n > 1 {
		for i, lock := range wait.Locks {
			edge(string(keyOfLock(lock)), keyOfLock(wait.Locks[(i+1)%n]))
		}
	}
}

// each visits the locks that a hold or a lock has an edge to, until visit returns false.
func (e *waitEdges) each(from string, visit func(lockKey) bool) {
	prefix := from + edgeMark
	e.counts.Ascend(prefix, func(key string, _ int) bool {
		to, found := strings.CutPrefix(key, prefix)
		return found && visit(lockKey(to))
	})
}

// mayLeadBack reports false if no chain of waits can lead from a new wait back to itself. All queues share one
// order, so such a chain has a nested wait in it. It ends at a hold that the newcomer is nested in, or in a queue
// in which the newcomer passes someone.
func (v *View) mayLeadBack(c KeyedClaim, passes bool) bool {
	type stop struct {
		lock lockKey
		// nested means that the way here has led through a nested wait.
		nested bool
	}
	var stops []stop
	seen, steps := map[stop]bool{}, 0
	defer func() { v.tx.Spend(len(stops) + steps/4) }()
	reach := func(nested bool) func(lockKey) bool {
		return func(lock lockKey) bool {
			if at := (stop{lock, nested}); !seen[at] {
				seen[at], stops, steps = true, append(stops, at), steps+lockRows
			}
			steps++
			return steps <= MaxWaitRows
		}
	}
	// The newcomer may pass someone in its own queues, or in those of their pools.
	var near []lockKey
	for _, lock := range c.Locks {
		name := keyOfLock(lock)
		near = append(near, name)
		if q, _ := v.waitedPool(name); q != nil {
			near = append(near, q.name)
		}
		reach(false)(name)
	}
	for i := 0; i < len(stops); i++ { //nolint:intrange // the list grows meanwhile
		at := stops[i]
		if steps > MaxWaitRows || passes && at.nested && slices.Contains(near, at.lock) {
			return true
		}
		v.edges.each(string(at.lock), reach(at.nested))
		// A pool's waiters and those of its members wait for each other.
		if q, _ := v.contestedPool(at.lock, near[0]); q != nil {
			reach(at.nested)(q.name)
		}
		if at.lock.kind() == kindPool {
			q := v.queueOf(at.lock)
			for member := range q.inUse().All() {
				reach(at.nested)(keyOfLock(q.pool.Lock(member)))
			}
		}
		for _, holder := range v.locks.Get(string(at.lock)).GetHolders() {
			if _, encloses := slices.BinarySearch(c.Parents, holder.Claim); encloses {
				return true
			}
			steps++
			v.edges.each(holder.Claim, reach(true))
		}
	}
	return steps > MaxWaitRows
}
