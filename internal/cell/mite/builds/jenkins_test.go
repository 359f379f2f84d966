package builds

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi"
	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi/testjenkins"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// cellOfJenkins has the jobs "plain", with no parameters, and "tagged", which declares the run's id.
// A third lies outside the tenant's folder.
type cellOfJenkins struct {
	*fixture
	ci            *testjenkins.Server
	plain, tagged string
}

func jenkinsFixture(t *testing.T) cellOfJenkins {
	f := cellOfJenkins{fixture: newFixture(t), ci: testjenkins.Start(t)}
	f.cfg.Driver, f.cfg.JenkinsURL, f.cfg.JenkinsUser, f.cfg.JenkinsTokenFile = Jenkins, f.ci.URL, f.ci.User, f.ci.TokenFile
	f.plain, f.tagged = f.name+"/plain", f.name+"/tagged"
	f.ci.AddJob("seed")
	f.ci.AddJob(f.plain)
	f.ci.AddJob(f.tagged, "version", jenkinsapi.RunParameter)
	return f
}

func (f cellOfJenkins) waiting(n int) {
	f.Helper()
	f.until("Jenkins's queue", func() bool { return f.ci.Waiting() == n })
}

// building triggers a job, and has Jenkins start the build.
func (f cellOfJenkins) building(job string, parameters ...string) string {
	f.Helper()
	id := f.trigger(job, parameters...)
	f.until("a queue item", func() bool { return f.ci.Waiting() == 1 || f.run(id).State == completed })
	f.ci.Dispatch()
	f.reach(id, running)
	return id
}

func TestJenkinsBuildFromQueueToResult(t *testing.T) {
	f := jenkinsFixture(t)
	const job = "a b/feature%2Fx#1?é"
	fullName := f.name + "/" + job
	f.ci.AddJob(fullName, "version", "delay")
	f.start("a")
	for i, result := range []string{"SUCCESS", "UNSTABLE", "FAILURE", "ABORTED", "NOT_BUILT"} {
		id, number := f.trigger(job, "version=1 & 2=ü\n", "delay=0"), uint64(i+1)
		f.reach(id, queued)
		f.waiting(1)
		f.ci.Dispatch()
		// A result can be set while the build still runs.
		f.ci.Edit(fullName, number, func(b *testjenkins.Build) {
			b.Result, b.Artifacts = "SUCCESS", map[string]string{"dist/my app#1.tgz": "abc"}
		})
		f.reach(id, running)
		f.ci.Finish(fullName, number, result)
		run := f.ends(id, result, "")
		if got := f.ci.Builds(fullName)[i].Parameters; got["version"] != "1 & 2=ü\n" || got["delay"] != "0" {
			t.Fatalf("the build got %q", got)
		}
		if !strings.HasPrefix(run.Url, f.ci.URL) || len(run.Artifacts) != 1 || run.Artifacts[0].Path != "dist/my app#1.tgz" || run.Artifacts[0].Size != 3 {
			t.Fatalf("the run is %v", run)
		}
	}
}

func TestABurstOfFiveTriggersGivesFiveBuilds(t *testing.T) {
	for _, job := range []string{"plain", "tagged"} {
		t.Run(job, func(t *testing.T) {
			f := jenkinsFixture(t)
			f.start("a")
			var ids []string
			for _, key := range []string{"1", "2", "3", "2", "4", "5"} {
				run, err := f.user.Trigger(t.Context(), client.Trigger{Job: job, Key: key})
				if f.must(err); !slices.Contains(ids, run.Id) {
					ids = append(ids, run.Id)
				}
			}
			if job == "tagged" {
				f.waiting(5)
			}
			fullName := f.name + "/" + job
			f.until("five builds", func() bool { f.ci.Dispatch(); return len(f.ci.Builds(fullName)) >= 5 })
			results := []string{"SUCCESS", "UNSTABLE", "FAILURE", "ABORTED", "NOT_BUILT"}
			for i, result := range results {
				f.ci.Finish(fullName, uint64(i+1), result)
			}
			for i, id := range ids {
				f.ends(id, results[i], "")
			}
			if runs := f.runs(job); len(runs) != 5 || f.ci.Merges() != 0 || f.ci.Waiting() != 0 {
				t.Fatalf("%d runs, %d merges, and %d items in the queue", len(runs), f.ci.Merges(), f.ci.Waiting())
			}
		})
	}
}

func TestATargetThatFailsBeforeAnyoneLooks(t *testing.T) {
	for _, forgotten := range []bool{false, true} {
		t.Run(map[bool]string{false: "queue item known", true: "queue item forgotten"}[forgotten], func(t *testing.T) {
			f := jenkinsFixture(t)
			stop := f.start("a")
			id := f.trigger("plain")
			f.waiting(1)
			stop()
			f.ci.Dispatch()
			f.ci.Finish(f.plain, 1, "FAILURE")
			for range 50 {
				f.ci.Finish(f.plain, f.ci.Begin(f.plain, nil).Number, "SUCCESS")
			}
			if forgotten {
				f.ci.ForgetQueue()
			}
			f.start("a")
			if run, err := f.user.AwaitRun(t.Context(), id, nil); run.GetResult() != pb.RunResult_RUN_RESULT_FAILURE {
				t.Fatalf("the caller sees %v, %v", run, err)
			}
			f.ci.DeleteJob(f.plain)
			f.ends(id, "FAILURE", "")
		})
	}
}

func TestTriggersThatJenkinsCannotBuild(t *testing.T) {
	f := jenkinsFixture(t)
	f.ci.AddJob(f.name + "/folder/off")
	f.ci.Disable(f.name + "/folder/off")
	f.start("a")
	f.ends(f.trigger("absent"), "TRIGGER_FAILED", "NOT_FOUND: Jenkins has no job")
	f.ends(f.trigger("folder"), "TRIGGER_FAILED", "NOT_FOUND: in Jenkins")
	f.ends(f.trigger("folder/off"), "TRIGGER_FAILED", "is disabled")
	f.ends(f.trigger("plain", "version=1"), "TRIGGER_FAILED", `INVALID_ARGUMENT: the job does not take the parameter "version"`)
	f.ends(f.trigger("tagged", "Version=1"), "TRIGGER_FAILED", "it declares [version]")
	cancelled := f.trigger("plain")
	f.waiting(1)
	f.ci.CancelQueue()
	f.ends(cancelled, "ABORTED", "cancelled in Jenkins's queue")
	lost := f.trigger("plain")
	f.waiting(1)
	f.ci.ForgetQueue()
	f.ends(lost, "TRIGGER_FAILED", "NOT_FOUND: Jenkins has forgotten queue item")
	f.ci.SetFaults(testjenkins.Faults{Veto: true})
	f.ends(f.trigger("plain"), "TRIGGER_FAILED", "kept the build out of the queue")
}

func TestAJobIsBuiltOnlyUnderItsExactName(t *testing.T) {
	f := jenkinsFixture(t)
	deploy := f.name + "/ci/deploy"
	f.ci.AddJob(deploy)
	f.start("a")
	for _, job := range []string{"ci/Deploy", "CI/deploy", "cı/deploy", "ci/%64eploy"} {
		f.ends(f.trigger(job), "TRIGGER_FAILED", `it would take that for "`+deploy+`"`)
	}
	if f.ci.Waiting() != 0 {
		t.Fatal("a build was queued")
	}
	f.building("ci/deploy")
	_, refused := f.runner.RunOf(t.Context(), Build{FullName: f.name + "/ci/Deploy", Number: 1, StartedMs: 1})
	if refused.GetCode() != pb.Code_CODE_NOT_FOUND {
		t.Fatalf("a build that misspells its job gets %v", refused)
	}
}

func TestAControllerTenantCannotReachATeamsFolderByCase(t *testing.T) {
	f := jenkinsFixture(t)
	controller, team := "ns/"+f.name, f.name+"-ci"
	// Jenkins has room for only one of the two spellings, so this is the Team's folder.
	miscased := strings.ToUpper(team) + "/deploy"
	f.ci.AddJob(miscased)
	f.place(2, f.name, team, controller)
	f.start("a")
	f.user = shared.For(t).Client(client.Config{Tenant: controller})
	for _, job := range []string{strings.ToUpper(f.name) + "/plain", miscased, f.name + "-cı/deploy"} {
		f.ends(f.trigger(job), "TRIGGER_FAILED", "differs only in case")
	}
	if f.ci.Waiting() != 0 {
		t.Fatal("a build was queued")
	}
	f.building("seed")
}

func TestEmptyAnswersOfJenkinsEndNothing(t *testing.T) {
	for name, c := range map[string]struct {
		blank, warning string
	}{
		"null":     {"null", "it is empty"},
		"no field": {"{}", "it is empty"},
		"no items": {"", "sees no job or folder"},
	} {
		t.Run(name, func(t *testing.T) {
			f := jenkinsFixture(t)
			f.ci.DeleteJob("seed")
			f.start("a")
			under := f.building("plain")
			taken, waiting := f.hold(under, "a"), f.trigger("tagged")
			f.until("the queue item", func() bool { return strings.Contains(f.logs.String(), `"queued a build" run=`+waiting) })
			f.ci.SetFaults(testjenkins.Faults{Blank: c.blank, Hide: f.name})
			late := f.trigger("plain")
			for _, id := range []string{under, waiting} {
				warned := regexp.MustCompile("cannot follow a build.*" + id + ".*" + c.warning)
				f.until("a warning", func() bool { return warned.MatchString(f.logs.String()) || f.run(id).State > running })
			}
			f.reach(under, running)
			f.reach(waiting, queued)
			if f.reach(late, pending); !taken() {
				t.Fatal("the lock was freed")
			}
			f.ci.SetFaults(testjenkins.Faults{})
			f.ci.Finish(f.plain, 1, "SUCCESS")
			f.ends(under, "SUCCESS", "")
			f.reach(late, queued)
		})
	}
}

func TestAJenkinsThatComesBackBetweenTwoQuestionsEndsNothing(t *testing.T) {
	f := jenkinsFixture(t)
	f.start("a")
	hidden := testjenkins.Faults{Hide: f.name, ShowOnProbe: true}
	f.ci.SetFaults(hidden)
	id := f.building("plain")

	f.ci.SetFaults(hidden)
	f.ci.Finish(f.plain, 1, "SUCCESS")
	f.until("the run to move on", func() bool { return f.run(id).State > running })
	if run := f.run(id); run.Result != pb.RunResult_RUN_RESULT_SUCCESS {
		t.Fatal(run)
	}

	b := f.ci.Begin(f.plain, nil)
	f.ci.SetFaults(hidden)
	if _, refused := f.runner.RunOf(t.Context(), Build{FullName: f.plain, Number: b.Number, StartedMs: 1}); refused != nil {
		t.Error(refused)
	}
}

func TestALostAnswerIsNeverAskedForAgain(t *testing.T) {
	f := jenkinsFixture(t)
	f.ci.SetFaults(testjenkins.Faults{LoseAnswers: true})
	f.start("a")
	id := f.building("tagged")
	f.ci.Finish(f.tagged, 1, "SUCCESS")
	f.ends(id, "SUCCESS", "")
	f.ends(f.trigger("plain"), "TRIGGER_FAILED", "UNAVAILABLE: cannot learn whether Jenkins started the build")
	if f.ci.Waiting() != 1 || f.ci.Merges() != 0 {
		t.Fatalf("%d items in the queue, and %d merges", f.ci.Waiting(), f.ci.Merges())
	}
}

func TestJenkinsTakesUpWhatAKilledMiteLeft(t *testing.T) {
	f := jenkinsFixture(t)
	claimed, unknown, sent, foreign := f.trigger("plain"), f.trigger("tagged"), f.trigger("tagged"), f.trigger("tagged")
	f.leave(claimed, "a")
	f.leave(unknown, "a", &pb.ReportRunRequest{State: queued, Ref: (&ref{from: 1}).String()})
	f.leave(sent, "old", &pb.ReportRunRequest{State: queued, Ref: (&ref{from: 1}).String()})
	f.leave(foreign, "old", &pb.ReportRunRequest{State: running, Ref: (&ref{from: 1, item: 1, build: mark{1, 5}}).String()})
	f.ci.Finish(f.tagged, f.ci.Begin(f.tagged, map[string]string{jenkinsapi.RunParameter: sent}).Number, "UNSTABLE")
	f.start("a")
	f.ends(sent, "UNSTABLE", "")
	f.ends(unknown, "TRIGGER_FAILED", "cannot learn whether Jenkins started the build")
	f.reach(claimed, queued)
	f.waiting(1)
	f.reach(foreign, running)
}

func TestRunsWaitOutAnOutageOfJenkins(t *testing.T) {
	f := jenkinsFixture(t)
	f.start("a")
	under := f.building("tagged")
	f.ci.SetFaults(testjenkins.Faults{Starting: true})
	f.until("a warning", func() bool {
		return strings.Contains(f.logs.String(), "no trigger is taken") && strings.Contains(f.logs.String(), "cannot follow a build")
	})
	late := f.trigger("plain")
	f.ci.Finish(f.tagged, 1, "SUCCESS")
	f.ci.SetFaults(testjenkins.Faults{})
	f.ends(under, "SUCCESS", "")
	f.reach(late, queued)
}

func TestOneJobsBacklogHidesNoOther(t *testing.T) {
	f := jenkinsFixture(t)
	for range fullPoll + 2 {
		f.trigger("plain")
	}
	other := f.trigger("tagged")
	f.start("a")
	f.reach(other, queued)
	f.waiting(2)
}

func TestReloadJenkins(t *testing.T) {
	f := jenkinsFixture(t)
	f.start("a")
	if err := f.runner.Jenkins().Reload(t.Context()); err != nil || f.ci.Reloads() != 1 {
		t.Fatalf("%d reloads, %v", f.ci.Reloads(), err)
	}
}
