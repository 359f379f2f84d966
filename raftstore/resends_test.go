package raftstore

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// slowLane commits only when it is told to. It records what each caller hears.
type slowLane struct {
	queue    *proposals[string]
	inFlight []proposal[string]
	heard    []string
}

func (l *slowLane) send(after time.Duration, command, caller string) {
	time.Sleep(after)
	hear := func(result string, err error) {
		if errors.Is(err, ErrResent) {
			result = "displaced"
		}
		l.heard = append(l.heard, caller+": "+result)
	}
	if err := l.queue.addIdempotent("tenant", proposal[string]{command: []byte(command), done: hear}); err != nil {
		hear(err.Error(), err)
	}
}

func (l *slowLane) propose() {
	batch, _ := l.queue.take(time.Now(), 0)
	l.inFlight = append(l.inFlight, batch...)
}

func TestACopyTakesThePlaceOfACommandThatStillWaits(t *testing.T) {
	const timeout = 3 * time.Second
	for name, c := range map[string]struct {
		after func(*slowLane)
		heard []string
	}{
		"sent three times": {
			func(l *slowLane) { l.send(timeout, "a", "second"); l.send(timeout, "a", "third") },
			[]string{"first: displaced", "second: displaced", "third: write 1"},
		},
		// A deposed leader may learn late of a quorum that is older than the copy.
		"the first is in an entry": {
			func(l *slowLane) { l.propose(); l.send(timeout, "a", "second") },
			[]string{"first: write 1", "second: write 2"},
		},
		"two callers at once": {
			func(l *slowLane) { l.send(resendAge-1, "a", "second") },
			[]string{"first: write 1", "second: write 2"},
		},
		"the first caller is still there": {
			func(l *slowLane) { l.send(timeout, "a", "second"); l.send(time.Millisecond, "a", "first") },
			[]string{"first: displaced", "second: write 1", "first: write 2"},
		},
		"a copy passes no other": {
			func(l *slowLane) { l.send(resendAge/2, "a", "second"); l.send(timeout, "a", "third") },
			[]string{"second: displaced", "first: write 1", "third: write 2"},
		},
		"another command": {
			func(l *slowLane) { l.send(timeout, "b", "second") },
			[]string{"first: write 1", "second: write 2"},
		},
		"the term ends": {
			func(l *slowLane) {
				l.send(timeout, "a", "second")
				for _, p := range l.queue.close() {
					p.done("lost", ErrNotLeader)
				}
				l.send(timeout, "a", "third")
			},
			[]string{"first: displaced", "second: lost", "third: " + ErrNotLeader.Error()},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lane := &slowLane{queue: newProposals[string]()}
				lane.send(0, "a", "first")
				c.after(lane)
				lane.propose()
				for i, p := range lane.inFlight {
					p.done(fmt.Sprint("write ", i+1), nil)
				}
				if !slices.Equal(lane.heard, c.heard) {
					t.Errorf("the callers heard %q, want %q", lane.heard, c.heard)
				}
				if left := len(lane.queue.resends.byHash); left != 0 {
					t.Errorf("%d answered commands are remembered", left)
				}
			})
		})
	}
}
