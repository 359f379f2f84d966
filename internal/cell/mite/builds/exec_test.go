package builds

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// execFixture has the tenant's folder hold the jobs, each given on one line.
func execFixture(t *testing.T, jobs ...string) *fixture {
	f := newFixture(t)
	f.cfg.Driver, f.cfg.StateDir = Exec, filepath.Join(f.dir, "state")
	f.items("- kind: folder\n  name: TENANT\n  items:\n  - " + strings.Join(jobs, "\n  - "))
	return f
}

const (
	counted = `{name: count, definition: {script: 'echo $VARROA_RUN_ID >> DIR/starts'}}`
	gated   = `{name: gated, definition: {script: 'echo $VARROA_RUN_ID >> DIR/starts; until test -e DIR/go; do sleep 0.05; done'}}`
)

func (f *fixture) startedOnce(ids ...string) {
	f.Helper()
	if got := strings.Fields(f.file("starts")); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(ids))) {
		f.Fatalf("the builds that started are %v, and not %v", got, ids)
	}
}

func TestExecResults(t *testing.T) {
	f := execFixture(t,
		`{name: exit, definition: {script: 'exit $status'}, exec: {unstableStatus: 3}}`,
		`{name: slow, exec: {command: [sleep, "600"], timeout: 100ms}}`,
		`{name: absent, exec: {command: [no-such-program]}}`,
		`{name: near, exec: {command: [./near.sh]}}`,
		`{name: bare, definition: {script: "true"}, exec: {artifacts: ["*.zip"]}}`,
		`{name: empty}`)
	f.must(os.WriteFile(filepath.Join(f.dir, "near.sh"), []byte("#!/bin/sh\nexit 7\n"), 0o700))
	f.start("a")
	cases := []struct{ id, result, reason string }{
		{f.trigger("exit", "status=0"), "SUCCESS", ""},
		{f.trigger("exit", "status=3"), "UNSTABLE", "status 3"},
		{f.trigger("exit", "status=4"), "FAILURE", "status 4"},
		{f.trigger("slow"), "ABORTED", "timeout of 100ms"},
		{f.trigger("absent"), "FAILURE", `cannot run "no-such-program"`},
		{f.trigger("near"), "FAILURE", "status 7"},
		{f.trigger("bare"), "SUCCESS", "no file matches exec.artifacts"},
		{f.trigger("empty"), "TRIGGER_FAILED", "NOT_FOUND: the items file"},
		{f.trigger("Exit"), "TRIGGER_FAILED", "NOT_FOUND: the items file"},
		{f.trigger("unknown"), "TRIGGER_FAILED", "NOT_FOUND: the items file"},
		{f.trigger("exit", "LD_PRELOAD=x"), "TRIGGER_FAILED", "INVALID_ARGUMENT: no parameter may set the variable LD_PRELOAD"},
	}
	for _, c := range cases {
		f.ends(c.id, c.result, c.reason)
	}
}

func TestExecGivesVariablesAndKeepsTheLog(t *testing.T) {
	f := execFixture(t, `{name: deep, items: [{name: env, definition: {script: 'env; echo complaint >&2'}, exec: {parameters: {version: "0", color: red}}}]}`,
		`{name: own, definition: {script: 'test "$BUILD_URL" = mine'}}`)
	f.start("a")
	id := f.trigger("deep/env", "version=1.4 $(exit 1) `x` 'q'")
	url := f.ends(id, "SUCCESS", "").Url
	log, err := os.ReadFile(strings.TrimPrefix(url, "file://"))
	f.must(err)
	for _, want := range []string{
		"BUILD_URL=" + url,
		"VARROA_RUN_ID=" + id, "VARROA_TENANT=" + f.name, "VARROA_JOB=deep/env", "VARROA_JOB_NAME=" + f.name + "/deep/env", "VARROA_BUILD_NUMBER=1",
		"VARROA_MITE_URL=http://mite.test", "VARROA_MITE_TOKEN_FILE=/token", "version=1.4 $(exit 1) `x` 'q'", "color=red", "complaint",
	} {
		if !slices.Contains(strings.Split(string(log), "\n"), want) {
			t.Errorf("the log lacks the line %s", want)
		}
	}
	f.ends(f.trigger("own", "BUILD_URL=mine"), "SUCCESS", "")
}

func TestArtifactsWithoutTheS3Tier(t *testing.T) {
	f := execFixture(t, `{name: pack, exec: {artifacts: ["dist/**"]}, definition: {script: 'mkdir -p dist/a; printf abc > dist/a/app; touch other; ln -s DIR/items.yaml dist/link; ln -s DIR dist/dir'}}`)
	f.start("a")
	run := f.ends(f.trigger("pack"), "SUCCESS", "")
	if a := run.Artifacts; len(a) != 1 || a[0].Path != "dist/a/app" || a[0].Size != 3 || !strings.HasPrefix(a[0].Sha256, "ba7816bf") {
		t.Fatalf("the artifacts are %v", a)
	}
	if _, err := f.user.ArtifactURL(t.Context(), run.Id, "dist/a/app"); err == nil || !strings.Contains(err.Error(), "recordStore.blobs.mode") {
		t.Fatalf("a copy gets %v", err)
	}
	f.until("the workspace to go", func() bool {
		_, err := os.Stat(filepath.Join(f.cfg.StateDir, "runs", run.Id, "workspace"))
		return errors.Is(err, os.ErrNotExist)
	})
}

func TestMaxBuildsLeavesTheRestUnclaimed(t *testing.T) {
	f := execFixture(t, gated)
	f.cfg.MaxBuilds = 2
	ids := []string{f.trigger("gated"), f.trigger("gated"), f.trigger("gated")}
	f.start("a")
	f.until("two builds", func() bool { return len(strings.Fields(f.file("starts"))) >= 2 })
	f.startedOnce(ids[:2]...)
	if run := f.run(ids[2]); run.Cell != "" {
		t.Fatalf("the third run was claimed: %v", run)
	}
	f.must(os.WriteFile(filepath.Join(f.dir, "go"), nil, 0o600))
	f.ends(ids[2], "SUCCESS", "")
}

func TestAnOutcomeThatCannotBeWrittenStillCounts(t *testing.T) {
	f := execFixture(t, `{name: block, definition: {script: 'mkdir ../outcome.json; exit 3'}}`)
	f.start("a")
	f.ends(f.trigger("block"), "FAILURE", "status 3")
}

func TestStoppingTheMiteAbortsItsBuilds(t *testing.T) {
	f := execFixture(t, gated)
	stop := f.start("a")
	id := f.trigger("gated")
	f.until("the build", func() bool { return f.file("starts") != "" })
	taken := f.hold(id, "a")
	stop()
	if f.ends(id, "ABORTED", "its mite stopped"); taken() {
		t.Fatal("the lock is still taken")
	}
}

func TestLocksOutlastAStepLeftInTheBackground(t *testing.T) {
	const step = `(trap "echo yes > DIR/stopping" TERM; echo yes > DIR/ready; until test -e DIR/done; do sleep 0.02 || :; done) &`
	f := execFixture(t, `{name: litter, definition: {script: '`+step+` until test -e DIR/go; do sleep 0.02; done'}}`)
	f.start("a")
	id := f.trigger("litter")
	f.until("the step", func() bool { return f.file("ready") != "" })
	taken := f.hold(id, "a")
	f.must(os.WriteFile(filepath.Join(f.dir, "go"), nil, 0o600))
	if f.until("the step to be told to stop", func() bool { return f.file("stopping") != "" }); !taken() {
		t.Fatal("the lock was freed while the step was at work")
	}
	f.must(os.WriteFile(filepath.Join(f.dir, "done"), nil, 0o600))
	if f.ends(id, "SUCCESS", ""); taken() {
		t.Fatal("the lock is still taken")
	}
}

func TestExecTakesUpWhatAKilledMiteLeft(t *testing.T) {
	f := execFixture(t, counted)
	claimed, announced, inherited, wiped, begun, foreign := f.trigger("count"), f.trigger("count"), f.trigger("count"), f.trigger("count"), f.trigger("count"), f.trigger("count")
	f.leave(claimed, "a")
	f.leave(foreign, "old")
	f.leave(inherited, "old", &pb.ReportRunRequest{State: running})
	for _, id := range []string{announced, wiped, begun} {
		f.leave(id, "a", &pb.ReportRunRequest{State: running})
	}
	for _, id := range []string{announced, inherited, begun} {
		f.must(os.MkdirAll(filepath.Join(f.cfg.StateDir, "runs", id), 0o700))
	}
	f.must(os.WriteFile(filepath.Join(f.cfg.StateDir, "runs", begun, "log"), nil, 0o600))
	taken := f.hold(begun, "a")
	f.start("a")
	for _, id := range []string{claimed, announced, inherited} {
		f.ends(id, "SUCCESS", "")
	}
	f.ends(wiped, "INTERRUPTED", "cannot learn whether the build started")
	if f.ends(begun, "INTERRUPTED", "may still be running"); !taken() {
		t.Fatal("a lock was freed without proof")
	}
	f.reach(foreign, pending)
	f.startedOnce(claimed, announced, inherited)
}

func TestTwoInstancesStartEachRunOnce(t *testing.T) {
	f := execFixture(t, counted)
	f.start("a")
	if _, err := New(f.cfg, f.cell("b"), API{}); err == nil || !strings.Contains(err.Error(), "--state-dir") {
		t.Fatalf("sharing a state directory gives %v", err)
	}
	f.cfg.StateDir += "2"
	f.start("b")
	var ids []string
	for range 8 {
		ids = append(ids, f.trigger("count"))
	}
	for _, id := range ids {
		f.ends(id, "SUCCESS", "")
	}
	f.startedOnce(ids...)
}

// unreliable loses two of each three claims and reports: one on the way out, one on the way back.
type unreliable struct {
	pb.RecorderServiceClient
	calls atomic.Int32
}

func lose[Request, Answer any](ctx context.Context, u *unreliable, send method[Request, *Answer], request Request) (*Answer, error) {
	switch u.calls.Add(1) % 3 {
	case 0:
		return send(ctx, request)
	case 2:
		_, _ = send(ctx, request)
	}
	return nil, refusal.Err(refusal.Unavailable("lost"))
}

func (u *unreliable) ClaimRun(ctx context.Context, r *pb.ClaimRunRequest, _ ...grpc.CallOption) (*pb.ClaimRunResponse, error) {
	return lose(ctx, u, u.RecorderServiceClient.ClaimRun, r)
}

func (u *unreliable) ReportRun(ctx context.Context, r *pb.ReportRunRequest, _ ...grpc.CallOption) (*pb.ReportRunResponse, error) {
	return lose(ctx, u, u.RecorderServiceClient.ReportRun, r)
}

func TestLostCallsAreRepeated(t *testing.T) {
	f := execFixture(t, counted)
	f.recorder = func(c pb.RecorderServiceClient) pb.RecorderServiceClient {
		return &unreliable{RecorderServiceClient: c}
	}
	f.start("a")
	id := f.trigger("count")
	f.ends(id, "SUCCESS", "")
	f.startedOnce(id)
}

// outdated answers the first read of a run as a node does that has yet to be upgraded.
type outdated struct {
	pb.RecorderServiceClient
	upgraded atomic.Bool
}

func (o *outdated) GetRun(ctx context.Context, r *pb.GetRunRequest, _ ...grpc.CallOption) (*pb.GetRunResponse, error) {
	if !o.upgraded.Swap(true) {
		return nil, refusal.Err(refusal.New(pb.Code_CODE_UPGRADE_PENDING, "upgrade n1"))
	}
	return o.RecorderServiceClient.GetRun(ctx, r)
}

func TestAPendingUpgradeFailsNoRun(t *testing.T) {
	f := execFixture(t, counted)
	f.recorder = func(c pb.RecorderServiceClient) pb.RecorderServiceClient { return &outdated{RecorderServiceClient: c} }
	id := f.trigger("count")
	f.leave(id, "a")
	f.start("a")
	f.ends(id, "SUCCESS", "")
}

func TestAControllerTenantCannotBuildInATeamsFolder(t *testing.T) {
	f := execFixture(t, counted)
	controller := "ns/" + f.name
	f.place(2, f.name, controller)
	f.start("a")
	f.user = shared.For(t).Client(client.Config{Tenant: controller})
	f.ends(f.trigger(f.name+"/count"), "TRIGGER_FAILED", "FENCED: on cell")
	f.ends(f.trigger(strings.ToUpper(f.name)+"/count"), "TRIGGER_FAILED", "FENCED: on cell")
	f.startedOnce()
}

func TestRunOfChecksARunID(t *testing.T) {
	f := execFixture(t, gated)
	f.start("a")
	id := f.trigger("gated")
	f.reach(id, running)
	if run, refused := f.runner.RunOf(t.Context(), Build{FullName: f.name + "/gated", RunID: id}); run.GetId() != id {
		t.Fatalf("the build's own id gives %v, %v", run, refused)
	}
	if _, refused := f.runner.RunOf(t.Context(), Build{FullName: f.name + "/other", RunID: id}); refused.GetCode() != pb.Code_CODE_NOT_FOUND {
		t.Fatalf("another job's id gives %v", refused)
	}
}

func TestOldFoldersArePruned(t *testing.T) {
	f := execFixture(t, counted)
	runs := filepath.Join(f.cfg.StateDir, "runs")
	open := f.trigger("count")
	f.leave(open, "a", &pb.ReportRunRequest{State: interrupted})
	f.must(os.MkdirAll(filepath.Join(runs, open), 0o700))
	for i := range keptRuns + 2 {
		f.must(os.MkdirAll(filepath.Join(runs, fmt.Sprintf("f%03d", i)), 0o700))
	}
	runner, err := New(f.cfg, f.cell("a"), API{})
	f.must(err)
	defer runner.driver.close()
	if d, ok := runner.driver.(*execDriver); ok {
		d.prune(t.Context())
	}
	if left, _ := os.ReadDir(runs); len(left) != keptRuns+1 || left[0].Name() != open || left[1].Name() != "f002" {
		t.Fatalf("%d folders are left, from %v on", len(left), left[:2])
	}
}
