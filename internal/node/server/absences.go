package server

import (
	"fmt"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/runs"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/raftstore"
)

// absences decides when an instance has been away for so long that its runs are interrupted. It
// knows only of this term, so an election can make that later, and never sooner.
type absences struct {
	silentAfter, replacedAfter time.Duration

	mu   sync.Mutex
	busy map[objects.Instance]*presence
}

// presence is what is known of an instance since it was first seen with runs.
type presence struct {
	heard time.Time
	// overtaken is the first heartbeat, since its own last, of another instance of its cell.
	overtaken time.Time
	// ousted is since when the state has said that it is not the cell's instance.
	ousted time.Time
}

func (a *absences) beat(from objects.Instance, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for instance, p := range a.busy {
		switch {
		case instance == from:
			p.heard, p.overtaken = now, time.Time{}
		case instance.Cell == from.Cell && p.overtaken.IsZero():
			p.overtaken = now
		}
	}
}

// due returns the commands for those of the busy instances whose time is up.
func (a *absences) due(busy []runs.BusyInstance, now time.Time) (commands []*stored.InterruptInstance) {
	a.mu.Lock()
	defer a.mu.Unlock()
	known := a.busy
	a.busy = make(map[objects.Instance]*presence, len(busy))
	for _, b := range busy {
		p := known[b.Instance]
		if p == nil {
			p = &presence{heard: now}
		}
		a.busy[b.Instance] = p
		if !b.Ousted {
			p.ousted = time.Time{}
		} else if p.ousted.IsZero() {
			p.ousted = now
		}
		past := func(since time.Time, limit time.Duration) bool { return !since.IsZero() && now.Sub(since) >= limit }
		var why string
		switch {
		case past(p.ousted, a.replacedAfter), past(p.overtaken, a.replacedAfter):
			why = fmt.Sprintf("was replaced %s ago", a.replacedAfter)
		case past(p.heard, a.silentAfter):
			why = fmt.Sprintf("has sent no heartbeat for %s", a.silentAfter)
		default:
			continue
		}
		reason := fmt.Sprintf("instance %q of cell %s %s", b.UID, b.Cell, why)
		commands = append(commands, &stored.InterruptInstance{Cell: b.Cell, Instance: b.UID, Reason: reason})
	}
	return commands
}

func (l *leader) interruptAbsent() {
	var busy []runs.BusyInstance
	l.Machine.Exclusive(func(v fsm.View) { busy = v.Runs.BusyInstances() })
	for _, op := range l.absences.due(busy, time.Now()) {
		// After a failure, or a step that left some runs, the next round has it again.
		l.write(l.term.Context(), &stored.Command{Op: &stored.Command_InterruptInstance{InterruptInstance: op}},
			raftstore.Ordinary)
	}
}
