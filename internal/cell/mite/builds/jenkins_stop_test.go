package builds

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi/testjenkins"
)

func (f *fixture) logged(text string) {
	f.Helper()
	f.until("the log to say "+text, func() bool { return strings.Contains(f.logs.String(), text) })
}

func (f cellOfJenkins) interrupted(fullName string, number uint64) {
	f.Helper()
	f.until("a stop", func() bool { b := f.build(fullName, number); return b.Killed || len(b.Interruptions) > 0 })
}

// stoppedOnce requires that a build has had a single stop, and goes on looking for longer than the mite waits for one.
func (f cellOfJenkins) stoppedOnce(fullName string, number uint64) {
	f.Helper()
	f.interrupted(fullName, number)
	f.looks(fullName, number, 2*stopAgainAfter/3)
	if b := f.build(fullName, number); b.Killed || len(b.Interruptions) != 1 {
		f.Fatalf("the build is %+v", b)
	}
}

// quickJenkins is for tests that outwait the mite.
func quickJenkins(t *testing.T) cellOfJenkins {
	f := jenkinsFixture(t)
	f.cfg.Poll /= 4
	return f
}

func TestACancelledBuildKeepsItsLocksThroughItsRollback(t *testing.T) {
	f := quickJenkins(t)
	stop := f.start("a")
	id := f.building("plain")
	taken := f.hold(id, "a")
	f.ci.Pause(f.plain, 1)
	f.cancelRun(id)
	f.interrupted(f.plain, 1)
	f.ci.Finish(f.plain, 1, "ABORTED")
	stop()
	f.start("a")
	f.stoppedOnce(f.plain, 1)
	if f.reach(id, running); !taken() {
		t.Fatal("the lock was freed before the build had ended")
	}
	f.ci.Resume(f.plain, 1)
	if f.ends(id, "ABORTED", "cancelled: not needed"); taken() {
		t.Fatal("the lock is still taken")
	}
}

func TestAStopArrivesOnceDespiteTrouble(t *testing.T) {
	for name, c := range map[string]struct {
		faults testjenkins.Faults
		logged string
	}{
		"Jenkins is down":      {testjenkins.Faults{Starting: true}, "cannot follow a build"},
		"no permission":        {testjenkins.Faults{NoCancel: true}, "needs Job/Cancel"},
		"the answer is lost":   {testjenkins.Faults{LoseAnswers: true}, "stop build 1 of"},
		"the interrupt is too": {testjenkins.Faults{SwallowStops: true}, "asked Jenkins to stop a build"},
	} {
		t.Run(name, func(t *testing.T) {
			f := quickJenkins(t)
			f.start("a")
			id := f.building("plain")
			f.ci.SetFaults(c.faults)
			f.cancelRun(id)
			f.logged(c.logged)
			f.ci.SetFaults(testjenkins.Faults{})
			f.stoppedOnce(f.plain, 1)
			// The script has caught the interrupt, and failed in its own way.
			f.ci.Finish(f.plain, 1, "FAILURE")
			f.ends(id, "FAILURE", "")
		})
	}
}

func TestABuildThatHasJustResumedIsNotKilled(t *testing.T) {
	f := quickJenkins(t)
	stop := f.start("a")
	id := f.building("plain")
	stop()
	f.cancelRun(id)
	f.ci.Restart()
	f.start("a")
	f.until("a warning", func() bool {
		return strings.Contains(f.logs.String(), "has no executor yet") || f.build(f.plain, 1).Killed
	})
	f.ci.Reattach()
	f.stoppedOnce(f.plain, 1)
}

func TestOnlyAStopCountsAsOne(t *testing.T) {
	for earlier, stops := range map[testjenkins.Interruption]int{testjenkins.Stopped: 0, testjenkins.TimedOut: 1} {
		t.Run(string(earlier), func(t *testing.T) {
			f := jenkinsFixture(t)
			f.start("a")
			id := f.building("plain")
			f.ci.Edit(f.plain, 1, func(b *testjenkins.Build) { b.Interruptions = []testjenkins.Interruption{earlier} })
			f.cancelRun(id)
			f.until("the cancel", f.runner.tasks.get(id).isCancelled)
			if f.looks(f.plain, 1, 4); f.build(f.plain, 1).Stops != stops {
				t.Fatalf("the build is %+v", f.build(f.plain, 1))
			}
		})
	}
}

func TestACancelledQueueItem(t *testing.T) {
	queuedRun := func(t *testing.T, faults testjenkins.Faults) (f cellOfJenkins, id string, stop func()) {
		f = quickJenkins(t)
		stop, id = f.start("a"), f.trigger("tagged")
		f.logged("queued a build")
		f.ci.SetFaults(faults)
		return f, id, stop
	}
	t.Run("never starts", func(t *testing.T) {
		f, id, _ := queuedRun(t, testjenkins.Faults{NoCancel: true})
		other := f.trigger("tagged")
		f.waiting(2)
		f.cancelRun(id)
		f.logged("needs Job/Cancel")
		f.reach(id, queued)
		f.ci.SetFaults(testjenkins.Faults{LoseAnswers: true})
		f.ends(id, "ABORTED", "cancelled: not needed")
		f.ci.Dispatch()
		if f.reach(other, running); len(f.ci.Builds(f.tagged)) != 1 {
			t.Fatal("it was built")
		}
	})
	t.Run("is stopped if it starts all the same", func(t *testing.T) {
		f, id, _ := queuedRun(t, testjenkins.Faults{StartOnCancel: true})
		f.cancelRun(id)
		f.reach(id, running)
		f.stoppedOnce(f.tagged, 1)
		f.ci.Finish(f.tagged, 1, "ABORTED")
		f.ends(id, "ABORTED", "cancelled: not needed")
	})
	t.Run("may be forgotten by the time that the mite is back", func(t *testing.T) {
		f, id, stop := queuedRun(t, testjenkins.Faults{})
		stop()
		f.cancelRun(id)
		f.ci.CancelQueue()
		f.ci.Restart()
		f.start("a")
		f.ends(id, "ABORTED", "cancelled: not needed")
	})
}

func TestARunThatIsCancelledWhileJenkinsIsDownIsNeverSent(t *testing.T) {
	f := jenkinsFixture(t)
	var reports atomic.Int32
	// Jenkins goes down between the mite's look at the job and its request.
	f.watch(func() {
		if reports.Add(1) == 1 {
			f.ci.SetFaults(testjenkins.Faults{Starting: true})
		}
	})
	f.start("a")
	id := f.trigger("plain")
	f.reach(id, queued)
	f.cancelRun(id)
	f.ends(id, "ABORTED", "cancelled: not needed")
	f.until("the end of the task", func() bool { return f.runner.tasks.get(id) == nil })
	if f.ci.Waiting() != 0 {
		t.Fatal("a build was queued")
	}
}
