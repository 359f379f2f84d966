package model

import (
	"slices"
	"testing"
	"time"

	h "github.com/varroa-fleet/recorder/chaos/internal/history"
)

// set makes a write to lock a. The journal shows it if it lands.
func (s *story) set(hold *h.Op, outcome h.Outcome, lands bool) h.Value {
	op := s.begin(h.Op{Kind: h.SetValue, Claim: hold.ID, Lock: a})
	if lands {
		s.emit(h.Event{Change: h.ValueSet, Claim: hold.ID, Token: hold.Token}, onlyA)
	}
	return h.Value{Write: s.end(op, outcome).ID, Token: hold.Token}
}

// setIf makes a write that either goes through or is refused.
func (s *story) setIf(accepted bool, hold *h.Op) {
	s.set(hold, when(accepted, h.LockLost, h.OK), accepted)
}

func (s *story) reads(kind h.Kind, value h.Value) {
	s.call(h.Op{Kind: kind, Lock: a, Seen: []h.Value{value}}, h.OK)
}

func (s *story) lapse(hold *h.Op) {
	hold.Leased = s.tick()
	s.journal(h.Releasing, hold, "")
}

func TestValuesAreLinearizable(t *testing.T) {
	pairs{
		"a stale read": func(s *story, bad bool) {
			hold := s.lockA()
			first, second := s.set(hold, h.OK, true), s.set(hold, h.OK, true)
			s.reads(h.ReadValue, when(bad, second, first))
		},
		"a value outlasts its hold": func(s *story, bad bool) {
			hold := s.lockA()
			value := s.set(hold, h.OK, true)
			s.release(hold)
			s.reads(h.ReadValue, when(bad, value, h.Value{}))
		},
		"a leader does not": func(s *story, bad bool) {
			hold := s.lockA()
			value := s.set(hold, h.OK, true)
			s.reads(h.ReadLeader, value)
			s.release(hold)
			s.lockA()
			s.reads(h.ReadLeader, when(bad, h.Value{}, value))
		},
		"an unanswered write lands only while its hold lasts": func(s *story, bad bool) {
			hold := s.lockA()
			value := s.set(hold, h.Unknown, false)
			s.reads(h.ReadValue, h.Value{})
			s.release(hold)
			s.reads(h.ReadValue, when(bad, value, h.Value{}))
			s.reads(h.ReadValue, value)
		},
		"the holder's write is refused": func(s *story, bad bool) { s.setIf(!bad, s.lockA()) },
	}.run(t, Linearizable)
}

func TestStaleWrites(t *testing.T) {
	pairs{
		"after a release": func(s *story, bad bool) {
			hold := s.lockA()
			s.release(hold)
			s.set(hold, when(bad, h.LockLost, h.OK), false)
		},
		"after a lapse that only the journal shows": func(s *story, bad bool) {
			hold := s.lockA()
			s.lapse(hold)
			s.setIf(bad, hold)
		},
		"under a shared hold": func(s *story, bad bool) { s.setIf(bad, s.take(onlyA, h.Request{Mode: h.Shared})) },
		"by a former leader": func(s *story, bad bool) {
			former := s.elect()
			s.depose(former)
			s.elect()
			s.callIn(h.Op{Kind: h.SetValue, Claim: former.ID}, when(bad, h.LockLost, h.OK))
		},
	}.run(t, StaleWrite)
}

func TestWrites(t *testing.T) {
	pairs{
		"lost": func(s *story, bad bool) { s.set(s.lockA(), h.OK, !bad) },
		"made twice": func(s *story, bad bool) {
			hold := s.lockA()
			if s.set(hold, h.Unknown, true); bad {
				s.emit(h.Event{Change: h.ValueSet, Claim: hold.ID, Token: hold.Token}, onlyA)
			}
		},
		"a leader's is lost": func(s *story, bad bool) {
			term := s.elect()
			s.callIn(h.Op{Kind: h.SetValue, Claim: term.ID}, when(bad, h.Unknown, h.OK))
		},
		"a leader made none": func(s *story, bad bool) {
			if term := s.elect(); bad {
				s.announce(h.ValueSet, term)
			}
		},
	}.run(t, Writes)
}

// callIn makes a call in the election.
func (s *story) callIn(op h.Op, outcome h.Outcome) *h.Op {
	made := s.call(op, outcome)
	made.Group, made.Election = 0, 1
	return made
}

func (s *story) announce(change h.Change, term *h.Op) {
	s.events = append(s.events, h.Event{
		Revision: uint64(len(s.events) + 1), Change: change, Election: 1, Claim: term.Claim, Token: term.Token, Seen: s.tick(),
	})
}

// elect returns a new term, whose work goes on until it is deposed.
func (s *story) elect() *h.Op {
	s.token++
	plan := h.Op{Kind: h.Term, Claim: s.callIn(h.Op{Kind: h.Campaign}, h.OK).ID, Token: s.token}
	s.announce(h.Granted, &plan)
	s.announce(h.ValueSet, &plan)
	term := s.callIn(plan, h.OK)
	term.Believed, term.Return = term.Return, time.Hour
	return term
}

func (s *story) depose(term *h.Op) {
	term.Return = s.tick()
	s.announce(h.Ended, term)
}

func leading(term *h.Op) h.Value { return h.Value{Write: term.Claim, Token: term.Token} }

func TestElections(t *testing.T) {
	twoTerms := func(amend func(first, second *h.Op)) func(*story, bool) {
		return func(s *story, bad bool) {
			first := s.elect()
			first.Died = true
			s.depose(first)
			if second := s.elect(); bad {
				amend(first, second)
			}
		}
	}
	pairs{"two at work": twoTerms(func(first, second *h.Op) { first.Believed = second.Believed })}.run(t, Exclusion)
	pairs{"replaced too soon": twoTerms(func(first, _ *h.Op) { first.Leased = time.Hour })}.run(t, Lease)
	pairs{"never replaced": twoTerms(func(_, second *h.Op) { second.Died = true })}.run(t, Succession)
	pairs{"one token": twoTerms(func(first, second *h.Op) { second.Token = first.Token })}.run(t, Tokens)
	pairs{"a stale read": func(s *story, bad bool) {
		term := s.elect()
		s.depose(term)
		s.callIn(h.Op{Kind: h.ReadLeader, Revision: 3, Seen: []h.Value{when(bad, h.Value{}, leading(term))}}, h.OK)
	}, "a stale read that is right by chance": func(s *story, bad bool) {
		s.depose(s.elect())
		s.callIn(h.Op{Kind: h.ReadLeader, Revision: when[uint64](bad, 3, 1), Seen: []h.Value{{}}}, h.OK)
	}}.run(t, Leader)
}

func TestObservers(t *testing.T) {
	amended := func(amend func(*h.Op)) func(*story, bool) {
		return func(s *story, bad bool) {
			observer := s.callIn(h.Op{Kind: h.Observe, Whole: true}, h.OK)
			first := s.elect()
			write := s.callIn(h.Op{Kind: h.SetValue, Claim: first.ID}, h.Unknown)
			s.announce(h.ValueSet, first)
			s.announce(h.Releasing, first)
			s.depose(first)
			observer.Seen = []h.Value{{}, leading(first), {Write: write.ID, Token: first.Token}, {}, leading(s.elect())}
			if s.Drained = true; bad {
				amend(observer)
			}
		}
	}
	pairs{
		"a gap":     amended(func(o *h.Op) { o.Seen = slices.Delete(o.Seen, 2, 3) }),
		"a repeat":  amended(func(o *h.Op) { o.Seen = slices.Insert(o.Seen, 3, h.Value{}) }),
		"a swap":    amended(func(o *h.Op) { o.Seen[1], o.Seen[2] = o.Seen[2], o.Seen[1] }),
		"too few":   amended(func(o *h.Op) { o.Seen = o.Seen[:4] }),
		"too many":  amended(func(o *h.Op) { o.Seen = append(o.Seen, h.Value{}) }),
		"an ending": amended(func(o *h.Op) { o.Error = "TOO_SLOW" }),
	}.run(t, Observers)
}

func TestOffers(t *testing.T) {
	ignored := func(s *story, steady bool, event h.Event) {
		s.call(h.Op{Kind: h.IgnoreOffer, Token: 7, Steady: steady}, h.OK)
		event.Revision, event.Token = 2, 7
		s.events = []h.Event{{Revision: 1, Change: h.Granted, Token: 7}, event}
	}
	blocked, freed := h.Event{Change: h.Releasing}, h.Event{Change: h.Ended, Ending: h.Lapsed}
	pairs{
		"an ignored offer blocks its lock": func(s *story, bad bool) { ignored(s, true, when(bad, freed, blocked)) },
		"as it may after an election":      func(s *story, bad bool) { ignored(s, bad, blocked) },
	}.run(t, Offers)
}
