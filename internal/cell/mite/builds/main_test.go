package builds

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/mite/builds/warden"
	"github.com/varroa-fleet/recorder/internal/cell/mite/cell"
	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	pending     = pb.RunState_RUN_STATE_PENDING
	queued      = pb.RunState_RUN_STATE_QUEUED
	running     = pb.RunState_RUN_STATE_RUNNING
	interrupted = pb.RunState_RUN_STATE_INTERRUPTED
	completed   = pb.RunState_RUN_STATE_COMPLETED
)

var (
	shared   cluster.Shared
	fixtures atomic.Int32
)

func TestMain(m *testing.M) {
	if warden.Called() {
		os.Exit(warden.Main())
	}
	status := m.Run()
	shared.Stop()
	os.Exit(status)
}

// fixture is a tenant with a cell of the same name, on the shared cluster.
type fixture struct {
	*testing.T
	name, dir string
	user      *client.Client
	cfg       Config
	// recorder, if set, stands between the next mite and the recorder.
	recorder func(pb.RecorderServiceClient) pb.RecorderServiceClient
	runner   *Runner
	logs     logs
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, name: fmt.Sprintf("t%d", fixtures.Add(1)), dir: t.TempDir()}
	f.cfg = Config{Poll: 40 * time.Millisecond}
	f.user = shared.For(t).Client(client.Config{Tenant: f.name})
	f.place(1, f.name)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the mite's log:\n%s", f.logs.String())
		}
	})
	return f
}

func (f *fixture) place(generation int, tenants ...string) {
	f.Helper()
	objects, err := manifest.Load([]string{"-"}, strings.NewReader(fmt.Sprintf(
		"{apiVersion: varroa.dev/v1alpha1, kind: Placement, metadata: {name: %s}, spec: {generation: %d, tenants: [{name: %s}]}}",
		f.name, generation, strings.Join(tenants, "}, {name: "))))
	f.must(err)
	_, err = f.user.Apply(f.Context(), objects...)
	f.must(err)
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) cell(instance string) *cell.Cell {
	return cell.New(f.name, instance, shared.For(f).Client(client.Config{}), slog.New(slog.NewTextHandler(&f.logs, nil)))
}

// start runs a mite's builds in this process.
func (f *fixture) start(instance string) (stop func()) {
	f.Helper()
	c := f.cell(instance)
	if f.recorder != nil {
		c.Recorder = f.recorder(c.Recorder)
	}
	runner, err := New(f.cfg, c, API{URL: "http://mite.test", TokenFile: "/token"})
	f.must(err)
	f.runner = runner
	ctx, cancel := context.WithCancel(context.Background())
	var parts sync.WaitGroup
	parts.Go(func() { c.Follow(ctx) })
	parts.Go(func() { runner.Run(ctx) })
	stop = func() { cancel(); parts.Wait() }
	f.Cleanup(stop)
	f.until("the Placement", func() bool { config, _ := c.Config(); return config != nil })
	return stop
}

// items replaces the items file. In the text, TENANT is the tenant, and DIR the test's folder.
func (f *fixture) items(text string) {
	f.Helper()
	path := filepath.Join(f.dir, "items.yaml")
	f.must(os.WriteFile(path+".new", []byte(strings.NewReplacer("TENANT", f.name, "DIR", f.dir).Replace(text)), 0o600))
	f.must(os.Rename(path+".new", path))
	f.cfg.Items = path
}

func (f *fixture) trigger(job string, parameters ...string) string {
	f.Helper()
	values := map[string]string{}
	for _, p := range parameters {
		name, value, _ := strings.Cut(p, "=")
		values[name] = value
	}
	run, err := f.user.Trigger(f.Context(), client.Trigger{Job: job, Parameters: values})
	f.must(err)
	return run.Id
}

func (f *fixture) run(id string) *pb.Run {
	f.Helper()
	run, err := f.user.GetRun(f.Context(), id)
	f.must(err)
	return run
}

func (f *fixture) runs(job string) (runs []*pb.Run) {
	f.Helper()
	for run, err := range f.user.Runs(f.Context(), client.RunFilter{Job: job}) {
		f.must(err)
		runs = append(runs, run)
	}
	return runs
}

func (f *fixture) until(what string, holds func() bool) {
	f.Helper()
	cluster.Eventually(f, func() error {
		if !holds() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

// reach waits until a run has come as far as a state, and requires it to be in just that one.
func (f *fixture) reach(id string, state pb.RunState) (run *pb.Run) {
	f.Helper()
	f.until(state.String(), func() bool { run = f.run(id); return run.State >= state })
	if run.State != state {
		f.Fatalf("the run is not %s: %v", state, run)
	}
	return run
}

func (f *fixture) ends(id, result, reason string) *pb.Run {
	f.Helper()
	run := f.reach(id, map[bool]pb.RunState{true: interrupted, false: completed}[result == "INTERRUPTED"])
	if run.Result.String() != "RUN_RESULT_"+result || !strings.Contains(run.Reason, reason) || reason == "" && run.Reason != "" {
		f.Fatalf("the run ended %s (%s), and not %s (%s)", run.Result, run.Reason, result, reason)
	}
	return run
}

// leave makes a run look as a mite left it that was killed after its claim and these reports.
func (f *fixture) leave(id, instance string, reports ...*pb.ReportRunRequest) {
	f.Helper()
	c := f.cell(instance)
	_, err := c.Recorder.ClaimRun(f.Context(), &pb.ClaimRunRequest{Caller: c.Caller(f.name, ""), Key: c.NewKey(), Run: id})
	f.must(err)
	for _, report := range reports {
		report.Caller, report.Run = c.Caller(f.name, ""), id
		_, err := c.Recorder.ReportRun(f.Context(), report)
		f.must(err)
	}
}

// hold takes a lock for a run, as its build would, and returns a check that the lock is taken.
func (f *fixture) hold(id, instance string) (taken func() bool) {
	f.Helper()
	c := f.cell(instance)
	_, err := c.Recorder.Acquire(f.Context(), &pb.AcquireRequest{Caller: c.Caller(f.name, ""), Key: c.NewKey(), Lock: &pb.LockName{Name: id}, Run: id, TtlMs: 600_000})
	f.must(err)
	taken = func() bool {
		list, err := c.Recorder.ListLocks(f.Context(), &pb.ListLocksRequest{Caller: &pb.Caller{Tenant: f.name}})
		f.must(err)
		return strings.Contains(list.String(), id)
	}
	if !taken() {
		f.Fatal("the lock was not granted")
	}
	return taken
}

func (f *fixture) file(name string) string {
	data, _ := os.ReadFile(filepath.Join(f.dir, name))
	return string(data)
}

type logs struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
