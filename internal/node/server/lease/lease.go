// Package lease keeps one leader's timers for holds and waits. It has no clock, goroutine or
// lock: times are arguments, counted from any fixed moment, and the caller serializes the calls.
//
// The timers are not replicated, so a renew writes nothing. A new leader starts them afresh, which
// can only make a lease longer.
package lease

import (
	"container/heap"
	"time"
)

// Lease is the timer of one claim.
type Lease struct {
	Key string
	// Token is 0 while the claim waits.
	Token uint64
	// Position is a waiter's last known place in its queue, or 0.
	Position uint32
	// Unsent means that this leader made the grant, and has told no one that the lock is theirs.
	Unsent bool
	// NeverRenewed means that this leader made the grant, and has had no renew for it.
	NeverRenewed bool

	deadline time.Duration
	// sortedAt is the deadline by which the heap is ordered. A renew leaves it behind, and Due
	// catches up, so that a renew costs the same however many leases there are.
	sortedAt time.Duration
	index    int32
}

// lapsing is the index of a lease that Due has returned.
const lapsing = -1

// Renew has the lease last at least so much longer, and reports false if it is too late: once a lapse is on its way to
// the log, no renew may succeed.
func (l *Lease) Renew(now, length time.Duration) bool {
	if l.index == lapsing {
		return false
	}
	l.deadline = max(l.deadline, now+length)
	return true
}

// Table is all of a leader's leases.
type Table struct {
	byKey  map[string]*Lease
	byTime timeline
}

// NewTable returns an empty table.
func NewTable() *Table { return &Table{byKey: map[string]*Lease{}} }

// Get returns a claim's lease, or nil.
func (t *Table) Get(key string) *Lease { return t.byKey[key] }

// Adopt returns a claim's lease, starting one if it has none. A grant that this leader did not
// see may have reached its holder, so it is not Unsent.
func (t *Table) Adopt(key string, token uint64, ttl, now time.Duration) *Lease {
	l := t.byKey[key]
	if l == nil {
		l = &Lease{Key: key, Token: token, deadline: now + ttl}
		t.byKey[key] = l
		t.schedule(l)
	}
	return l
}

// Granted records a grant that this leader has just made. A waiter keeps its deadline until it
// hears of it, so that a dead one blocks the lock no longer than its wait would have lasted.
func (t *Table) Granted(key string, token uint64, ttl, now time.Duration) {
	l := t.Adopt(key, token, ttl, now)
	l.Token, l.Position, l.Unsent, l.NeverRenewed = token, 0, true, true
	// The hold's lease may be shorter than the wait's.
	l.deadline = min(l.deadline, now+ttl)
	if l.index == lapsing {
		// The lapse on its way names the wait, and will not touch the hold.
		t.schedule(l)
	} else if l.sortedAt > l.deadline {
		l.sortedAt = l.deadline
		heap.Fix(&t.byTime, int(l.index))
	}
}

// Drop removes a claim's lease, if it has one.
func (t *Table) Drop(key string) {
	if l := t.byKey[key]; l != nil {
		delete(t.byKey, key)
		if l.index != lapsing {
			heap.Remove(&t.byTime, int(l.index))
		}
	}
}

// Due returns a lease that has lapsed, or nil. It stays in the table, and cannot be renewed. Due
// also returns nil after it has spent one step of budget on each of that many leases.
func (t *Table) Due(now time.Duration, budget *int) *Lease {
	for ; *budget > 0 && len(t.byTime) > 0 && t.byTime[0].sortedAt < now; *budget-- {
		first := t.byTime[0]
		if first.deadline < now {
			*budget--
			heap.Pop(&t.byTime)
			return first
		}
		first.sortedAt = first.deadline
		heap.Fix(&t.byTime, 0)
	}
	return nil
}

func (t *Table) schedule(l *Lease) {
	l.sortedAt = l.deadline
	heap.Push(&t.byTime, l)
}

type timeline []*Lease

func (h *timeline) Len() int           { return len(*h) }
func (h *timeline) Less(i, j int) bool { return (*h)[i].sortedAt < (*h)[j].sortedAt }

func (h *timeline) Swap(i, j int) {
	leases := *h
	leases[i], leases[j] = leases[j], leases[i]
	leases[i].index, leases[j].index = int32(i), int32(j)
}

func (h *timeline) Push(x any) {
	l, _ := x.(*Lease)
	l.index = int32(len(*h))
	*h = append(*h, l)
}

func (h *timeline) Pop() any {
	leases, last := *h, len(*h)-1
	l := leases[last]
	leases[last], l.index = nil, lapsing
	*h = leases[:last]
	return l
}
