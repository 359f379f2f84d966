package builds

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi/testjenkins"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// sharedCell has a second tenant, whose first build of the job theirs is the intruder.
type sharedCell struct {
	cellOfJenkins
	theirs   string
	intruder testjenkins.Cause
	flaky    *flakyRecorder
}

// flakyRecorder can refuse the calls that recording and auditing a build take.
type flakyRecorder struct {
	pb.RecorderServiceClient
	down   atomic.Bool
	cancel atomic.Pointer[pb.Refusal]
}

func (r *flakyRecorder) ListRuns(
	ctx context.Context, in *pb.ListRunsRequest, _ ...grpc.CallOption,
) (*pb.ListRunsResponse, error) {
	for r.down.Load() && ctx.Err() == nil {
		pace.Sleep(ctx, time.Millisecond)
	}
	return r.RecorderServiceClient.ListRuns(ctx, in)
}

func (r *flakyRecorder) RecordRun(
	ctx context.Context, in *pb.RecordRunRequest, _ ...grpc.CallOption,
) (*pb.RecordRunResponse, error) {
	if r.down.Load() {
		return nil, refusal.Err(refusal.Unavailable("down"))
	}
	return r.RecorderServiceClient.RecordRun(ctx, in)
}

func (r *flakyRecorder) CancelRun(
	ctx context.Context, in *pb.CancelRunRequest, _ ...grpc.CallOption,
) (*pb.CancelRunResponse, error) {
	if refused := r.cancel.Load(); refused != nil {
		return nil, refusal.Err(refused)
	}
	return r.RecorderServiceClient.CancelRun(ctx, in)
}

func sharedJenkins(t *testing.T) sharedCell {
	f := sharedCell{cellOfJenkins: quickJenkins(t), flaky: &flakyRecorder{}}
	f.theirs = f.name + "-other/ci/pipeline"
	f.intruder = testjenkins.ByBuildStep(f.theirs, 1)
	f.place(2, f.name, f.name+"-other")
	f.recorder = func(c pb.RecorderServiceClient) pb.RecorderServiceClient {
		f.flaky.RecorderServiceClient = c
		return f.flaky
	}
	return f
}

func (f sharedCell) reason() string {
	return "cross-tenant triggers go through Varroa. Another tenant's build, " + f.theirs + " #1, started this one directly"
}

// refused requires that the job's only run ends as an intruder's, and is audited once.
func (f sharedCell) refused(job string) *pb.Run {
	f.Helper()
	run := f.ends(f.recorded(job, 1).Id, "ABORTED", f.reason())
	var reasons []string
	for entry, err := range f.user.Audit(f.Context()) {
		if f.must(err); entry.Run == run.Id && entry.Action == "run.cancelled" && entry.Tenant == f.name {
			reasons = append(reasons, entry.Reason)
		}
	}
	if len(reasons) != 1 || !strings.HasPrefix(reasons[0], f.reason()) {
		f.Fatalf("the audit log has %q", reasons)
	}
	return run
}

func TestAnotherTenantsQueueItemIsCancelledWithoutTheRecorder(t *testing.T) {
	f := sharedJenkins(t)
	f.flaky.down.Store(true)
	f.ci.SetFaults(testjenkins.Faults{LoseAnswers: true})
	f.start("a")
	f.ci.Schedule(f.plain, f.intruder)
	f.waiting(0)
	f.flaky.down.Store(false)
	f.refused("plain")
}

func TestAnotherTenantsBuildIsStoppedWithoutTheRecorder(t *testing.T) {
	for name, begin := range map[string]func(sharedCell){
		"with no quiet period": func(f sharedCell) { f.ci.Begin(f.plain, nil, f.intruder) },
		"by a trigger of Jenkins's own": func(f sharedCell) {
			f.ci.Begin(f.plain, nil, testjenkins.ByUpstreamTrigger(f.theirs, 1), f.intruder)
		},
		"as its item is cancelled": func(f sharedCell) {
			f.ci.SetFaults(testjenkins.Faults{StartOnCancel: true})
			f.ci.Schedule(f.plain, f.intruder)
			f.waiting(0)
		},
		"before it has its causes": func(f sharedCell) {
			f.ci.Begin(f.plain, nil)
			f.until("a look", func() bool { return f.build(f.plain, 1).Looks > 0 })
			f.ci.Edit(f.plain, 1, func(b *testjenkins.Build) { b.Causes = []testjenkins.Cause{f.intruder} })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := sharedJenkins(t)
			f.flaky.down.Store(true)
			f.start("a")
			begin(f)
			f.interrupted(f.plain, 1)
			f.flaky.down.Store(false)
			f.stoppedOnce(f.plain, 1)
			f.reach(f.recorded("plain", 1).Id, running)
			f.ci.Finish(f.plain, 1, "ABORTED")
			f.refused("plain")
		})
	}
}

func TestNothingFollowsFromAnotherTenantsBuildThatWasTooQuick(t *testing.T) {
	f := sharedJenkins(t)
	f.items(`[{name: TENANT, items: [{name: tagged, triggers: [varroaUpstream: {tenant: TENANT, job: plain, result: FAILURE}]}]}]`)
	f.start("a")
	f.until("the export", func() bool { return f.producerOf("tagged") == "plain" })
	f.ci.SetFaults(testjenkins.Faults{Hide: f.plain})
	f.ci.Begin(f.plain, nil, f.intruder)
	f.ci.Edit(f.plain, 1, func(b *testjenkins.Build) { b.Artifacts = map[string]string{"app": "abc"} })
	f.ci.Finish(f.plain, 1, "SUCCESS")
	f.ci.SetFaults(testjenkins.Faults{})
	run := f.refused("plain")
	_, succeeded, err := f.user.LastSuccessful(t.Context(), "", "plain")
	if f.must(err); succeeded || len(run.Artifacts) > 0 || len(f.runs("tagged")) > 0 {
		t.Fatalf("the run is %v, and it has fired %v", run, f.runs("tagged"))
	}
}

func TestAnotherTenantsBuildGetsNoRunToTakeLocksWith(t *testing.T) {
	f := sharedJenkins(t)
	f.cfg.Poll = time.Hour // so only the call can have stopped it
	f.start("a")
	f.until("the first look at Jenkins", f.runner.ready)
	b := f.ci.Begin(f.plain, nil, f.intruder)
	for range 2 {
		_, refused := f.runner.RunOf(t.Context(), Build{FullName: f.plain, Number: 1, StartedMs: b.Timestamp})
		if refused.GetCode() != pb.Code_CODE_CROSS_TENANT || refused.Message != f.reason() || f.build(f.plain, 1).Stops != 1 {
			t.Fatalf("got %v, and the build is %+v", refused, f.build(f.plain, 1))
		}
	}
}

func TestABuildThatWasRecordedBeforeItHadItsCausesIsAudited(t *testing.T) {
	f := sharedJenkins(t)
	f.start("a")
	f.ci.Begin(f.plain, nil)
	f.recorded("plain", 1)
	f.ci.Edit(f.plain, 1, func(b *testjenkins.Build) { b.Causes = []testjenkins.Cause{f.intruder} })
	f.ci.Finish(f.plain, 1, "SUCCESS")
	f.refused("plain")
}

func TestTheNextMiteAuditsWhatOneHasOnlyRecorded(t *testing.T) {
	f := sharedJenkins(t)
	f.flaky.cancel.Store(refusal.Unavailable("down"))
	stop := f.start("a")
	f.ci.Schedule(f.plain, f.intruder)
	f.recorded("plain", 1)
	stop()
	f.ci.Restart()
	f.flaky.cancel.Store(nil)
	f.start("a")
	f.refused("plain")
}

func TestAnOlderClusterGetsTheReasonWithoutTheAudit(t *testing.T) {
	f := sharedJenkins(t)
	f.flaky.cancel.Store(refusal.New(pb.Code_CODE_UPGRADE_PENDING, "too old"))
	f.start("a")
	f.ci.Begin(f.plain, nil, f.intruder)
	f.interrupted(f.plain, 1)
	f.ci.Finish(f.plain, 1, "SUCCESS")
	f.ends(f.recorded("plain", 1).Id, "ABORTED", f.reason())
}

func TestWhoIsAnIntruder(t *testing.T) {
	f := sharedJenkins(t)
	f.start("a")
	type causes = []testjenkins.Cause
	for name, rightful := range map[string]causes{
		"own-tenant": {testjenkins.ByBuildStep(f.tagged, 1)},
		"no-tenant":  {testjenkins.ByBuildStep("seed", 1)},
		"rebuild":    testjenkins.ByRebuild(f.name+"/rebuild", testjenkins.Build{Number: 1, Causes: causes{f.intruder}}),
		"replay":     testjenkins.ByReplay(),
		"merged":     {f.intruder, testjenkins.ByUser()},
	} {
		fullName := f.name + "/" + name
		f.ci.AddJob(fullName)
		f.ci.Schedule(fullName, rightful...)
		// Once the guard has dealt with a later item, it has seen this one.
		f.ci.Schedule(f.plain, testjenkins.ByBuildStep(f.name+"-other/"+strings.Repeat("long", 1000), 1))
		f.until("the guard", func() bool { return f.ci.Waiting() < 2 })
		if f.ci.Dispatch(); len(f.ci.Builds(fullName)) != 1 {
			t.Fatalf("%s was cancelled", name)
		}
		id := f.runOf(fullName, f.build(fullName, 1))
		f.looks(fullName, 1, 3)
		f.ci.Finish(fullName, 1, "SUCCESS")
		if f.ends(id, "SUCCESS", ""); f.build(fullName, 1).Stops != 0 {
			t.Fatalf("%s was stopped", name)
		}
	}
	f.ends(f.recorded("plain", 5).Id, "ABORTED", "longlong")
}

func TestAControllerTenantIsAnotherTenant(t *testing.T) {
	f := sharedJenkins(t)
	f.place(3, f.name, "ns/"+f.name)
	f.theirs = "seed"
	f.start("a")
	f.ci.Schedule(f.plain, testjenkins.ByBuildStep("seed", 1))
	f.refused("plain")
}

func TestATeamMayScanItsOwnFolderBesideAControllerTenant(t *testing.T) {
	f := sharedJenkins(t)
	f.place(3, f.name, "ns/"+f.name)
	f.start("a")
	f.ci.AddJob(f.name) // in the queue, a folder's scan looks like a job
	f.ci.Schedule(f.name, testjenkins.ByBuildStep(f.plain, 1))
	f.theirs = "seed"
	f.ci.Schedule(f.plain, testjenkins.ByBuildStep("seed", 1))
	f.refused("plain")
	if f.ci.Waiting() != 1 {
		t.Fatal("the scan was cancelled")
	}
}

func FuzzRef(f *testing.F) {
	f.Add("jenkins from=1 item=2 build=3 at=4")
	f.Add("jenkins from=0 item=2 build=0 at=0 intruder=a/b intruder=c #1")
	f.Fuzz(func(t *testing.T, text string) {
		if first := parseRef(text); *parseRef(first.String()) != *first {
			t.Fatalf("%q is read as %v", text, first)
		}
	})
}
