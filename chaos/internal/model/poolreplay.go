package model

import (
	"maps"
	"slices"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
)

// poolClaim is a wait, a hold or a reservation in the replay of a pool.
type poolClaim struct {
	op      *history.Op
	arrival uint64
	token   uint64
	members history.Members
	granted uint64 // the revision
	waited  bool
}

func (p *poolClaim) aheadOf(other *poolClaim) bool {
	if p.op.Priority != other.op.Priority {
		return p.op.Priority > other.op.Priority
	}
	return p.arrival < other.arrival
}

func (p *poolClaim) told() bool { return p.op.Outcome == history.OK && p.op.Token == p.token }

// poolReplay follows the journal of one pool and its members.
type poolReplay struct {
	*checker
	edits             []*history.Op
	waiters           map[uint64]*poolClaim // by arrival
	holders, reserved [history.PoolSize]*poolClaim
	frozen            bool
	lastToken         uint64
	// assigned is the wait that the pool has just ended in order to grant it.
	assigned *poolClaim
	found    map[history.ID]bool
}

func (c *checker) replayPools(events []history.Event) {
	changes := map[int][]history.Event{}
	for _, e := range events {
		if e.Pool != 0 {
			changes[e.Pool] = foldMembers(changes[e.Pool], e)
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(c.pools)) {
		r := &poolReplay{
			checker: c, edits: editsOf(c.pools[pool]), waiters: map[uint64]*poolClaim{}, found: map[history.ID]bool{},
		}
		for _, e := range changes[pool] {
			r.step(e)
		}
		for _, op := range c.pools[pool] {
			if op.Kind == history.TakeMembers && op.Outcome == history.OK && !r.found[op.ID] {
				c.fail(Journal, "%v is not in the journal with the members %v", op, op.Got)
			}
		}
	}
}

// foldMembers joins the events that tell of one change on several members, under one token.
func foldMembers(changes []history.Event, e history.Event) []history.Event {
	if n := len(changes) - 1; n >= 0 && e.Members != 0 && changes[n].Members != 0 && changes[n].Members&e.Members == 0 {
		if last := &changes[n]; last.Arrival == e.Arrival && last.Change == e.Change && last.Token == e.Token {
			last.Members |= e.Members
			return changes
		}
	}
	return append(changes, e)
}

// inForce returns the definitions that the pool may have had at a revision, oldest first.
func (r *poolReplay) inForce(revision uint64) (definitions []history.Definition) {
	for i, edit := range r.edits {
		if edit.After >= revision {
			break
		}
		if i+1 == len(r.edits) || r.edits[i+1].Outcome != history.OK || revision <= r.edits[i+1].Revision {
			definitions = append(definitions, edit.Definition)
		}
	}
	return definitions
}

func (r *poolReplay) step(e history.Event) {
	op := r.Op(e.Claim)
	switch {
	case e.Change == history.Frozen:
		r.frozen = true
	case e.Change == history.Thawed:
		r.thaw(e)
	case op == nil || op.Kind != history.TakeMembers || op.Pool != e.Pool:
		r.fail(Journal, "no client asked for %v", e)
	case e.Change == history.Queued:
		r.waiters[e.Arrival] = &poolClaim{op: op, arrival: e.Arrival, waited: true}
	case e.Change == history.Granted:
		r.grant(e, op)
	case e.Token == 0:
		r.endWait(e, op)
	default:
		r.endHold(e)
	}
}

func (r *poolReplay) thaw(e history.Event) {
	r.frozen = false
	for member := range history.PatternMembers.All() {
		for _, d := range r.inForce(e.Revision) {
			for _, w := range r.waiters {
				if r.holders[member] == nil && usable(d, w.op).Has(member) {
					r.verdict.Pools.Thawed++
					return
				}
			}
		}
	}
}

func (r *poolReplay) grant(e history.Event, op *history.Op) {
	claim := &poolClaim{op: op, arrival: e.Arrival, token: e.Token, members: e.Members, granted: e.Revision}
	claim.waited = r.assigned != nil && r.assigned.arrival == e.Arrival
	delete(r.waiters, e.Arrival)
	r.examined[op.ID], r.found[op.ID] = true, r.found[op.ID] || claim.told() && op.Got == e.Members
	if e.Token <= r.lastToken {
		r.fail(Tokens, "%v follows a grant of token %d", e, r.lastToken)
	}
	r.lastToken = e.Token
	if r.frozen && e.Members&history.PatternMembers != 0 {
		r.fail(Patterns, "%v, though a freeze by pattern covers %v", e, history.PatternMembers)
	}
	r.checkChoice(e, claim)
	for member := range e.Members.All() {
		if holder := r.holders[member]; holder != nil {
			r.fail(Members, "%v, though %v has member %d", e, holder.op, member)
		}
		if kept := r.reserved[member]; kept != nil && !op.Guest {
			r.fail(Reservations, "%v, though %v has reserved member %d", e, kept.op, member)
		}
		r.seats(op)[member] = claim
	}
	switch counts := &r.verdict.Pools; {
	case op.Reserves:
		counts.Reservations++
	case op.Named != 0:
		counts.ByName++
	default:
		counts.Grants++
		if claim.waited && op.Quantity > 1 {
			counts.Several++
		}
	}
}

func (r *poolReplay) seats(op *history.Op) *[history.PoolSize]*poolClaim {
	if op.Reserves {
		return &r.reserved
	}
	return &r.holders
}

// checkChoice wants one definition by which the members are the right ones, and no waiter is passed.
func (r *poolReplay) checkChoice(e history.Event, claim *poolClaim) {
	op, definitions := claim.op, r.inForce(e.Revision)
	if want := max(op.Quantity, op.Named.Len()); e.Members.Len() != want {
		r.fail(Members, "%v has %d members under its token, for %v", e, e.Members.Len(), op)
		return
	}
	var passed *poolClaim
	for _, d := range definitions {
		if e.Members&^usable(d, op) != 0 {
			continue
		}
		if passed = r.passed(d, claim); passed == nil {
			return
		}
	}
	if passed != nil {
		r.fail(PoolOrder, "%v passes %v, which could use one of those members by any of %+v", e, passed.op, definitions)
	} else {
		r.fail(Members, "%v is not what %v asked for, by any of %+v", e, op, definitions)
	}
}

// passed returns a waiter that is ahead of a claim, and could use one of its members. A guest may pass on a member
// that is reserved.
func (r *poolReplay) passed(d history.Definition, claim *poolClaim) *poolClaim {
	for _, arrival := range slices.Sorted(maps.Keys(r.waiters)) {
		w := r.waiters[arrival]
		for member := range (usable(d, w.op) & claim.members).All() {
			if w.aheadOf(claim) && r.reserved[member] == nil {
				return w
			}
		}
	}
	return nil
}

func (r *poolReplay) endWait(e history.Event, op *history.Op) {
	tooFew := func(d history.Definition) bool { return usable(d, op) == 0 }
	switch e.Ending {
	case history.Assigned:
		r.assigned = r.waiters[e.Arrival]
	case history.Withdrawn, history.Lapsed:
	default:
		if e.Ending != history.TooFew || !slices.ContainsFunc(r.inForce(e.Revision), tooFew) {
			r.fail(Members, "nothing explains %v, the end of %v", e, op)
		}
	}
	delete(r.waiters, e.Arrival)
}

// endHold takes the end of a hold or of a reservation, or a hold's change to releasing.
func (r *poolReplay) endHold(e history.Event) {
	seats := r.seats(r.Op(e.Claim))
	var claim *poolClaim
	for member := range e.Members.All() {
		if claim = seats[member]; claim == nil || claim.token != e.Token || claim.members != e.Members {
			r.fail(Members, "%v does not match its grant", e)
			return
		}
	}
	if claim == nil {
		r.fail(Members, "%v names no member", e)
		return
	}
	if !claim.op.Reserves && e.Seen < claim.mayEnd(e) {
		r.fail(Members, "%v had happened by %v, before its holder let go or its lease ran out; the hold is %v", e, e.Seen, claim.op)
	}
	if e.Change == history.Releasing {
		return
	}
	for member := range e.Members.All() {
		if seats[member] = nil; claim.op.Reserves && r.holders[member] != nil {
			r.verdict.Pools.Outlasted++
		}
	}
	if r.lostMember(claim, e.Revision) {
		r.verdict.Pools.Removed++
	}
}

// mayEnd returns the first time at which a hold could rightly end as an event says, or Never. No edit is a cause,
// and nor is the end of a reservation.
func (p *poolClaim) mayEnd(e history.Event) history.Time {
	lapse, release := p.op.Call, p.op.Call
	if p.told() {
		lapse, release = p.op.Leased, p.op.LetGo
	}
	switch {
	case e.Change == history.Releasing, e.Ending == history.Lapsed && (p.op.FreeOnExpiry || !p.told()):
		return lapse
	case e.Ending == history.Released, e.Ending == history.Withdrawn:
		return release
	}
	return history.Never
}

// lostMember reports whether an edit surely took a member out of the pool while a hold from the pool had it.
func (r *poolReplay) lostMember(claim *poolClaim, ended uint64) bool {
	return claim.op.Named == 0 && slices.ContainsFunc(r.edits, func(edit *history.Op) bool {
		during := edit.Outcome == history.OK && edit.Revision >= claim.granted && edit.Revision < ended
		return during && claim.members&^edit.Definition.Members != 0
	})
}
