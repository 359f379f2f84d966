package model

import (
	"slices"
	"testing"
	"time"

	h "github.com/varroa-fleet/recorder/chaos/internal/history"
)

// Two locks that are always exported, and their sets.
const (
	a, b    h.Lock = 0, 1
	onlyA   h.Set  = 1 << a
	onlyB   h.Set  = 1 << b
	aAndB          = onlyA | onlyB
	longAgo        = 0
)

// story writes a history of one group, in which each step comes after the one before.
type story struct {
	h.History
	now      h.Time
	token    uint64
	events   []h.Event
	patience time.Duration
	// amend changes the finished history.
	amend func()
}

func (s *story) tick() h.Time { s.now++; return s.now }

// begin starts a call, which stays unanswered unless end follows.
func (s *story) begin(op h.Op) *h.Op {
	op.ID, op.Call = h.ID(len(s.Ops)+1), s.tick()
	if op.Return = op.Call; op.Kind != h.Slide && op.Kind != h.Probe {
		op.Group = 1
	}
	if op.Kind == h.Acquire && op.Run == 0 {
		op.Run = int(op.ID)
	}
	s.Ops = append(s.Ops, &op)
	return &op
}

func (s *story) end(op *h.Op, outcome h.Outcome) *h.Op {
	op.Return, op.Outcome = s.tick(), outcome
	return op
}

func (s *story) call(op h.Op, outcome h.Outcome) *h.Op { return s.end(s.begin(op), outcome) }

func (s *story) emit(e h.Event, locks h.Set) {
	for l := range locks.All() {
		e.Revision, e.Group, e.Lock, e.Seen = uint64(len(s.events)+1), 1, l, s.tick()
		s.events = append(s.events, e)
	}
}

func (s *story) journal(change h.Change, op *h.Op, ending h.Ending) {
	s.emit(h.Event{Change: change, Claim: op.ID, Token: op.Token, Ending: ending}, op.Locks)
}

func (s *story) ask(locks h.Set, request h.Request) *h.Op {
	op := s.begin(h.Op{Kind: h.Acquire, Locks: locks, Request: request})
	if len(request.Within) > 0 {
		op.Run = s.Op(request.Within[0]).Run
	}
	return op
}

func (s *story) wait(locks h.Set, request h.Request) *h.Op {
	op := s.ask(locks, request)
	s.journal(h.Queued, op, "")
	return op
}

func (s *story) grant(op *h.Op) *h.Op {
	s.token++
	op.Token, op.Taken, op.Leased = s.token, op.Locks, time.Hour
	s.journal(h.Granted, op, "")
	op.Believed = s.end(op, h.OK).Return
	return op
}

func (s *story) take(locks h.Set, request h.Request) *h.Op { return s.grant(s.ask(locks, request)) }

func (s *story) lockA() *h.Op { return s.take(onlyA, h.Request{}) }

func (s *story) release(hold *h.Op) {
	op := s.begin(h.Op{Kind: h.Release, Claim: hold.ID, Changed: true})
	s.journal(h.Ended, hold, h.Released)
	s.end(op, h.OK)
}

func (s *story) endRun(hold *h.Op) {
	op := s.begin(h.Op{Kind: h.EndRun, Run: hold.Run})
	s.journal(h.Ended, hold, h.RunOver)
	s.end(op, h.OK)
}

func (s *story) freeze(timed bool) {
	op := s.begin(h.Op{Kind: h.Freeze, Lock: a, Timed: timed})
	s.emit(h.Event{Change: h.Frozen}, onlyA)
	s.end(op, h.OK)
}

func inside(outer *h.Op) h.Request { return h.Request{Within: []h.ID{outer.ID}} }

// when returns right for the history that must pass, and wrong for the one that must fail.
func when[T any](bad bool, right, wrong T) T {
	if bad {
		return wrong
	}
	return right
}

func (s *story) check() Verdict {
	s.Watches = []h.Watch{{Events: s.events}, {Events: slices.Clone(s.events)}}
	s.Revision = uint64(len(s.events))
	if s.amend != nil {
		s.amend()
	}
	return Check(&s.History, s.patience)
}

// pairs maps a name to two histories, which differ in one point.
type pairs map[string]func(s *story, bad bool)

// run wants no violation in the good history, and one of the given check in the bad one.
func (p pairs) run(t *testing.T, check string) {
	for name, tell := range p {
		t.Run(name, func(t *testing.T) {
			good, bad := &story{}, &story{}
			tell(good, false)
			tell(bad, true)
			if got := good.check().Violations; len(got) > 0 {
				t.Errorf("the good history failed: %v", got)
			}
			if got := bad.check().Violations; !slices.ContainsFunc(got, func(v Violation) bool { return v.Check == check }) {
				t.Errorf("the bad history passed the %s check: %v", check, got)
			}
		})
	}
}
