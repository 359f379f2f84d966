package builds

import (
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi"
	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi/testjenkins"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// recorded waits for a job to have this many runs, and returns the newest.
func (f *fixture) recorded(job string, count int) *pb.Run {
	f.Helper()
	f.until("a recorded run", func() bool { return len(f.runs(job)) >= count })
	runs := f.runs(job)
	if len(runs) != count {
		f.Fatalf("the job has %d runs, and not %d: %v", len(runs), count, runs)
	}
	return runs[0]
}

func (f *fixture) runOf(fullName string, b testjenkins.Build) string {
	f.Helper()
	// A pipeline's start time is a little later than the timestamp in the remote API.
	run, refused := f.runner.RunOf(f.Context(), Build{FullName: fullName, Number: b.Number, StartedMs: b.Timestamp + 7, RunID: b.Parameters[jenkinsapi.RunParameter]})
	f.must(asError(refused))
	return run.Id
}

func TestBuildsThatJenkinsStartsAreRecordedOnce(t *testing.T) {
	f := jenkinsFixture(t)
	const job = "a/b/c/d/e/nightly"
	fullName := f.name + "/" + job
	f.ci.AddJob(fullName)
	f.ci.Edit(fullName, f.ci.Begin(fullName, nil).Number, func(b *testjenkins.Build) { b.Building, b.Result, b.Timestamp = false, "SUCCESS", b.Timestamp-60_000 })
	stop := f.start("a")

	second := f.ci.Begin(fullName, nil)
	run := f.recorded(job, 1)
	if run.Cause != pb.Cause_CAUSE_RECORDED || f.runOf(fullName, second) != run.Id {
		t.Fatalf("the run is %v", run)
	}
	f.ci.Finish(fullName, 2, "SUCCESS")
	f.ends(run.Id, "SUCCESS", "")

	triggered := f.building(job)
	f.ci.Finish(fullName, 3, "UNSTABLE")
	f.ends(triggered, "UNSTABLE", "")

	stop()
	f.ci.Finish(fullName, f.ci.Begin(fullName, nil).Number, "FAILURE")
	f.start("b")
	f.ends(f.recorded(job, 3).Id, "FAILURE", "")

	f.ci.AddJob(fullName)
	f.ci.Finish(fullName, f.ci.Begin(fullName, nil).Number, "ABORTED")
	f.ends(f.recorded(job, 4).Id, "ABORTED", "")
}

func TestRunOfGoesByTheQueueItem(t *testing.T) {
	f := jenkinsFixture(t)
	f.start("a")
	for _, job := range []string{"plain", "tagged"} {
		id, fullName := f.trigger(job), f.name+"/"+job
		f.waiting(1)
		if rebuilt := f.ci.Begin(fullName, map[string]string{jenkinsapi.RunParameter: id}); f.runOf(fullName, rebuilt) == id {
			t.Fatal("a build got another's run by naming it")
		}
		f.ci.Dispatch()
		if f.runOf(fullName, f.ci.Builds(fullName)[1]) != id || f.run(id).State != running {
			t.Fatalf("the build of %v got another run", f.run(id))
		}
	}
	if _, refused := f.runner.RunOf(t.Context(), Build{FullName: f.plain, Number: 9, StartedMs: 1}); refused.GetCode() != pb.Code_CODE_NOT_FOUND {
		t.Fatalf("an unknown build gets %v", refused)
	}
}

func TestACoreBuildStepLinksRuns(t *testing.T) {
	f := jenkinsFixture(t)
	f.start("a")
	parent := f.building("plain")
	f.ci.Begin(f.tagged, nil, testjenkins.ByBuildStep(f.plain, 1))
	if run := f.recorded("tagged", 1); run.Upstream.GetId() != parent {
		t.Fatalf("the run is %v", run)
	}
}

func TestLocksOfBuildsThatVanish(t *testing.T) {
	for name, c := range map[string]struct {
		do             func(cellOfJenkins)
		result, reason string
	}{
		"hard kill":     {func(f cellOfJenkins) { f.ci.Finish(f.plain, 1, "ABORTED") }, "ABORTED", ""},
		"build deleted": {func(f cellOfJenkins) { f.ci.DeleteBuild(f.plain, 1) }, "INTERRUPTED", "it was deleted"},
		"job deleted":   {func(f cellOfJenkins) { f.ci.DeleteJob(f.plain) }, "INTERRUPTED", "it was deleted"},
		"job hidden":    {func(f cellOfJenkins) { f.ci.SetFaults(testjenkins.Faults{Hide: f.plain}) }, "INTERRUPTED", "hidden from the mite's user"},
		"folder hidden": {func(f cellOfJenkins) { f.ci.SetFaults(testjenkins.Faults{Hide: f.name}) }, "INTERRUPTED", "hidden from the mite's user"},
	} {
		t.Run(name, func(t *testing.T) {
			f := jenkinsFixture(t)
			f.start("a")
			id := f.runOf(f.plain, f.ci.Begin(f.plain, nil))
			taken := f.hold(id, "a")
			c.do(f)
			if f.ends(id, c.result, c.reason); taken() != (c.result == "INTERRUPTED") {
				t.Fatalf("the lock is taken: %v", taken())
			}
		})
	}
}

// A second run for the build would fire the job's upstream triggers twice.
func TestABuildThatShowsAgainKeepsItsRun(t *testing.T) {
	f := jenkinsFixture(t)
	f.start("a")
	id := f.building("plain")
	f.ci.SetFaults(testjenkins.Faults{Hide: f.name})
	f.ends(id, "INTERRUPTED", "hidden")
	f.until("the end of the task", func() bool { return f.runner.tasks.get(id) == nil })
	f.ci.SetFaults(testjenkins.Faults{})
	if got := f.runOf(f.plain, f.ci.Builds(f.plain)[0]); got != id {
		t.Fatalf("the build of run %s got a second one, %s", id, got)
	}
	f.ci.Finish(f.plain, 1, "SUCCESS")
	f.reach(id, pb.RunState_RUN_STATE_COMPLETED)
	f.ends(f.recorded("plain", 1).Id, "SUCCESS", "")
}

// looks waits until the mite has read a build this many more times.
func (f cellOfJenkins) looks(fullName string, number uint64, more int) {
	f.Helper()
	enough := f.build(fullName, number).Looks + more
	f.until("the mite to look", func() bool { return f.build(fullName, number).Looks >= enough })
}

func (f cellOfJenkins) build(fullName string, number uint64) testjenkins.Build {
	return f.ci.Builds(fullName)[number-1]
}

func TestAResultCountsOnlyOnceItIsFinal(t *testing.T) {
	f := jenkinsFixture(t)
	f.cfg.Poll = time.Second / 5 // so that the test is over long before the mite's patience
	f.start("a")
	id := f.building("plain")
	// The script had set currentBuild.result, and has now failed.
	f.ci.Edit(f.plain, 1, func(b *testjenkins.Build) { b.Building, b.Result = false, "SUCCESS" })
	enough := f.build(f.plain, 1).Looks + 2
	f.until("two looks", func() bool { return f.build(f.plain, 1).Looks >= enough || f.run(id).State == completed })
	f.ci.Finish(f.plain, 1, "FAILURE")
	f.ends(id, "FAILURE", "")
}

// Jenkins leaves a build so if it cannot load the build's program after a crash.
func TestABuildThatNeverGetsADurationEndsAllTheSame(t *testing.T) {
	f := jenkinsFixture(t)
	f.cfg.Poll /= 2
	f.start("a")
	id := f.building("plain")
	f.ci.Edit(f.plain, 1, func(b *testjenkins.Build) { b.Building, b.Result = false, "FAILURE" })
	f.ends(id, "FAILURE", "")
}

func TestJenkinsIsNotMadeToLoadAJobsHistory(t *testing.T) {
	f := jenkinsFixture(t)
	for range 500 {
		number := f.ci.Begin(f.plain, nil).Number
		f.ci.Finish(f.plain, number, "SUCCESS")
		f.ci.Edit(f.plain, number, func(b *testjenkins.Build) { b.Timestamp -= 2 * catchUp.Milliseconds() })
	}
	f.ci.Restart()
	f.start("a")
	f.until("the first look at the job", func() bool { return f.ci.Loaded(f.plain) > 0 })
	id := f.building("plain")
	f.ci.Finish(f.plain, 501, "SUCCESS")
	f.ends(id, "SUCCESS", "")
	f.ci.Begin(f.plain, nil)
	f.recorded("plain", 2)
	if loaded := f.ci.Loaded(f.plain); loaded != 3 {
		t.Fatalf("Jenkins has loaded %d builds", loaded)
	}
}
