package model

import (
	"testing"
	"time"

	h "github.com/varroa-fleet/recorder/chaos/internal/history"
)

func TestLinearizable(t *testing.T) {
	pairs{
		"two holders": func(s *story, bad bool) {
			s.lockA()
			s.take(when(bad, onlyB, aAndB), h.Request{})
		},
		"a stale renew": func(s *story, bad bool) {
			hold := s.lockA()
			s.release(hold)
			s.call(h.Op{Kind: h.Renew, Claim: hold.ID}, when(bad, h.LockLost, h.OK))
		},
		"a lease cut short": func(s *story, bad bool) {
			hold := s.lockA()
			hold.Leased = when(bad, longAgo, time.Hour)
			s.journal(h.Releasing, hold, "")
			s.call(h.Op{Kind: h.Validate, Claim: hold.ID}, h.LockLost)
		},
		"a lapse that frees": func(s *story, bad bool) {
			hold := s.take(onlyA, h.Request{FreeOnExpiry: !bad})
			hold.Leased = longAgo
			s.journal(h.Ended, hold, h.Lapsed)
			s.lockA()
		},
		"an unanswered write applies late, and once": func(s *story, bad bool) {
			s.begin(h.Op{Kind: h.Export})
			s.call(h.Op{Kind: h.CheckGrant}, h.CrossTenant)
			s.call(h.Op{Kind: h.CheckGrant}, h.OK)
			s.call(h.Op{Kind: h.CheckGrant}, when(bad, h.OK, h.CrossTenant))
		},
		"an unanswered release need not apply, but cannot be undone": func(s *story, bad bool) {
			hold := s.lockA()
			s.begin(h.Op{Kind: h.Release, Claim: hold.ID})
			s.call(h.Op{Kind: h.Validate, Claim: hold.ID}, when(bad, h.OK, h.LockLost))
			s.call(h.Op{Kind: h.Validate, Claim: hold.ID}, h.OK)
			s.release(hold)
		},
		"a retried release forgets its first outcome": func(s *story, bad bool) {
			hold := s.lockA()
			op := s.begin(h.Op{Kind: h.ReleaseHold, Claim: hold.ID, Changed: !bad})
			s.journal(h.Ended, hold, h.Released)
			s.end(op, h.OK)
		},
		"forcing a held lock": func(s *story, bad bool) {
			hold := s.lockA()
			if !bad {
				s.call(h.Op{Kind: h.Interrupt, Run: hold.Run}, h.OK)
				s.journal(h.Releasing, hold, "")
			}
			op := s.begin(h.Op{Kind: h.Force, Run: hold.Run, Token: hold.Token})
			s.journal(h.Ended, hold, h.Forced)
			s.end(op, h.OK)
		},
		"a grant to an ended run": func(s *story, bad bool) {
			s.call(h.Op{Kind: h.EndRun, Run: when(bad, 9, 2)}, h.OK)
			s.lockA()
		},
		"a freeze that ends by itself": func(s *story, bad bool) {
			s.freeze(!bad)
			s.emit(h.Event{Change: h.Thawed}, onlyA)
			s.lockA()
		},
		"a grant with no export": func(s *story, bad bool) {
			s.call(h.Op{Kind: when(bad, h.Export, h.Revoke)}, h.OK)
			s.take(h.SetOf(h.Gated), h.Request{})
		},
	}.run(t, Linearizable)
}

func TestUndecided(t *testing.T) {
	pairs{
		"the checker runs out of time": func(s *story, bad bool) {
			// The one good order has the revocation last, which the search tries last.
			var calls []*h.Op
			for i := range when(bad, 3, 40) {
				calls = append(calls, s.begin(h.Op{Kind: when(i == 0, h.Export, h.Revoke)}))
			}
			for _, op := range calls {
				s.end(op, h.OK)
			}
			s.call(h.Op{Kind: h.CheckGrant}, h.CrossTenant)
			s.patience = when(bad, time.Minute, time.Millisecond)
		},
	}.run(t, Undecided)
}

func TestExclusion(t *testing.T) {
	pairs{
		"a belief outlasts the lease": func(s *story, bad bool) {
			old := s.take(onlyA, h.Request{FreeOnExpiry: true})
			old.Leased = longAgo
			s.journal(h.Ended, old, h.Lapsed)
			s.lockA()
			old.Believed = when(bad, old.Believed, s.tick())
		},
		"past the limit": func(s *story, bad bool) {
			for range when(bad, 2, 3) {
				s.take(onlyA, h.Request{Mode: 2}).Believed = time.Minute
			}
		},
		"mixed modes": func(s *story, bad bool) {
			s.take(onlyA, h.Request{Mode: h.Shared}).Believed = time.Minute
			s.take(onlyA, h.Request{Mode: when(bad, h.Shared, 2)})
		},
	}.run(t, Exclusion)
}

func TestFencing(t *testing.T) {
	pairs{
		"the successor of an evicted believer": func(s *story, bad bool) {
			s.token = 10
			old := s.lockA()
			old.Believed = time.Minute
			s.endRun(old)
			s.token = when[uint64](bad, 20, 5)
			s.lockA()
		},
	}.run(t, Fencing)
}

func TestTokens(t *testing.T) {
	second := func(token uint64) func(*story, bool) {
		return func(s *story, bad bool) {
			s.token = 10
			s.lockA()
			s.token = when(bad, s.token, token-1)
			s.take(onlyB, h.Request{})
			s.amend = func() { s.Watches = nil }
		}
	}
	pairs{
		"reused":    second(11),
		"gone back": second(5),
		"gone back in the journal only": func(s *story, bad bool) {
			first, next := s.ask(onlyA, h.Request{}), s.ask(onlyB, h.Request{})
			s.token = 10
			s.grant(first)
			s.token = when[uint64](bad, 20, 5)
			s.grant(next)
		},
	}.run(t, Tokens)
}

func TestRevocation(t *testing.T) {
	slide := func(n int) h.Op { return h.Op{Kind: h.Slide, Number: n} }
	pairs{
		"yes after the acknowledgement": func(s *story, bad bool) {
			s.call(slide(1), h.OK)
			revocation := s.begin(slide(2))
			if bad {
				s.end(revocation, h.OK)
			}
			probe := s.begin(h.Op{Kind: h.Probe, Number: 1})
			if !bad {
				s.end(revocation, h.OK)
			}
			s.end(probe, h.OK)
		},
		"an unanswered export comes late": func(s *story, bad bool) {
			s.call(slide(1), when(bad, h.Unknown, h.OK))
			s.call(slide(2), h.OK)
			s.call(h.Op{Kind: h.Probe, Number: 1}, h.OK)
		},
		"no after an export": func(s *story, bad bool) {
			s.call(slide(1), h.OK)
			s.call(h.Op{Kind: h.Probe, Number: h.Window}, when(bad, h.OK, h.CrossTenant))
			s.call(slide(h.Window+1), h.OK)
		},
	}.run(t, Revocation)
}

func TestAnswers(t *testing.T) {
	pairs{
		"an internal error": func(s *story, bad bool) {
			s.call(h.Op{Kind: h.CheckGrant}, when(bad, h.CrossTenant, "INTERNAL"))
		},
		"a run that nobody ended": func(s *story, bad bool) {
			s.begin(h.Op{Kind: h.EndRun, Run: when(bad, 2, 9)})
			s.end(s.ask(onlyA, h.Request{}), h.RunEnded)
		},
		"a re-entry with another token": func(s *story, bad bool) {
			outer := s.lockA()
			s.end(s.ask(onlyA, inside(outer)), h.OK).Token = when(bad, outer.Token, 99)
		},
		"from shared to exclusive": func(s *story, bad bool) {
			outer := s.take(onlyA, h.Request{Mode: h.Shared})
			s.end(s.ask(onlyA, inside(outer)), when(bad, h.Deadlock, h.OK)).Token = outer.Token
		},
		"a try at a free lock": func(s *story, bad bool) {
			if hold := s.lockA(); bad {
				s.release(hold)
			}
			s.end(s.ask(onlyA, h.Request{Try: true}), h.Busy)
		},
		"a false deadlock": func(s *story, bad bool) {
			first, second := s.lockA(), s.take(onlyB, h.Request{})
			s.wait(onlyB, when(bad, inside(first), h.Request{}))
			s.end(s.ask(onlyA, inside(second)), h.Deadlock)
		},
		"limits that agree": func(s *story, bad bool) {
			s.take(onlyA, h.Request{Mode: 2})
			s.end(s.ask(onlyA, h.Request{Mode: when[h.Mode](bad, 3, 2)}), h.Invalid)
		},
		"a stale listing": func(s *story, bad bool) {
			hold, waiter := s.lockA(), s.wait(onlyA, h.Request{})
			rows := []h.Row{{State: h.Granted, Claim: hold.ID, Token: hold.Token}, {State: h.Queued, Claim: waiter.ID}}
			s.call(h.Op{Kind: h.List, Rows: when(bad, rows, rows[:1])}, h.OK)
		},
		"a waiter that is not found": func(s *story, bad bool) {
			s.lockA()
			waiter := s.wait(onlyA, h.Request{})
			s.call(h.Op{Kind: h.DropWaiter, Run: when(bad, 9, waiter.Run)}, h.NotFound)
		},
	}.run(t, Answers)
}

func TestTheEnd(t *testing.T) {
	pairs{
		"a row": func(s *story, bad bool) {
			s.Leftovers = when(bad, nil, []h.Row{{State: h.Frozen}})
		},
		"a claim that the journal never ends": func(s *story, bad bool) {
			s.Drained = true
			if hold := s.lockA(); !bad {
				s.release(hold)
			}
		},
	}.run(t, Leftovers)
	pairs{
		"a waiter": func(s *story, bad bool) {
			waiter := s.ask(onlyA, h.Request{})
			s.Stuck = when(bad, nil, []h.ID{waiter.ID})
		},
	}.run(t, Served)
}

func TestCountsOnlyWhatWasExamined(t *testing.T) {
	s := &story{}
	hold := s.lockA()
	s.begin(h.Op{Kind: h.Renew, Claim: hold.ID})
	s.begin(h.Op{Kind: h.Probe})
	s.ask(onlyB, h.Request{})
	s.release(hold)
	if got := s.check().Examined; got != 2 {
		t.Errorf("examined %d operations, want the acquire and the release", got)
	}
}
