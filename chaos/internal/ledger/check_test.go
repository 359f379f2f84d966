package ledger

import (
	"slices"
	"testing"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/chaos/internal/model"
)

var release, deploy = Job{"a", "release"}, Job{"b", "deploy"}

// sound has a success r1 that fired r2, a repeat, a clash, a refusal, and r3, of which no client
// heard and which never started.
func sound() *Ledger {
	r1 := Run{ID: "r1", Job: release, Number: 1, State: Completed, Result: Success, Mark: "m1"}
	running := Run{ID: "r1", Job: release, Number: 1, State: Running}
	return &Ledger{
		Subscriptions: []Subscription{{deploy, release, Unstable, Always}},
		Triggers: []Trigger{
			{Job: release, Grant: Sometimes, Key: "k1", Mark: "m1", Outcome: history.OK, Run: "r1"},
			{Job: release, Grant: Sometimes, Key: "k1", Mark: "m1", Outcome: history.OK, Run: "r1"},
			{Job: release, Grant: Sometimes, Key: "k1", Mark: "m2", Clashes: true, Outcome: "CONFLICT"},
			{Job: release, Grant: Sometimes, Mark: "m3", Outcome: "CROSS_TENANT"},
			{Job: release, Grant: Always, Mark: "m4"},
		},
		Sightings: []Sighting{{r1, 1, 4}, {running, 3, 5}},
		Starts:    []Start{{"r1", release, 1, "m1"}, {"r2", deploy, 1, ""}},
		Ends:      map[string]Result{"r1": Success, "r2": Failure},
		Runs: []Run{
			r1,
			{ID: "r2", Job: deploy, Number: 1, State: Completed, Result: Failure, Producer: "r1"},
			{ID: "r3", Job: release, Number: 2, State: Interrupted, Result: "INTERRUPTED", Reason: "its mite died", Mark: "m4"},
		},
	}
}

func TestEachCheckCatchesItsViolationAndNoOther(t *testing.T) {
	unfire := func(l *Ledger) { l.Runs, l.Starts = slices.Delete(l.Runs, 1, 2), l.Starts[:1] }
	another := func(job Job, mark, producer string) func(*Ledger) {
		return func(l *Ledger) {
			l.Runs = append(l.Runs, Run{ID: "r4", Job: job, Number: 9, State: Completed, Result: "ABORTED", Reason: "stopped", Mark: mark, Producer: producer})
		}
	}
	act := func(run string, outcome history.Outcome) func(*Ledger) {
		return func(l *Ledger) { l.Acts = []Act{{Run: run, Outcome: outcome}} }
	}
	for name, c := range map[string]struct {
		want  string
		spoil func(*Ledger)
	}{
		"nothing is wrong":                {"", func(*Ledger) {}},
		"an unsteady grant fired nothing": {"", func(l *Ledger) { unfire(l); l.Subscriptions[0].Grant = Sometimes }},
		"an unknown trigger left no run":  {"", func(l *Ledger) { l.Runs = l.Runs[:2] }},

		"an accepted run is gone":    {Lost, func(l *Ledger) { l.Triggers[4].Outcome, l.Triggers[4].Run, l.Runs = history.OK, "r3", l.Runs[:2] }},
		"the run is another's":       {Lost, func(l *Ledger) { l.Triggers[4].Outcome, l.Triggers[4].Run = history.OK, "r1" }},
		"a run never ends":           {Lost, func(l *Ledger) { l.Runs[2].State = Pending }},
		"no start and no reason":     {Lost, func(l *Ledger) { l.Runs[2].Reason = "" }},
		"a build has no run":         {Lost, func(l *Ledger) { l.Starts = append(l.Starts, Start{Run: "r9"}) }},
		"built with another's value": {Lost, func(l *Ledger) { l.Starts[0].Mark = "m4" }},

		"a build that runs is not ended": {"", act("r1", history.HolderLive)},
		"a late end changes nothing":     {"", act("r1", history.OK)},
		"a pending run is ended": {"", func(l *Ledger) {
			act("r3", history.OK)(l)
			l.Runs[2].Result, l.Runs[2].Reason = NotBuilt, ""
		}},
		"an end finds no run": {model.Guards, act("r3", history.NotFound)},
		"a run was ended under its build": {model.Guards, func(l *Ledger) {
			act("r2", history.Unknown)(l)
			l.Runs[1].Result = NotBuilt
		}},

		"two starts": {Twice, func(l *Ledger) { l.Starts = append(l.Starts, l.Starts[1]) }},

		"a refused trigger has a run":   {Refusals, another(release, "m3", "")},
		"a forbidden trigger has a run": {Refusals, func(l *Ledger) { l.Triggers[4].Grant = Never }},
		"refused despite the export":    {Refusals, func(l *Ledger) { l.Triggers[3].Grant = Always }},
		"a repeat is refused":           {Refusals, func(l *Ledger) { l.Triggers[1].Outcome = "CROSS_TENANT" }},
		"an unexpected code":            {Refusals, func(l *Ledger) { l.Triggers[3].Outcome = "INTERNAL" }},

		"a retry made a second run": {Keys, another(release, "m4", "")},
		"a key gave two runs":       {Keys, func(l *Ledger) { l.Triggers[4].Key, l.Triggers[4].Outcome, l.Triggers[4].Run = "k1", history.OK, "r3" }},
		"a clash was accepted":      {Keys, func(l *Ledger) { l.Triggers[2].Outcome = history.OK }},

		"a success that was cut short": {Results, func(l *Ledger) { delete(l.Ends, "r1") }},
		"a success that failed":        {Results, func(l *Ledger) { l.Ends["r1"] = Failure }},
		"a failure that succeeded":     {Results, func(l *Ledger) { l.Ends["r2"] = Success }},

		"a number repeats":           {Numbers, func(l *Ledger) { l.Runs[2].Number = 1 }},
		"a number changes":           {Numbers, func(l *Ledger) { l.Sightings[1].Number = 7 }},
		"a build got another number": {Numbers, func(l *Ledger) { l.Starts[0].Number = 7 }},

		"a state goes back":      {States, func(l *Ledger) { l.Sightings[1].Call, l.Sightings[1].Return = 5, 6 }},
		"a final result changes": {States, func(l *Ledger) { l.Sightings[0].Result = Failure }},

		"a firing is dropped":       {Firing, unfire},
		"a firing is doubled":       {Firing, another(deploy, "", "r1")},
		"fired without the export":  {Firing, func(l *Ledger) { l.Subscriptions[0].Grant = Never }},
		"fired by an interruption":  {Firing, another(deploy, "", "r3")},
		"fired by another job":      {Firing, another(deploy, "", "r2")},
		"fired below the threshold": {Firing, func(l *Ledger) { l.Runs[0].Result, l.Ends["r1"], l.Sightings = Failure, Failure, nil }},
	} {
		l := sound()
		c.spoil(l)
		expect(t, name, l, c.want)
	}
}

// expect wants violations of one check and of no other, or none if that is "".
func expect(t *testing.T, name string, l *Ledger, check string) {
	t.Helper()
	_, violations := Check(l)
	if check != "" && len(violations) == 0 {
		t.Errorf("%s: %s did not notice", name, check)
	}
	for _, v := range violations {
		if v.Check != check {
			t.Errorf("%s: %s: %s", name, v.Check, v.Detail)
		}
	}
}

func TestALedgerOfFewBuildsShowsNothing(t *testing.T) {
	counts, _ := Check(sound())
	if want := (Counts{Accepted: 2, Refused: 2, Unknown: 1, Runs: 3, Fired: 1, Started: 2, Finished: 2, Sightings: 2}); counts != want || counts.Doubt() != "" {
		t.Errorf("got %+v and the doubt %q, want %+v and none", counts, counts.Doubt(), want)
	}
	for _, thin := range []Counts{{}, {Accepted: 3, Runs: 3}, {Accepted: 3, Runs: 3, Started: 3, Finished: 1}} {
		if thin.Doubt() == "" {
			t.Errorf("%+v has a verdict", thin)
		}
	}
}
