package model

import (
	"maps"
	"slices"
	"sort"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
)

// checkTerms judges each election by what its leaders knew: one at work at a time, and a successor for each that died.
func (c *checker) checkTerms() {
	for _, election := range slices.Sorted(maps.Keys(c.elections)) {
		terms := slices.DeleteFunc(slices.Clone(c.elections[election]), func(op *history.Op) bool { return op.Kind != history.Term })
		c.verdict.Values.Terms += len(terms)
		var believers []*history.Op
		for _, term := range terms {
			// Work that begins late may see at once that it has lost.
			if c.examined[term.ID] = true; term.Believed >= term.Call {
				believers = append(slices.DeleteFunc(believers, func(b *history.Op) bool { return b.Believed < term.Call }), term)
				c.checkBelievers(believers, term.Call)
			}
		}
		slices.SortStableFunc(terms, byToken)
		var next *history.Op
		for _, term := range slices.Backward(terms) {
			c.checkSuccessor(term, next)
			next = term
		}
	}
}

// checkSuccessor takes the term with the next higher token, or nil.
func (c *checker) checkSuccessor(term, next *history.Op) {
	if next == nil {
		if term.Died {
			c.fail(Succession, "no one led after %v, whose leader died", term)
		}
		return
	}
	c.successors[term.ID] = next
	switch {
	case next.Token == term.Token, next.Return < term.Call && term.Believed >= term.Call:
		c.fail(Tokens, "%v came after %v, and has no higher token", term, next)
	case term.Died && next.Call < term.Leased:
		c.fail(Lease, "%v began while the lease of the silent %v ran until %v", next, term, term.Leased)
	case term.Died:
		c.verdict.Values.Replaced++
	}
}

// reign is a time in which an election had one leader with one value, or no leader.
type reign struct {
	history.Value
	// It began between these times.
	earliest, latest history.Time
}

// checkElections holds every read and every observer against the journal.
func (c *checker) checkElections(events []history.Event) {
	for _, election := range slices.Sorted(maps.Keys(c.elections)) {
		reigns, ok := c.reigns(election, events)
		if !ok {
			continue
		}
		for _, op := range c.elections[election] {
			if op.Kind == history.Observe && op.Error != "" {
				c.fail(Observers, "%v ended with an error: %s", op, op.Error)
			} else if op.Outcome == history.OK && len(op.Seen) > 0 {
				c.checkSeen(op, reigns)
				c.checkRevision(op, events)
			}
		}
	}
}

// checkRevision wants a read to reflect every event that had arrived before it. That shows a stale read even while
// nothing happens in the election.
func (c *checker) checkRevision(op *history.Op, events []history.Event) {
	next := sort.Search(len(events), func(i int) bool { return events[i].Revision > op.Revision })
	if op.Kind == history.ReadLeader && next < len(events) && events[next].Seen < op.Call {
		c.fail(Leader, "%v was read at revision %d, though a watcher already had revision %d", op, op.Revision, events[next].Revision)
	}
}

// electionWrites returns the writes that may have been made under each token, in order. Lead makes the first, for
// which the term stands. A write that is made in a term's name once another has begun is left out: none may succeed.
func (c *checker) electionWrites(election int) map[uint64][]*history.Op {
	writes := map[uint64][]*history.Op{}
	for _, op := range c.elections[election] {
		if op.Kind == history.Term {
			writes[op.Token] = []*history.Op{op}
		} else if term := c.Op(op.Claim); mayWrite(op) && op.Actor == term.Actor && op.Call <= term.Return {
			writes[term.Token] = append(writes[term.Token], op)
		}
	}
	return writes
}

// reigns replays an election from a reading of the whole journal. That has no texts, so they come from the writers'
// calls, and owe nothing to the code that serves observers. It reports false if calls and events do not match.
func (c *checker) reigns(election int, events []history.Event) (reigns []reign, ok bool) {
	writes, made := c.electionWrites(election), map[uint64]int{}
	reigns = []reign{{}}
	var held uint64
	for _, e := range events {
		if e.Election != election {
			continue
		}
		last := reigns[len(reigns)-1]
		next := reign{last.Value, last.earliest, e.Seen}
		switch {
		case e.Change == history.Granted:
			held = e.Token
		case e.Change == history.ValueSet && e.Token != held:
			c.fail(StaleWrite, "in election %d, %v is not the holder's", election, e)
			return nil, false
		case e.Change == history.ValueSet:
			if !c.explainWrite(&next, e, writes[e.Token], made[e.Token]) {
				c.fail(Writes, "in election %d, no call explains %v", election, e)
				return nil, false
			}
			made[e.Token]++
		case e.Token == held: // releasing, or ended
			held, next.Value = 0, history.Value{}
		}
		if next.Value != last.Value {
			reigns = append(reigns, next)
		}
	}
	for _, token := range slices.Sorted(maps.Keys(writes)) {
		if left := writes[token][min(made[token], len(writes[token])):]; len(left) > 0 && left[0].Outcome == history.OK {
			c.fail(Writes, "the journal lacks the write of %v", left[0])
			return nil, false
		}
	}
	for i := len(reigns) - 2; i >= 0; i-- {
		reigns[i].latest = min(reigns[i].latest, reigns[i+1].latest)
	}
	return reigns, true
}

// explainWrite fills in the reign that a token's write number n begins, and reports whether there was such a write.
func (c *checker) explainWrite(r *reign, e history.Event, writes []*history.Op, n int) bool {
	if n == 0 {
		campaign := c.Op(e.Claim)
		if campaign == nil || campaign.Kind != history.Campaign {
			return false
		}
		r.Value, r.earliest = history.Value{Write: campaign.ID, Token: e.Token}, max(r.earliest, campaign.Call)
		if len(writes) > 0 { // or else the lock was lost before the work began
			r.latest = min(r.latest, writes[0].Call)
		}
		return true
	}
	if n >= len(writes) {
		return false
	}
	op := writes[n]
	r.Value, r.earliest = history.Value{Write: written(op, e.Token).Write, Token: e.Token}, max(r.earliest, op.Call)
	if op.Outcome == history.OK {
		r.latest = min(r.latest, op.Return)
	}
	return true
}

// checkSeen wants a first answer that was true at some time during its call, and then each reign in turn.
func (c *checker) checkSeen(op *history.Op, reigns []reign) {
	c.examined[op.ID] = true
	from := sort.Search(len(reigns)-1, func(i int) bool { return reigns[i+1].latest >= op.Call })
	best, agreed := 0, 0
	for i := from; i < len(reigns) && reigns[i].earliest <= op.Return; i++ {
		n := 0
		for n < len(op.Seen) && i+n < len(reigns) && op.Seen[n] == reigns[i+n].Value {
			n++
		}
		if n > agreed {
			best, agreed = i, n
		}
	}
	next := best + agreed
	switch {
	case agreed == 0:
		c.fail(Leader, "%v got %+v, which was not so at any time during the call", op, op.Seen[0])
	case agreed < len(op.Seen) && next == len(reigns):
		c.fail(Observers, "%v got %+v after the journal's last change", op, op.Seen[agreed])
	case agreed < len(op.Seen):
		c.fail(Observers, "%v got %+v in place of %+v", op, op.Seen[agreed], reigns[next].Value)
	case op.Whole && c.Drained && next < len(reigns):
		c.fail(Observers, "%v never got %+v", op, reigns[next].Value)
	case op.Kind == history.Observe:
		c.verdict.Values.Observed += agreed - 1
	default:
		c.verdict.Values.Reads++
	}
}
