package model

import (
	"testing"
	"time"

	h "github.com/varroa-fleet/recorder/chaos/internal/history"
)

// Members 0 and 2 are among those that the pattern matches.
const m0, m1, m2 h.Members = 1 << 0, 1 << 1, 1 << 2

var threeRigs = h.Definition{Members: m0 | m1 | m2, Red: m0 | m1, GPU: m1}

// either returns what the good history has, or the bad one.
func either[T any](bad bool, inGood, inBad T) T {
	if bad {
		return inBad
	}
	return inGood
}

func (s *story) onPool(kind h.Kind, call h.PoolCall) *h.Op {
	call.Pool = 1
	op := s.begin(h.Op{Kind: kind, PoolCall: call})
	op.Group = 0
	return op
}

func (s *story) beginEdit(d h.Definition) *h.Op {
	return s.onPool(h.EditPool, h.PoolCall{Definition: d, After: uint64(len(s.events))})
}

func (s *story) endEdit(op *h.Op) { s.end(op, h.OK).Revision = uint64(len(s.events)) }

func (s *story) edit(d h.Definition) { s.endEdit(s.beginEdit(d)) }

// poolEvent adds an event for each member, or with none one of the pool's own row.
func (s *story) poolEvent(e h.Event, members h.Members) {
	add := func(one h.Members) {
		e.Revision, e.Seen = uint64(len(s.events)+1), s.tick()
		e.PoolEvent = h.PoolEvent{Pool: 1, Members: one, Arrival: uint64(e.Claim)}
		s.events = append(s.events, e)
	}
	for member := range members.All() {
		add(1 << member)
	}
	if members == 0 {
		add(0)
	}
}

func (s *story) askPool(call h.PoolCall) *h.Op { return s.onPool(h.TakeMembers, call) }

func (s *story) waitInPool(call h.PoolCall) *h.Op {
	op := s.askPool(call)
	s.poolEvent(h.Event{Change: h.Queued, Claim: op.ID}, call.Named)
	return op
}

func (s *story) give(op *h.Op, members h.Members) *h.Op {
	s.token++
	s.poolEvent(h.Event{Change: h.Granted, Claim: op.ID, Token: s.token}, members)
	s.end(op, h.OK)
	op.Token, op.Got, op.Believed, op.Leased, op.LetGo = s.token, members, op.Return, op.Return+time.Second, h.Never
	return op
}

func (s *story) giveOne(member h.Members) *h.Op {
	return s.give(s.askPool(h.PoolCall{Quantity: 1}), member)
}

func (s *story) endHold(op *h.Op, how h.Ending) {
	s.poolEvent(h.Event{Change: h.Ended, Claim: op.ID, Token: op.Token, Ending: how}, op.Got)
}

func (s *story) giveBack(op *h.Op) {
	op.LetGo = s.tick()
	s.endHold(op, h.Released)
}

// inPool begins each history with a pool of three.
func inPool(all pairs) pairs {
	for name, tell := range all {
		all[name] = func(s *story, bad bool) {
			s.edit(threeRigs)
			tell(s, bad)
		}
	}
	return all
}

func TestMembers(t *testing.T) {
	inPool(pairs{
		"given twice": func(s *story, bad bool) {
			s.give(s.askPool(h.PoolCall{Named: m0}), m0)
			s.giveOne(either(bad, m1, m0))
		},
		"too few": func(s *story, bad bool) { s.give(s.askPool(h.PoolCall{Quantity: 2}), either(bad, m0|m1, m0)) },
		"under two tokens": func(s *story, bad bool) {
			if s.give(s.askPool(h.PoolCall{Quantity: 2}), m0|m1); bad {
				s.events[1].Token++
			}
		},
		"not selected": func(s *story, bad bool) {
			s.give(s.askPool(h.PoolCall{Quantity: 1, Selector: h.RedGPU}), either(bad, m1, m0))
		},
		"removed, and given out again": func(s *story, bad bool) {
			edit := s.beginEdit(h.Definition{Members: m1 | m2})
			if bad {
				s.endEdit(edit)
			}
			if s.giveOne(m0); !bad {
				s.endEdit(edit)
			}
		},
		"given before it was added": func(s *story, bad bool) {
			s.edit(h.Definition{Members: either(bad, m0|m1, m1)})
			s.giveOne(m0)
			s.edit(threeRigs)
		},
		"taken from its holder": func(s *story, bad bool) {
			hold := s.giveOne(m0)
			if s.edit(h.Definition{Members: m1}); bad {
				s.endHold(hold, h.Released)
			} else {
				s.giveBack(hold)
			}
		},
		"a guest freed with the reservation": func(s *story, bad bool) {
			kept := s.give(s.askPool(h.PoolCall{Named: m0, Reserves: true}), m0)
			guest := s.give(s.askPool(h.PoolCall{Named: m0, Guest: true}), m0)
			if s.endHold(kept, "EXPIRED"); bad {
				s.endHold(guest, "EXPIRED")
			}
		},
		"a possible wait dropped": func(s *story, bad bool) {
			wait := s.waitInPool(h.PoolCall{Quantity: 2})
			s.edit(h.Definition{Members: either(bad, m0, m0|m1)})
			s.poolEvent(h.Event{Change: h.Ended, Claim: wait.ID, Ending: h.TooFew}, 0)
		},
	}).run(t, Members)
}

func TestPoolOrder(t *testing.T) {
	inPool(pairs{
		"a large request passed": func(s *story, bad bool) {
			s.giveOne(m0)
			s.waitInPool(h.PoolCall{Quantity: 2, Selector: h.Red})
			s.giveOne(either(bad, m2, m1))
		},
		"passed by name, without a priority": func(s *story, bad bool) {
			s.waitInPool(h.PoolCall{Quantity: 3})
			s.give(s.askPool(h.PoolCall{Named: m1}), m1).Priority = either(bad, 1, 0)
		},
		"a waiter by name passed": func(s *story, bad bool) {
			s.giveOne(m0)
			s.waitInPool(h.PoolCall{Named: m0 | m1})
			s.giveOne(either(bad, m2, m1))
		},
	}).run(t, PoolOrder)
}

func TestReservations(t *testing.T) {
	inPool(pairs{"another person let in": func(s *story, bad bool) {
		s.give(s.askPool(h.PoolCall{Quantity: 1, Reserves: true}), m0)
		s.give(s.askPool(h.PoolCall{Quantity: 1, Guest: !bad}), m0)
	}}).run(t, Reservations)
}

func TestPatterns(t *testing.T) {
	inPool(pairs{"a match granted": func(s *story, bad bool) {
		s.poolEvent(h.Event{Change: h.Frozen}, 0)
		s.giveOne(either(bad, m1, m2))
	}}).run(t, Patterns)
}

func TestMaxHold(t *testing.T) {
	const capped = 1 << h.CappedMember
	inPool(pairs{
		"its own": func(s *story, bad bool) {
			hold := s.give(s.askPool(h.PoolCall{Quantity: 1, MaxHold: time.Second}), m0)
			hold.Believed = hold.Return + either(bad, time.Second, time.Second+1)
		},
		"a policy's, with true clocks": func(s *story, bad bool) {
			hold := s.give(s.askPool(h.PoolCall{Named: capped, ClockJumped: !bad}), capped)
			hold.Leased = hold.Return + h.PolicyMaxHold + 1
		},
	}).run(t, MaxHold)
}

func TestWhatAPoolsCallersWereTold(t *testing.T) {
	inPool(pairs{"two believe in one member": func(s *story, bad bool) {
		first := s.giveOne(m0)
		s.giveBack(first)
		if s.giveOne(m0); bad {
			first.Believed = s.tick()
		}
	}}).run(t, Exclusion)
	inPool(pairs{"other members than the journal has": func(s *story, bad bool) {
		s.giveOne(m0).Got = either(bad, m0, m1)
	}}).run(t, Journal)
	inPool(pairs{"a possible request refused": func(s *story, bad bool) {
		s.end(s.askPool(h.PoolCall{Quantity: 2, Selector: either(bad, h.GPU, h.Red)}), h.Invalid)
	}}).run(t, Answers)
}
