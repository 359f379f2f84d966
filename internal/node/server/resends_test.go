package server

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/raftstore"
)

// slowLane commits only when it is told to. It records what each caller hears.
type slowLane struct {
	resends *resends
	queued  []outcomeFunc
	full    bool
	heard   []string
}

func (l *slowLane) send(command, caller string) error {
	hear := func(result fsm.Result, err error) {
		outcome := "done"
		if err != nil {
			outcome = "lost"
		} else if result.Refusal != nil {
			outcome = result.Refusal.Code.String()
		}
		l.heard = append(l.heard, fmt.Sprint(caller, ": ", outcome))
	}
	return l.resends.propose([]byte(command), hear, func(done outcomeFunc) error {
		if l.full {
			return raftstore.ErrBusy
		}
		l.queued = append(l.queued, done)
		return nil
	})
}

func TestACopyOfASlowRequestTakesItsPlace(t *testing.T) {
	type sending struct {
		after           time.Duration
		command, caller string
		full            bool
	}
	const timeout = 3 * time.Second
	for name, c := range map[string]struct {
		sent    []sending
		outcome error
		writes  int
		heard   []string
	}{
		"sent three times": {
			sent:   []sending{{0, "a", "first", false}, {timeout, "a", "second", false}, {timeout, "a", "third", true}},
			writes: 1, heard: []string{"first: CODE_UNAVAILABLE", "second: CODE_UNAVAILABLE", "third: done"},
		},
		"the leader falls": {
			sent: []sending{{0, "a", "first", false}, {timeout, "a", "second", false}}, outcome: raftstore.ErrNotLeader,
			writes: 1, heard: []string{"first: CODE_UNAVAILABLE", "second: lost"},
		},
		"two callers at once": {
			sent:   []sending{{0, "a", "first", false}, {resendAge - 1, "a", "second", false}},
			writes: 2, heard: []string{"first: done", "second: done"},
		},
		"another request": {
			sent:   []sending{{0, "a", "first", false}, {timeout, "b", "second", false}},
			writes: 2, heard: []string{"first: done", "second: done"},
		},
		"the first found no room": {
			sent:   []sending{{0, "a", "first", true}, {timeout, "a", "second", false}},
			writes: 1, heard: []string{"first: busy", "second: done"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lane := &slowLane{resends: newResends()}
				for _, s := range c.sent {
					time.Sleep(s.after)
					lane.full = s.full
					if errors.Is(lane.send(s.command, s.caller), raftstore.ErrBusy) {
						lane.heard = append(lane.heard, s.caller+": busy")
					}
				}
				for _, done := range lane.queued {
					done(fsm.Result{}, c.outcome)
				}
				if len(lane.queued) != c.writes || !slices.Equal(lane.heard, c.heard) {
					t.Errorf("%d writes, and the callers heard %q; want %d and %q", len(lane.queued), lane.heard, c.writes, c.heard)
				}
				if left := len(lane.resends.unanswered); left != 0 {
					t.Errorf("%d answered commands are remembered", left)
				}
			})
		})
	}
}
