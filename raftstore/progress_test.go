package raftstore

import (
	"testing"
	"time"
)

func TestAFollowerKeepsUpOnlyWhileItMakesProgress(t *testing.T) {
	var p progress
	now := time.Now()
	expect := func(applied uint64, want bool, when string) {
		t.Helper()
		if p.keepingUp(now, applied) != want {
			t.Errorf("%s, keepingUp is %t", when, !want)
		}
	}
	p.advanced(now)
	expect(100, false, "before it has heard of a commit")
	p.heard(now, 100, 100)
	expect(100, true, "with everything applied")

	for range 6 {
		now = now.Add(time.Second)
		p.heard(now, 101, 100)
	}
	expect(100, false, "one entry behind for six seconds")
	p.heard(now, 90, 100)
	expect(100, false, "after a call from a deposed leader")
	p.advanced(now)
	expect(101, true, "once it has applied that entry")

	p.heard(now, 102+caughtUpLag, 101)
	expect(101, false, "far behind")
	now = now.Add(stallLimit)
	expect(102+caughtUpLag, false, "when the leader sends heartbeats and nothing else")
}
