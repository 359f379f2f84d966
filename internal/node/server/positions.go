package server

import (
	"math"
	"math/bits"
	"time"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
)

const (
	renumberInterval = 200 * time.Millisecond
	// exactPositions is how much of a queue every pass covers.
	exactPositions = 256
)

type queueName struct {
	owner, name string
	kind        stored.LockKind
}

func queueOf(lock *stored.LockName) queueName { return queueName{lock.Owner, lock.Name, lock.Kind} }

// numbering keeps the positions of one queue's waiters up to date.
//
// To renumber the queue at each hand-off would cost its length. So changes are counted, and a pass follows a moment
// later. A pass goes only as deep as it must for each position to be right to within a tenth: every second one goes
// twice as deep, every fourth four times, and so on. Draining a queue of n thus takes n log n rows, however slowly.
type numbering struct {
	lock *stored.LockName
	// payer is the tenant that last moved the queue, and in whose turns a pass runs.
	payer txn.Payer
	// changes counts the waiters that have left or jumped the queue since all positions were right. covered is what
	// it was when the last pass began.
	changes, covered uint32
	// whole means that some waiter has no position, as after an election.
	whole bool
	// busy means that a pass is due or under way.
	busy bool
}

// begin returns how deep the next pass must go.
func (n *numbering) begin() (depth uint32) {
	// The count has passed a multiple of this power of two since the last pass.
	stride := uint64(1) << bits.Len32(n.changes^n.covered) >> 1
	depth = uint32(min(max(20*stride, exactPositions), math.MaxUint32))
	if n.whole {
		depth = math.MaxUint32
	}
	n.covered, n.whole = n.changes, false
	return depth
}

// end notes that a pass is over, and reports whether another is due.
func (n *numbering) end(reachedTail bool) (again bool) {
	if reachedTail {
		n.changes, n.covered = n.changes-n.covered, 0
	}
	n.busy = n.whole || n.changes != n.covered
	return n.busy
}

// numberingOf returns a queue's numbering, and sees to it that a pass follows.
func (m *leaseManager) numberingOf(lock *stored.LockName, payer txn.Payer, delay time.Duration) *numbering {
	name := queueOf(lock)
	n := m.numberings[name]
	if n == nil {
		n = &numbering{lock: lock}
		m.numberings[name] = n
	}
	n.payer = payer
	if !n.busy {
		n.busy = true
		m.schedulePass(n, delay)
	}
	return n
}

// noteMoved counts a claim that has left its queues, or jumped them.
func (m *leaseManager) noteMoved(v fsm.View, e locks.Event) {
	queues := e.Queues
	if e.Passed {
		queues = e.Claim.Locks
	}
	for _, lock := range queues {
		if m.numberings[queueOf(lock)] != nil || v.Locks.HasWaiters(lock) {
			m.numberingOf(lock, fsm.PayerOf(e.Claim.Caller), renumberInterval).changes++
		}
	}
}

func (m *leaseManager) schedulePass(n *numbering, delay time.Duration) {
	payer := n.payer
	time.AfterFunc(delay, func() {
		m.leader.inTurn(payer, func(v fsm.View) { m.renumber(v, n, &locks.QueueCursor{}, n.begin()) })
	})
}

// renumber is one step of a pass. It answers the parked calls whose positions have moved enough.
func (m *leaseManager) renumber(v fsm.View, n *numbering, at *locks.QueueCursor, depth uint32) {
	if m.closed {
		return
	}
	step, reachedTail := beginStep(v), true
	for key := range v.Locks.Queue(n.lock, at) {
		if key != "" {
			m.setPosition(v, key, at.Position)
		}
		if at.Position >= depth {
			reachedTail = false
			break
		}
		if !step.spend(1) {
			m.leader.inTurn(n.payer, func(v fsm.View) { m.renumber(v, n, at, depth) })
			return
		}
	}
	if n.end(reachedTail) {
		m.schedulePass(n, renumberInterval)
	} else if reachedTail {
		delete(m.numberings, queueOf(n.lock))
	}
}

func (m *leaseManager) setPosition(v fsm.View, key locks.ClaimKey, position uint32) {
	timer := m.timers.Get(string(key))
	if timer == nil {
		// adoptAll has yet to reach it, and it would otherwise ask for a pass of its own.
		timer = m.adopt(key, v.Locks.ClaimAt(key), m.now())
	}
	timer.Position = position
	if call := m.parked[key]; call != nil && (call.park == 0 || call.movedEnough(position)) {
		m.unpark(key).replyWaiting(v, timer)
	}
}

// movedEnough reports whether a position is worth waking the caller for. Far back in a long queue,
// only a change of a tenth is, so that a hand-off does not cost an answer to every waiter.
func (c *acquireCall) movedEnough(position uint32) bool {
	if c.knownPosition == nil {
		return false
	}
	known := *c.knownPosition
	return max(known, position)-min(known, position) > known/10
}
