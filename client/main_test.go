package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// cluster is three real nodes, for all tests and examples. None of them disturbs a node.
var nodes cluster.Shared

type runThenStop struct{ *testing.M }

func (m runThenStop) Run() int {
	defer nodes.Stop()
	return m.M.Run()
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(runThenStop{m}) }

// fixture is one test's tenant on the cluster, and a client of it.
type fixture struct {
	*cluster.Cluster
	t      *testing.T
	ctx    context.Context
	tenant string
	c      *client.Client
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{Cluster: nodes.For(t), t: t, tenant: cluster.Unique("team")}
	f.c = f.Client(client.Config{Tenant: f.tenant})
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	t.Cleanup(cancel)
	f.ctx = ctx
	return f
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// is checks that err matches target, and that its text has each of the words.
func (f *fixture) is(err, target error, words ...string) {
	f.t.Helper()
	if !errors.Is(err, target) {
		f.t.Fatalf("got %v, want %v", err, target)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			f.t.Fatalf("%q is missing from: %v", word, err)
		}
	}
}

// hold takes a lock that must be free.
func (f *fixture) hold(ctx context.Context, name string, opts ...client.Option) *client.Lock {
	f.t.Helper()
	lock, err := f.c.TryAcquire(ctx, name, opts...)
	f.ok(err)
	return lock
}

func (f *fixture) try(ctx context.Context, name string, opts ...client.Option) error {
	_, err := f.c.TryAcquire(ctx, name, opts...)
	return err
}

func (f *fixture) release(locks ...*client.Lock) {
	f.t.Helper()
	for _, lock := range locks {
		f.ok(lock.Release(f.ctx))
	}
}

func (f *fixture) expect(name string, rows ...string) []*pb.LockEntry {
	f.t.Helper()
	return f.ExpectLock(f.tenant, name, rows...)
}

// ended waits for a context to end, and returns the cause.
func (f *fixture) ended(ctx context.Context) error {
	f.t.Helper()
	select {
	case <-ctx.Done():
	case <-f.ctx.Done():
		f.t.Fatal("the context did not end")
	}
	return context.Cause(ctx)
}

// export makes the owner export the locks to the fixture's tenant, and no others.
func (f *fixture) export(owner string, locks ...string) {
	f.t.Helper()
	spec := &pb.TeamSpec{Exports: []*pb.Export{{Locks: locks, Callers: []string{f.tenant}}}}
	_, err := f.c.Apply(f.ctx, &pb.Object{Name: owner, Spec: &pb.Object_Team{Team: spec}})
	f.ok(err)
}

// waiter is an acquire in the background.
type waiter struct {
	f       *fixture
	reports chan client.Wait
	done    chan struct{}
	lock    *client.Lock
	err     error
	// first is the report with which it joined the queue.
	first client.Wait
}

// queue starts an acquire, and returns once it is in the queue.
func (f *fixture) queue(ctx context.Context, name string, opts ...client.Option) *waiter {
	f.t.Helper()
	w := &waiter{f: f, reports: make(chan client.Wait, 100), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.lock, w.err = f.c.Acquire(ctx, name, append(opts, client.OnWait(func(wait client.Wait) { w.reports <- wait }))...)
	}()
	w.first = w.report()
	return w
}

// report returns the next report from within the queue.
func (w *waiter) report() client.Wait {
	w.f.t.Helper()
	for {
		select {
		case wait := <-w.reports:
			if wait.Position > 0 {
				return wait
			}
		case <-w.done:
			w.f.t.Fatalf("the acquire does not wait; its error: %v", w.err)
		}
	}
}

func (w *waiter) failure() error {
	w.f.t.Helper()
	select {
	case <-w.done:
	case <-w.f.ctx.Done():
		w.f.t.Fatal("the acquire did not return")
	}
	return w.err
}

func (w *waiter) granted() *client.Lock {
	w.f.t.Helper()
	w.f.ok(w.failure())
	return w.lock
}
