package ledger

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/chaos/internal/model"
)

// Manner is how a build that takes a lock behaves when it is stopped.
type Manner string

// The manners.
const (
	Obeys Manner = "obeys"
	// Lingers ignores TERM for a while, and Deaf until it is killed.
	Lingers Manner = "lingers"
	Deaf    Manner = "deaf"
	// LeavesChild exits at once, and has a child in another session that lingers.
	LeavesChild Manner = "leaves-child"
)

// Stage is how far a run had come when a cancel reached it.
type Stage string

// The stages.
const (
	Unclaimed Stage = "unclaimed"
	Claimed   Stage = "claimed"
	Started   Stage = "started"
	Finished  Stage = "finished"
	// Repeated means that another cancel had come first.
	Repeated Stage = "repeated"
)

// Stages lists them in order.
func Stages() []Stage { return []Stage{Unclaimed, Claimed, Started, Finished, Repeated} }

// Cancellation is who cancelled a run, and why. No two calls give the same reason.
type Cancellation struct{ By, Reason string }

// Cancel is one call of a client.
type Cancel struct {
	Run string
	Cancellation
	// Early means that the call began before the format had risen.
	Early   bool `json:",omitzero"`
	Outcome history.Outcome
	// Answer is the run that an acknowledged call gave.
	Answer Run `json:",omitzero"`
}

// Stage is that of an acknowledged call.
func (c Cancel) Stage() Stage {
	switch run := c.Answer; {
	case !run.Cancelled():
		return Finished
	case run.Cancellation != c.Cancellation:
		return Repeated
	case run.Begun:
		return Started
	case run.Claimed:
		return Claimed
	}
	return Unclaimed
}

// Cancelled reports whether the recorder has accepted a cancel of the run.
func (r Run) Cancelled() bool { return r.Cancellation != Cancellation{} }

// cutOff reports whether a cancel has ended the run before its cell could start it.
func (r Run) cutOff() bool { return r.Cancelled() && r.State == Completed && !r.Begun }

// Change is what happened to a claim.
type Change string

// The changes.
const (
	Waits   Change = "waits"
	Granted Change = "granted"
	Freed   Change = "freed"
)

// LockEvent is a change of a build's lock.
type LockEvent struct {
	Lock, Run string
	Change    Change
	// Alive has the runs that were granted the lock earlier, and still had a process after this event had arrived.
	Alive []string `json:",omitzero"`
}

// AuditRow is a row with the action run.cancelled.
type AuditRow struct{ Run, Reason string }

// checkCancels judges each answer that a client got.
func (c *checker) checkCancels() {
	// The release's format does not record who triggered a run, so only the owner can cancel such a run.
	early := map[string]bool{}
	for _, t := range c.Triggers {
		early[t.Mark] = early[t.Mark] || t.Early
	}
	for _, call := range c.Cancels {
		run, answer := c.runs[call.Run], call.Answer
		switch {
		case call.Outcome == history.Unknown, call.Outcome == history.UpgradePending && call.Early:
		case call.Outcome == "PERMISSION_DENIED" && early[run.Mark] && call.By != run.Job.Tenant:
		case call.Outcome != history.OK:
			c.fail(model.Guards, "the cancel %s of %v was refused with %s", call.Reason, run, call.Outcome)
		case !answer.Cancelled() && answer.State != Completed:
			c.fail(CancelLost, "the cancel %s left %v %v, and not cancelled", call.Reason, run, answer.State)
		case answer.Cancellation != run.Cancellation:
			c.fail(CancelLost, "the cancel %s found %v cancelled with %+v, and it ended with %+v",
				call.Reason, run, answer.Cancellation, run.Cancellation)
		}
	}
}

// checkCancelled judges what became of each run that has a cancellation, whether or not a client heard of that.
func (c *checker) checkCancelled() {
	possible, cutOff, rows := map[Cancellation]string{}, map[string]bool{}, map[string][]string{}
	for _, call := range c.Cancels {
		possible[call.Cancellation] = call.Run
		cutOff[call.Run] = cutOff[call.Run] || call.Answer.cutOff()
	}
	for _, row := range c.Audit {
		rows[row.Run] = append(rows[row.Run], row.Reason)
	}
	for _, run := range c.Runs {
		audited, unstarted := rows[run.ID], cutOff[run.ID] || run.cutOff()
		if unstarted && c.starts[run.ID] > 0 {
			c.fail(CancelStarted, "a cancel ended %v while it was pending, and it was built", run)
		}
		if !run.Cancelled() {
			if len(audited) > 0 {
				c.fail(CancelAudit, "%v was not cancelled, and has the audit rows %q", run, audited)
			}
			continue
		}
		if len(audited) != 1 || !strings.Contains(audited[0], run.Cancellation.Reason) {
			c.fail(CancelAudit, "%v was cancelled with the reason %q, and has the audit rows %q", run, run.Cancellation.Reason, audited)
		}
		switch {
		case possible[run.Cancellation] != run.ID:
			c.fail(CancelLost, "%v was cancelled with %+v, which no call asked for", run, run.Cancellation)
		case unstarted && run.Result != Aborted:
			c.fail(CancelLost, "a cancel ended %v while it was pending, and it is %v %s", run, run.State, run.Result)
		case run.State < Interrupted:
			c.fail(CancelLost, "%v was cancelled, and is still %v long after the heal", run, run.State)
		case run.Alive && run.State == Interrupted:
			c.fail(CancelLost, "%v was cancelled, and its build still has a process long after the heal", run)
		}
	}
}

// checkStops wants nothing of a build to be left when its run completes or its lock passes on. Each look for a process
// came after the answer or the event, so a slow machine can hide a violation, and cannot make one up.
func (c *checker) checkStops() {
	for _, e := range c.LockEvents {
		for _, holder := range e.Alive {
			switch {
			case e.Change == Freed && holder == e.Run:
				c.fail(FreedEarly, "the lock %s was freed while its holder, %v, still had a process", e.Lock, c.runs[holder])
			case e.Change == Granted && holder != e.Run:
				c.fail(FreedEarly, "the lock %s went to run %s while %v still had a process", e.Lock, e.Run, c.runs[holder])
			case e.Change == Waits && holder == c.runs[e.Run].Parent:
				c.fail(Deadlock, "%v was queued for the lock %s, under which %v waits for it", c.runs[e.Run], e.Lock, c.runs[holder])
			}
		}
	}
	seen := slices.Clone(c.Runs)
	for _, s := range c.Sightings {
		seen = append(seen, s.Run)
	}
	for _, run := range seen {
		if run.State == Completed && run.Alive {
			c.fail(FreedEarly, "%v was completed while its build still had a process", run)
		}
	}
}

// Cancels says how much a ledger shows of cancels.
type Cancels struct {
	// Stages counts the acknowledged calls. Of those that took effect, ByOwner came from the run's own tenant, and
	// ByCaller from another, which had triggered it.
	Stages   map[Stage]int `json:"stages"`
	ByOwner  int           `json:"byOwner"`
	ByCaller int           `json:"byCaller"`
	// Unknown counts the calls with no answer, and TooEarly those that got UPGRADE_PENDING.
	Unknown  int `json:"unknown"`
	TooEarly int `json:"tooEarly"`
	// Stopped counts the cancelled builds that got TERM, and whose lock was seen to be freed.
	Stopped map[Manner]int `json:"stopped"`
	// HandOvers counts the locks that went from a cancelled build to one that waited.
	HandOvers int `json:"handOvers"`
	// Deadlocks counts the builds that were refused the lock of a parent that waited for them.
	Deadlocks int `json:"deadlocks"`
}

// CountCancels counts what the checks had to judge.
func CountCancels(l *Ledger) Cancels {
	n := Cancels{Stages: map[Stage]int{}, Stopped: map[Manner]int{}, Deadlocks: len(l.Deadlocked)}
	cancelled := map[string]bool{}
	for _, call := range l.Cancels {
		switch call.Outcome {
		case history.OK:
			n.Stages[call.Stage()]++
			cancelled[call.Run] = call.Answer.Cancelled()
		case history.UpgradePending:
			n.TooEarly++
		case history.Unknown:
			n.Unknown++
		default:
		}
		switch {
		case call.Answer.Cancellation != call.Cancellation:
		case call.By == call.Answer.Job.Tenant:
			n.ByOwner++
		default:
			n.ByCaller++
		}
	}
	waited, left := map[string]bool{}, map[string]string{}
	for _, e := range l.LockEvents {
		switch manner, terminated := l.Terminated[e.Run]; {
		case e.Change == Waits:
			waited[e.Run] = true
		case e.Change == Granted && waited[e.Run] && cancelled[left[e.Lock]]:
			n.HandOvers++
		case e.Change == Freed:
			if left[e.Lock] = e.Run; terminated && cancelled[e.Run] {
				n.Stopped[manner]++
			}
		}
	}
	return n
}

// Lacks names the cases of which the counts show nothing. A brief run need only show the commonest.
func (n Cancels) Lacks(brief bool) (cases []string) {
	need := func(count int, format string, args ...any) {
		if count == 0 {
			cases = append(cases, fmt.Sprintf(format, args...))
		}
	}
	need(n.Stages[Unclaimed]+n.Stages[Claimed], "a cancel of a pending run")
	need(n.Stopped[Lingers]+n.Stopped[LeavesChild]+n.Stopped[Deaf], "a cancelled holder that was slow to stop")
	if brief {
		return cases
	}
	for _, stage := range Stages() {
		need(n.Stages[stage], "a cancel at the stage %q", stage)
	}
	for _, manner := range []Manner{Lingers, LeavesChild} {
		need(n.Stopped[manner], "a cancelled holder of the manner %q", manner)
	}
	need(n.ByOwner, "a cancel by the owner")
	need(n.ByCaller, "a cancel by the tenant that triggered the run")
	need(n.HandOvers, "a hand-over from a cancelled build")
	need(n.Deadlocks, "a child that wanted its parent's lock")
	return cases
}
