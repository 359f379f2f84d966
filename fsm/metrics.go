package fsm

import (
	"time"

	"github.com/tidwall/btree"

	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
)

// Meter is told how long claims took. It runs within the entry, so it must be quick.
type Meter interface {
	Granted(waited time.Duration)
	// GaveUp is the end of a wait with no grant, and Freed the end of a hold.
	GaveUp(waited time.Duration, how stored.Ending)
	Freed(held time.Duration, how stored.Ending)
}

// Meter sets the meter. It hears only what an observer hears too: only a leader has one, so a
// cluster measures each claim once, and the replay of a log measures nothing.
func (m *Machine) Meter(meter Meter) {
	m.store.View(func() { m.meter = meter })
}

// measure follows one change of a claim.
func (m *Machine) measure(e locks.Event) {
	m.census.follow(e)
	if m.meter == nil || m.observer == nil {
		return
	}
	// The wall clock may have gone back.
	since := func(then int64) time.Duration { return time.Duration(max(m.tx.Now-then, 0)) * time.Microsecond }
	switch c := e.Claim; {
	case e.Ended && c.Token == 0:
		m.meter.GaveUp(since(c.Asked), e.How)
	case e.Ended:
		m.meter.Freed(since(c.Granted), e.How)
	case c.State == stored.ClaimState_CLAIM_STATE_HELD:
		m.meter.Granted(since(c.Asked))
	}
}

// census counts the claims by state. It is no part of the replicated state. So that neither a start
// nor a reader waits for a walk of all claims, it is taken in steps, and it follows the changes of
// those that it has already passed.
type census struct {
	// It has counted the claims whose keys sort before next, or all if it is complete.
	next     locks.ClaimKey
	complete bool

	held, waiting, releasing int
	// releasingSince has how many claims turned releasing at each time.
	releasingSince btree.Map[int64, int]
	// warnAt has how many holds are overdue from each time on.
	warnAt btree.Map[int64, int]
}

func (c *census) countWarning(claim *stored.Claim, change int) {
	if claim.WarnAt != 0 {
		count(&c.warnAt, claim.WarnAt, change)
	}
}

func count(byTime *btree.Map[int64, int], at int64, change int) {
	if claims, _ := byTime.Get(at); claims+change == 0 {
		byTime.Delete(at)
	} else {
		byTime.Set(at, claims+change)
	}
}

func (c *census) follow(e locks.Event) {
	if !c.complete && e.Key >= c.next {
		return
	}
	if e.Ended {
		c.add(e.Claim, -1)
		return
	}
	c.add(e.Claim, 1)
	if e.Dequeued {
		c.waiting -= len(e.Queues)
	} else if e.Claim.State == stored.ClaimState_CLAIM_STATE_RELEASING {
		c.held -= len(e.Claim.Locks)
		c.countWarning(e.Claim, -1)
	}
}

func (c *census) add(claim *stored.Claim, sign int) {
	switch rows := sign * len(claim.Locks); claim.State {
	case stored.ClaimState_CLAIM_STATE_HELD:
		c.held += rows
		c.countWarning(claim, sign)
	case stored.ClaimState_CLAIM_STATE_WAITING:
		c.waiting += rows
	case stored.ClaimState_CLAIM_STATE_RELEASING:
		c.releasing += rows
		count(&c.releasingSince, claim.Since, sign)
	}
}

// Count takes the census further by at most so many claims, and reports whether it is complete.
// It starts over when the state is restored.
func (m *Machine) Count(claims int) (complete bool) {
	m.Exclusive(func(v View) {
		c := &m.census
		if c.complete {
			complete = true
			return
		}
		for key, claim := range v.Locks.Claims(c.next) {
			if claims--; claims < 0 {
				c.next = key
				return
			}
			c.add(claim, 1)
		}
		c.complete, complete = true, true
	})
	return complete
}

// Totals describes the state in numbers.
type Totals struct {
	// Counted is false until Count is complete, and the next five fields then mean nothing.
	Counted bool
	// A claim on several locks counts once for each, as in a list.
	Held, Waiting, Releasing int
	// OldestReleasing is the earliest time at which a hold that is still releasing became so.
	OldestReleasing time.Time
	// FirstOverdue is the earliest time from which a hold is overdue by its owner's policy. It may be to come, or zero.
	FirstOverdue time.Time

	Frozen, Chores int
	Paused         bool
	// PendingRuns is a lower bound if more than maxSummedTenants have some.
	PendingRuns int
}

const maxSummedTenants = 1000

// Totals takes a time that does not depend on the number of locks or runs.
func (v View) Totals() Totals {
	c := &v.m.census
	t := Totals{
		Counted: c.complete, Held: c.held, Waiting: c.waiting, Releasing: c.releasing,
		Frozen: int(v.m.tx.Counters.Freezes), Chores: v.Chores(), Paused: v.Paused(),
		PendingRuns: v.Runs.CountPending(maxSummedTenants),
	}
	if since, _, found := c.releasingSince.Min(); found {
		t.OldestReleasing = time.UnixMicro(since)
	}
	if at, _, found := c.warnAt.Min(); found {
		t.FirstOverdue = time.UnixMicro(at)
	}
	return t
}
