package model

import (
	"slices"
	"testing"
	"time"

	h "github.com/varroa-fleet/recorder/chaos/internal/history"
)

func TestJournal(t *testing.T) {
	amended := func(amend func(*story)) func(*story, bool) {
		return func(s *story, bad bool) {
			s.release(s.lockA())
			s.release(s.lockA())
			s.Pasts = []h.Past{{Group: 1, Lock: a, Events: []h.Event{s.events[3], s.events[1]}}}
			s.amend = when(bad, nil, func() { amend(s) })
		}
	}
	pairs{
		"a gap":                 amended(func(s *story) { s.Watches[0].Events = slices.Delete(s.events, 1, 2) }),
		"a repeat":              amended(func(s *story) { s.Watches[1].Events = append(s.Watches[1].Events, s.events[3]) }),
		"readers that disagree": amended(func(s *story) { s.Watches[1].Events[2].Token++ }),
		"a reader that stops":   amended(func(s *story) { s.Watches[1].Events = s.events[:3] }),
		"a short history":       amended(func(s *story) { s.Pasts[0].Events = s.Pasts[0].Events[:1] }),
		"a claim from nowhere":  amended(func(s *story) { s.events[0].Claim, s.Watches = 99, s.Watches[:1] }),
		"a lost grant": func(s *story, bad bool) {
			s.lockA()
			s.events = when(bad, s.events, nil)
		},
	}.run(t, Journal)
}

func TestRules(t *testing.T) {
	pairs{
		"first come, first served": func(s *story, bad bool) {
			hold, first, second := s.lockA(), s.wait(onlyA, h.Request{}), s.wait(onlyA, h.Request{})
			s.release(hold)
			s.grant(when(bad, first, second))
		},
		"priority": func(s *story, bad bool) {
			hold, first, urgent := s.lockA(), s.wait(onlyA, h.Request{}), s.wait(onlyA, h.Request{Priority: 1})
			s.release(hold)
			s.grant(when(bad, urgent, first))
		},
		"shared holds starve an exclusive waiter": func(s *story, bad bool) {
			s.take(onlyA, h.Request{Mode: h.Shared})
			s.wait(onlyA, h.Request{})
			s.take(onlyA, h.Request{Mode: h.Shared, Priority: when(bad, 1, 0)})
		},
		"room": func(s *story, bad bool) {
			for range when(bad, 2, 3) {
				s.take(onlyA, h.Request{Mode: 2})
			}
		},
		"another limit": func(s *story, bad bool) {
			s.take(onlyA, h.Request{Mode: 1})
			s.wait(onlyA, h.Request{Mode: when[h.Mode](bad, 1, 2)})
		},
		"all or none": func(s *story, bad bool) {
			s.take(aAndB, h.Request{})
			s.events = when(bad, s.events, s.events[:1])
		},
		"a freeze": func(s *story, bad bool) {
			s.freeze(false)
			s.take(when(bad, onlyB, aAndB), h.Request{})
		},
		"a missed hand-over": func(s *story, bad bool) {
			hold, waiter := s.lockA(), s.wait(onlyA, h.Request{})
			if s.release(hold); !bad {
				s.grant(waiter)
			}
		},
		"a try that waits": func(s *story, bad bool) {
			s.lockA()
			s.wait(onlyA, h.Request{Try: bad})
		},
		"an undetected deadlock": func(s *story, bad bool) {
			first, second := s.lockA(), s.take(onlyB, h.Request{})
			s.wait(onlyB, inside(first))
			s.wait(onlyA, when(bad, h.Request{}, inside(second)))
		},
		"a hold that ends twice": func(s *story, bad bool) {
			hold := s.lockA()
			if s.release(hold); bad {
				s.journal(h.Ended, hold, h.Released)
			}
		},
	}.run(t, Rules)
}

func TestOnce(t *testing.T) {
	pairs{
		"a retry queues again": func(s *story, bad bool) {
			s.lockA()
			if waiter := s.wait(onlyA, h.Request{}); bad {
				s.journal(h.Queued, waiter, "")
			}
		},
		"a copy comes after the wait was given up": func(s *story, bad bool) {
			s.lockA()
			waiter := s.wait(onlyA, h.Request{})
			s.journal(h.Ended, waiter, when(bad, h.Lapsed, h.Withdrawn))
			s.journal(h.Queued, waiter, "")
		},
	}.run(t, Once)
}

func TestLease(t *testing.T) {
	pairs{
		"freed although its holder was told": func(s *story, bad bool) {
			hold := s.lockA()
			hold.Leased, hold.Outcome = longAgo, when(bad, h.Unknown, h.OK)
			s.journal(h.Ended, hold, h.Lapsed)
		},
		"lapsed early": func(s *story, bad bool) {
			hold := s.lockA()
			hold.Leased = when(bad, longAgo, time.Hour)
			s.journal(h.Releasing, hold, "")
		},
	}.run(t, Lease)
}

func TestRealTime(t *testing.T) {
	pairs{
		"a release that nobody asked for": func(s *story, bad bool) {
			hold := s.lockA()
			s.begin(h.Op{Kind: when(bad, h.Release, h.Renew), Claim: hold.ID})
			s.journal(h.Ended, hold, h.Released)
		},
		"the journal reorders two calls": func(s *story, bad bool) {
			first := s.lockA()
			s.release(first)
			s.take(onlyB, h.Request{})
			if e := s.events; bad {
				e[1], e[2] = e[2], e[1]
				e[1].Revision, e[2].Revision, e[2].Seen = 2, 3, s.tick()
			}
		},
	}.run(t, RealTime)
}
