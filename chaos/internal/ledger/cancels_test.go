package ledger

import (
	"reflect"
	"slices"
	"testing"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/chaos/internal/model"
)

// The runs of cancelled, by their place in Runs.
const holder, rival, pending, child = 0, 1, 2, 3

// cancelled has a holder that is cancelled twice, and whose lock goes to a rival. That is cancelled too late, and its
// child is refused the lock. One more run is cancelled between its claim and its start.
func cancelled() *Ledger {
	l := &Ledger{Ends: map[string]Result{"rival": Success, "child": Failure}}
	for i, id := range []string{"holder", "rival", "pending", "child"} {
		run := Run{ID: id, Job: release, Number: uint64(i + 1), Mark: id, State: Completed, Claimed: true, Begun: i != pending}
		if run.Result = l.Ends[id]; run.Result == "" {
			run.Result, run.Reason = Aborted, "cancelled"
		}
		if run.Begun {
			l.Starts = append(l.Starts, Start{id, release, run.Number, id})
		}
		l.Runs = append(l.Runs, run)
		l.Triggers = append(l.Triggers, Trigger{Job: release, Grant: Always, Mark: id, Outcome: history.OK, Run: id})
	}
	l.Runs[holder].Cancellation, l.Runs[pending].Cancellation = Cancellation{"b", "(1)"}, Cancellation{"a", "(2)"}
	l.Runs[child].Parent = "rival"
	stopping := l.Runs[holder]
	stopping.State, stopping.Result = Running, ""
	l.Cancels = []Cancel{
		{Run: "holder", Cancellation: Cancellation{"b", "(1)"}, Outcome: history.OK, Answer: stopping},
		{Run: "pending", Cancellation: Cancellation{"a", "(2)"}, Outcome: history.OK, Answer: l.Runs[pending]},
		{Run: "holder", Cancellation: Cancellation{"a", "(3)"}, Outcome: history.OK, Answer: stopping},
		{Run: "rival", Cancellation: Cancellation{"a", "(4)"}, Outcome: history.OK, Answer: l.Runs[rival]},
		{Run: "rival", Cancellation: Cancellation{"a", "(5)"}, Outcome: history.UpgradePending, Early: true},
		{Run: "child", Cancellation: Cancellation{"a", "(6)"}},
	}
	l.LockEvents = []LockEvent{
		{"lock", "holder", Granted, nil}, {"lock", "rival", Waits, []string{"holder"}},
		{"lock", "holder", Freed, nil}, {"lock", "rival", Granted, nil}, {"lock", "rival", Freed, nil},
	}
	l.Terminated, l.Deadlocked = map[string]Manner{"holder": Lingers}, []string{"child"}
	l.Audit = []AuditRow{{"holder", "(1); cell m1 is to stop its build"}, {"pending", "(2); it had not started"}}
	return l
}

func TestEachCheckOfCancelsCatchesItsViolationAndNoOther(t *testing.T) {
	build := func(l *Ledger) { l.Starts = append(l.Starts, Start{"pending", release, 3, "pending"}) }
	unanswer := func(l *Ledger) { l.Cancels[1].Outcome, l.Cancels[1].Answer = history.Unknown, Run{} }
	interrupt := func(l *Ledger) { l.Runs[holder].State, l.Runs[holder].Result = Interrupted, "INTERRUPTED" }
	deny := func(by string, early bool) func(*Ledger) {
		return func(l *Ledger) {
			l.Cancels[5].By, l.Cancels[5].Outcome, l.Triggers[child].Early = by, "PERMISSION_DENIED", early
		}
	}
	alive := func(event int, run string) func(*Ledger) {
		return func(l *Ledger) { l.LockEvents[event].Alive = []string{run} }
	}
	for name, c := range map[string]struct {
		want  string
		spoil func(*Ledger)
	}{
		"nothing is wrong":                  {"", func(*Ledger) {}},
		"an unanswered cancel took effect":  {"", unanswer},
		"the warden of the build died":      {"", interrupt},
		"the build ended before its TERM":   {"", func(l *Ledger) { l.Runs[holder].Result, l.Ends["holder"] = Success, Success }},
		"a cancel came just after a report": {"", func(l *Ledger) { l.Starts = l.Starts[1:] }},

		"the release did not note the caller": {"", deny("b", true)},
		"the caller is denied":                {model.Guards, deny("b", false)},
		"the owner is denied":                 {model.Guards, deny("a", true)},
		"a cancel is refused":                 {model.Guards, func(l *Ledger) { l.Cancels[5].Outcome = history.Conflict }},
		"too early, but after a rise":         {model.Guards, func(l *Ledger) { l.Cancels[4].Early = false }},

		"a pending run was built":       {CancelStarted, build},
		"though no client heard":        {CancelStarted, func(l *Ledger) { unanswer(l); build(l) }},
		"and the recorder has it begun": {CancelStarted, func(l *Ledger) { build(l); l.Runs[pending].Begun = true }},

		"an answer shows no cancel":   {CancelLost, func(l *Ledger) { l.Cancels[3].Answer.State = Running }},
		"a cancellation is gone":      {CancelLost, func(l *Ledger) { l.Runs[holder].Cancellation, l.Audit = Cancellation{}, l.Audit[1:] }},
		"a repeat replaces the first": {CancelLost, func(l *Ledger) { l.Cancels[2].Answer.Cancellation = l.Cancels[2].Cancellation }},
		"no one asked for it":         {CancelLost, func(l *Ledger) { l.Cancels = slices.Delete(l.Cancels, 1, 2) }},
		"the run goes on":             {CancelLost, func(l *Ledger) { l.Runs[holder].State = Running }},
		"the build goes on":           {CancelLost, func(l *Ledger) { interrupt(l); l.Runs[holder].Alive = true }},
		"a pending run did not abort": {CancelLost, func(l *Ledger) { l.Runs[pending].Result = "TRIGGER_FAILED" }},

		"no row":                  {CancelAudit, func(l *Ledger) { l.Audit = l.Audit[1:] }},
		"a row for a repeat":      {CancelAudit, func(l *Ledger) { l.Audit = append(l.Audit, AuditRow{"holder", "(3)"}) }},
		"a row for a late cancel": {CancelAudit, func(l *Ledger) { l.Audit = append(l.Audit, AuditRow{"rival", "(4)"}) }},
		"another's reason":        {CancelAudit, func(l *Ledger) { l.Audit[0].Reason = "(11)" }},

		"freed under its holder":  {FreedEarly, alive(2, "holder")},
		"granted beside a holder": {FreedEarly, alive(3, "holder")},
		"listed with a process":   {FreedEarly, func(l *Ledger) { l.Runs[holder].Alive = true }},
		"seen over with a process": {FreedEarly, func(l *Ledger) {
			l.Sightings = []Sighting{{Run: l.Runs[holder]}}
			l.Sightings[0].Alive = true
		}},

		"a child waits for a parent that has stopped": {"", func(l *Ledger) { l.LockEvents[4] = LockEvent{"lock", "child", Waits, nil} }},
		"a child waits for its parent":                {Deadlock, func(l *Ledger) { l.LockEvents[4] = LockEvent{"lock", "child", Waits, []string{"rival"}} }},
	} {
		l := cancelled()
		c.spoil(l)
		expect(t, name, l, c.want)
	}
}

func TestARunMustShowEachCaseOfACancel(t *testing.T) {
	counts := CountCancels(cancelled())
	want := Cancels{
		Stages: map[Stage]int{Claimed: 1, Started: 1, Finished: 1, Repeated: 1}, ByOwner: 1, ByCaller: 1, Unknown: 1, TooEarly: 1,
		Stopped: map[Manner]int{Lingers: 1}, HandOvers: 1, Deadlocks: 1,
	}
	if !reflect.DeepEqual(counts, want) {
		t.Errorf("got %+v, want %+v", counts, want)
	}
	lacking := []string{`a cancel at the stage "unclaimed"`, `a cancelled holder of the manner "leaves-child"`}
	if brief, long := counts.Lacks(true), counts.Lacks(false); brief != nil || !slices.Equal(long, lacking) {
		t.Errorf("a brief run lacks %q, and a long one %q; want nothing, and %q", brief, long, lacking)
	}
	if lacks := CountCancels(sound()).Lacks(true); len(lacks) != 2 {
		t.Errorf("a brief run with no cancel lacks %q", lacks)
	}
}
