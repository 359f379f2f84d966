package model

import (
	"maps"
	"slices"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
)

// transition is one change of a claim on all its locks, or one change of a freeze.
type transition struct {
	history.Event
	locks history.Set
	op    *history.Op // the acquire; nil for a freeze
	// It happened between these times.
	earliest, latest history.Time
}

// told reports whether the transition concerns a hold whose token reached its client.
func (t *transition) told() bool { return t.op != nil && t.op.Holds() && t.op.Token == t.Token }

// continuesIn reports whether an event of the same claim tells of the same change. A value is set on one lock.
func (t *transition) continuesIn(e history.Event) bool {
	return e.Change == t.Change && e.Change != history.ValueSet && e.Token == t.Token && !t.locks.Has(e.Lock)
}

func (c *checker) checkJournal() {
	if len(c.Watches) == 0 || !c.checkWatches() {
		return
	}
	c.checkPasts()
	transitions := c.fold(c.Watches[0].Events)
	c.checkGrants(transitions)
	c.checkTimes(transitions)
	c.checkClosed(transitions)
	c.checkWrites(transitions)
	c.checkElections(c.Watches[0].Events)
	c.checkOffers(c.Watches[0].Events)
	c.replayPools(c.Watches[0].Events)
	groups := map[int][]*transition{}
	for _, t := range transitions {
		groups[t.Group] = append(groups[t.Group], t)
	}
	for _, group := range slices.Sorted(maps.Keys(c.groups)) {
		c.replay(groups[group], c.groups[group])
	}
}

// checkWatches wants every reading to be the same journal, whole. It reports whether the first
// one is fit to be replayed.
func (c *checker) checkWatches() bool {
	first, whole := c.Watches[0], true
	for n, watch := range c.Watches {
		next := watch.After + 1
		for _, e := range watch.Events {
			if e.Revision != next {
				c.fail(Journal, "reader %d got %v in place of revision %d", n+1, e, next)
				whole = whole && n > 0
				break
			}
			if i := next - first.After - 1; whole && i < uint64(len(first.Events)) && !e.Same(first.Events[i]) {
				c.fail(Journal, "reader %d got %v, but reader 1 got %v", n+1, e, first.Events[i])
				break
			}
			next++
		}
		if got := watch.After + uint64(len(watch.Events)); got < c.Revision {
			c.fail(Journal, "reader %d got only to revision %d of %d", n+1, got, c.Revision)
			whole = whole && n > 0
		}
	}
	return whole
}

// checkPasts compares the recorder's history of some locks with the journal.
func (c *checker) checkPasts() {
	ended := map[int][]history.Event{}
	for _, e := range slices.Backward(c.Watches[0].Events) {
		if e.Change == history.Ended && e.Token != 0 {
			ended[e.Group] = append(ended[e.Group], e)
		}
	}
	for _, past := range c.Pasts {
		want := slices.DeleteFunc(slices.Clone(ended[past.Group]), func(e history.Event) bool { return e.Lock != past.Lock })
		if !slices.EqualFunc(past.Events, want, history.Event.Same) {
			c.fail(Journal, "the history of lock %d of group %d (%d holds) differs from the journal (%d holds)",
				past.Lock, past.Group, len(past.Events), len(want))
		}
	}
}

// fold joins the events that tell of one change on several locks.
func (c *checker) fold(events []history.Event) (transitions []*transition) {
	var last *transition
	for _, e := range events {
		op := c.Op(e.Claim)
		switch ofFreeze := e.Change == history.Frozen || e.Change == history.Thawed; {
		case e.Group == 0:
		case !ofFreeze && (op == nil || op.Kind != history.Acquire || op.Group != e.Group):
			c.fail(Journal, "no client asked for %v", e)
		case !ofFreeze && last != nil && last.op == op && last.continuesIn(e):
			last.locks |= history.SetOf(e.Lock)
		default:
			last = &transition{Event: e, locks: history.SetOf(e.Lock), op: op}
			transitions = append(transitions, last)
		}
	}
	return transitions
}

// checkGrants wants tokens to rise along the journal, and every grant that a client heard of in it.
func (c *checker) checkGrants(transitions []*transition) {
	var token uint64
	found := map[history.ID]bool{}
	for _, t := range transitions {
		if t.Change != history.Granted {
			continue
		}
		if t.Token <= token {
			c.fail(Tokens, "%v follows a grant of token %d", t.Event, token)
		}
		token, found[t.Claim] = t.Token, found[t.Claim] || t.told()
	}
	for _, hold := range holds(c.Ops) {
		if !found[hold.ID] {
			c.fail(Journal, "%v is not in the journal", hold)
		}
	}
}

// checkTimes wants a moment for each transition, after its cause and before anyone knew of it, in
// the journal's order. It narrows the times of each by those of the others.
func (c *checker) checkTimes(transitions []*transition) {
	var bound *transition // the one with the latest cause so far
	for _, t := range transitions {
		t.earliest, t.latest = c.cause(t), t.Seen
		if t.told() && t.Change == history.Granted {
			t.latest = min(t.latest, t.op.Return)
		} else if t.told() {
			t.latest = min(t.latest, c.knownOver(t.op))
		}
		if t.earliest > t.latest {
			check := RealTime
			if t.Ending == history.Lapsed || t.Change == history.Releasing {
				check = Lease
			}
			c.fail(check, "%v had happened by %v, before anything could cause it; the claim is %v", t.Event, t.latest, t.op)
			t.earliest = 0
		}
		if bound == nil || t.earliest > bound.earliest {
			bound = t
		} else if bound.earliest > t.latest {
			c.fail(RealTime, "%v had happened by %v, but follows %v, which cannot have before %v", t.Event, t.latest, bound.Event, bound.earliest)
		}
		t.earliest = bound.earliest
	}
	for i := len(transitions) - 2; i >= 0; i-- {
		transitions[i].latest = min(transitions[i].latest, transitions[i+1].latest)
	}
}

// cause returns the first time at which a transition could rightly happen, or Never.
func (c *checker) cause(t *transition) history.Time {
	if t.op == nil {
		return firstCall(c.groups[t.Group], history.Freeze)
	}
	onRun := func(kinds ...history.Kind) history.Time { return firstCall(c.byRun[t.op.Run], kinds...) }
	lapse, release := t.op.Call, t.op.Call
	if t.told() {
		lapse, release = t.op.Leased, firstCall(c.byClaim[t.op.ID], history.Release, history.ReleaseHold)
	}
	switch {
	case t.Change == history.Releasing:
		return min(lapse, onRun(history.Interrupt))
	case t.Change != history.Ended:
		return t.op.Call
	case t.Ending == history.Lapsed:
		return lapse
	case t.Ending == history.Released, t.Ending == history.Withdrawn:
		return release
	case t.Ending == history.InstanceGone, t.Ending == history.Displaced && t.Token == 0 && c.Chores:
		return onRun(history.ConfirmGone, history.KeepHeld)
	case t.Ending == history.RunOver && t.Token != 0:
		return onRun(history.EndRun)
	case t.Ending == history.RunOver:
		return onRun(history.EndRun, history.Interrupt)
	case t.Ending == history.Forced && t.Token != 0:
		return onRun(history.Force)
	case t.Ending == history.Dropped && t.Token == 0:
		return onRun(history.DropWaiter)
	case t.Ending == history.Revoked && t.Token == 0:
		return firstCall(c.groups[t.Group], history.Revoke)
	}
	return history.Never
}
