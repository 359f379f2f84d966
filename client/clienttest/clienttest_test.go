package clienttest_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/client/clienttest"
	"github.com/varroa-fleet/recorder/internal/protocol/format"
)

const exportToPayments = `
apiVersion: varroa.dev/v1alpha1
kind: Team
metadata: {name: platform}
spec:
  pipelines:
    exports:
      - {locks: [deploy], callers: [payments]}
`

func TestItHasTheNewestFormatAtOnce(t *testing.T) {
	rec, ctx := setUp(t)
	status, err := rec.Client("payments").Cluster().Status(ctx)
	ok(t, err)
	if status.Format != uint32(format.Newest) {
		t.Errorf("the format is %d, want %d", status.Format, format.Newest)
	}
}

func TestRecordersShareNothing(t *testing.T) {
	rec, ctx := setUp(t)
	hold(t, ctx, rec.Client("payments"), "deploy")
	_, err := rec.Client("payments").TryAcquire(ctx, "deploy")
	is(t, err, client.ErrTimeout)
	hold(t, ctx, clienttest.New(t).Client("payments"), "deploy")
}

func TestApplyExportsALock(t *testing.T) {
	rec, ctx := setUp(t)
	c := rec.Client("payments")
	_, err := c.TryAcquire(ctx, "deploy", client.Owner("platform"))
	is(t, err, client.ErrCrossTenant)
	rec.Apply(exportToPayments)
	hold(t, ctx, c, "deploy", client.Owner("platform"))
}

func TestLoseEndsTheHoldBeforeTheWaiterGetsIt(t *testing.T) {
	rec, ctx := setUp(t)
	c := rec.Client("payments")
	former, unrelated := hold(t, ctx, c, "deploy"), hold(t, ctx, c, "schema")
	report, queued := onceQueued()
	waiter, formerAtGrant := rec.Client("payments"), make(chan error, 1)
	go func() {
		_, err := waiter.Acquire(ctx, "deploy", longLease, report)
		if err == nil {
			err = context.Cause(former.Context())
		}
		formerAtGrant <- err
	}()
	receive(t, ctx, queued)

	rec.Lose("deploy")
	is(t, context.Cause(former.Context()), client.ErrLockLost)
	is(t, c.Validate(ctx, "payments", "deploy", former.Token()), client.ErrLockLost)
	is(t, receive(t, ctx, formerAtGrant), client.ErrLockLost)
	is(t, former.Release(ctx), client.ErrLockLost)
	_, err := c.TryAcquire(ctx, "deploy")
	is(t, err, client.ErrTimeout)
	ok(t, unrelated.Release(ctx))
}

func TestLoseTakesEveryKindOfHold(t *testing.T) {
	rec, ctx := setUp(t)
	rec.Apply(exportToPayments)
	platform, payments := rec.Client("platform"), rec.Client("payments")
	own := hold(t, ctx, platform, "deploy", client.Shared(), client.Also("", "cache"))
	reentered := hold(t, own.Context(), platform, "deploy", client.Shared())
	imported := hold(t, ctx, payments, "deploy", client.Shared(), client.Owner("platform"))
	namesake := hold(t, ctx, payments, "deploy")

	rec.Lose("platform/deploy")
	for _, lock := range []*client.Lock{own, reentered, imported} {
		is(t, context.Cause(lock.Context()), client.ErrLockLost)
	}
	hold(t, ctx, platform, "deploy", client.Also("", "cache"))
	ok(t, namesake.Release(ctx))
}

func TestLoseLeavesTheRunAbleToAcquireAgain(t *testing.T) {
	rec, ctx := setUp(t)
	c := rec.Client("payments")
	err := c.WithLock(ctx, "deploy", func(ctx context.Context, _ uint64) error {
		rec.Lose("deploy")
		is(t, ctx.Err(), context.Canceled)
		return nil
	}, longLease, client.Run("build-7"))
	is(t, err, client.ErrLockLost)
	hold(t, ctx, c, "deploy", client.Run("build-7"))
}

func TestOutageCutsOffEveryClientUntilItEnds(t *testing.T) {
	rec, ctx := setUp(t)
	early := rec.Client("payments")
	kept, taken := hold(t, ctx, early, "kept"), hold(t, ctx, early, "taken")

	for range 2 {
		end := rec.Outage()
		clients := []*client.Client{early, rec.Client("payments")}
		for _, c := range clients {
			brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			is(t, c.Validate(brief, "payments", "kept", kept.Token()), client.ErrUnavailable)
			cancel()
		}
		rec.Lose("taken")
		is(t, context.Cause(taken.Context()), client.ErrLockLost)
		end()
		end()
		for _, c := range clients {
			ok(t, c.Validate(ctx, "payments", "kept", kept.Token()))
		}
		taken = hold(t, ctx, early, "taken")
	}
}

func TestALeaseRunsOutInAnOutage(t *testing.T) {
	rec, ctx := setUp(t)
	lock := hold(t, ctx, rec.Client("payments"), "deploy", client.TTL(time.Second))
	rec.Outage() // the test ends with it still on
	receive(t, ctx, lock.Context().Done())
	is(t, context.Cause(lock.Context()), client.ErrLockLost)
	is(t, context.Cause(lock.Context()), client.ErrUnavailable)
}

func TestTheEndOfATestClosesItsClients(t *testing.T) {
	t.Parallel()
	var lock *client.Lock
	t.Run("holder", func(t *testing.T) { lock = hold(t, t.Context(), clienttest.New(t).Client("payments"), "deploy") })
	is(t, context.Cause(lock.Context()), client.ErrClosed)
}

// fatalSpy is a test whose Fatalf ends only the goroutine that calls it.
type fatalSpy struct {
	testing.TB
	message chan string
}

func (s fatalSpy) Fatalf(format string, args ...any) {
	s.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMisuseFailsTheTest(t *testing.T) {
	t.Parallel()
	spy := fatalSpy{t, make(chan string)}
	rec := clienttest.New(spy)
	fails := func(misuse func(), want string) {
		t.Helper()
		go func() { misuse(); spy.message <- "no failure" }()
		if got := <-spy.message; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		bubbled := fatalSpy{t, make(chan string)}
		go clienttest.New(bubbled)
		if got := <-bubbled.message; !strings.Contains(got, "synctest bubble") {
			t.Errorf("inside a bubble, New said %q", got)
		}
	})
	fails(func() { rec.Client("") }, "needs the name of a tenant")
	fails(func() { rec.Client("pay\nments") }, `Client("pay\nments"): INVALID_ARGUMENT`)
	fails(func() { rec.Apply("") }, "no objects to apply in the text")
	fails(func() { rec.Apply(strings.Replace(exportToPayments, "callers", "caller", 1)) }, `"caller"`)
	fails(func() { rec.Lose("deploy") }, "no one holds that lock, or any other")

	locks := []*client.Lock{
		hold(t, t.Context(), rec.Client("payments"), "deploy"), hold(t, t.Context(), rec.Client("search"), "deploy"),
	}
	fails(func() { rec.Lose("deploy") }, "say which: payments/deploy, search/deploy")
	fails(func() { rec.Lose("depoly") }, "these are held: payments/deploy, search/deploy")
	fails(func() { rec.Lose("") }, "no one holds that lock")
	for _, lock := range locks {
		ok(t, lock.Renew(t.Context()))
	}

	rec.Outage()
	fails(func() { rec.Outage() }, "during an outage")
}

// No test of this package opens a socket, so any that the process has is a recorder's.
func TestItOpensNoSocket(t *testing.T) {
	sockets := func() (found []string) {
		files, _ := filepath.Glob("/proc/self/fd/*")
		if len(files) == 0 {
			t.Skip("this system has no /proc")
		}
		for _, file := range files {
			if target, _ := os.Readlink(file); strings.HasPrefix(target, "socket:") {
				found = append(found, target)
			}
		}
		return found
	}
	inherited := sockets()
	hold(t, t.Context(), clienttest.New(t).Client("payments"), "deploy")
	if now := sockets(); len(now) != len(inherited) {
		t.Errorf("the process had the sockets %q, and now has %q", inherited, now)
	}
}

func TestTheClientLinksNoneOfTheRecorder(t *testing.T) {
	t.Parallel()
	output, err := exec.Command("go", "list", "-deps", "..").Output()
	ok(t, err)
	for _, part := range []string{"hashicorp/", "bbolt", "recorder/raftstore", "recorder/fsm", "\ntesting\n"} {
		if strings.Contains(string(output), part) {
			t.Errorf("package client links %q", part)
		}
	}
}

// BenchmarkNew times all that a test pays for: the start, a client's first grant, and the clean-up.
func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		test := &scope{TB: b}
		_, err := clienttest.New(test).Client("payments").TryAcquire(b.Context(), "deploy")
		ok(b, err)
		for i := len(test.cleanups) - 1; i >= 0; i-- {
			test.cleanups[i]()
		}
	}
}

// scope collects the clean-ups of one iteration.
type scope struct {
	testing.TB
	cleanups []func()
}

func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }
