package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

func TestTheContextBoundsTheWaitAndNotTheHold(t *testing.T) {
	f := setUp(t)
	type key struct{}
	ctx, cancel := context.WithCancel(context.WithValue(f.ctx, key{}, "kept"))
	lock := f.hold(ctx, "deploy", client.Run("holder"))
	waiter := f.queue(ctx, "deploy")
	cancel()
	f.is(waiter.failure(), context.Canceled)
	f.AwaitLock(f.tenant, "deploy", "held holder")
	f.ok(lock.Renew(f.ctx))
	if _, bounded := lock.Context().Deadline(); bounded || lock.Context().Err() != nil || lock.Context().Value(key{}) != "kept" {
		t.Fatal("the lock's context must have the caller's values, and neither its end nor its deadline")
	}
	f.release(lock, lock)
	f.is(f.ended(lock.Context()), client.ErrReleased)
	f.expect("deploy")
}

func TestOnWaitFollowsTheQueue(t *testing.T) {
	f := setUp(t)
	lock := f.hold(f.ctx, "deploy", client.Run("build-7"))
	var waiters []*waiter
	for position := 1; position <= 3; position++ {
		w := f.queue(f.ctx, "deploy", client.TTL(time.Hour))
		if w.first.Position != position || !strings.Contains(w.first.Reason, "build-7") {
			t.Fatalf("waiter %d was told %+v", position, w.first)
		}
		waiters = append(waiters, w)
	}
	for i, w := range waiters[:2] {
		f.release(lock)
		lock = w.granted()
		if wait := waiters[2].report(); wait.Position != 2-i || !strings.Contains(wait.Reason, lock.Run()) {
			t.Fatalf("with run %s holding, the last waiter was told %+v", lock.Run(), wait)
		}
	}
}

func TestRenewalsAreBatched(t *testing.T) {
	const holds = 1200
	f := setUp(t)
	c, relay := f.relayed()
	locks, leases := make([]*client.Lock, holds), make([]time.Time, holds)
	var group errgroup.Group
	for i := range locks {
		group.Go(func() (err error) {
			if locks[i], err = c.Acquire(f.ctx, fmt.Sprint(i), client.TTL(10*time.Second)); err == nil {
				leases[i] = locks[i].ValidUntil()
			}
			return err
		})
	}
	f.ok(group.Wait())
	cluster.Eventually(t, func() error {
		for i, lock := range locks {
			if f.ok(context.Cause(lock.Context())); !lock.ValidUntil().After(leases[i]) {
				return fmt.Errorf("%s has not been renewed", lock.Name())
			}
		}
		return nil
	})
	if calls := relay.renews.Load(); calls < 2 || calls > holds/20 {
		t.Fatalf("%d holds took %d renew calls, want a few of at most 1,000 holds", holds, calls)
	}
}

func TestHoldsAndWaitsOutliveTheirLeases(t *testing.T) {
	const lease = 3 * time.Second
	f := setUp(t)
	lock := f.hold(f.ctx, "deploy", client.Run("holder"), client.TTL(lease))
	first := f.queue(f.ctx, "deploy", client.Run("first"), client.TTL(lease))
	f.queue(f.ctx, "deploy", client.Run("second"))
	select {
	case <-lock.Context().Done():
		t.Fatal(context.Cause(lock.Context()))
	case <-time.After(lease + lease/3):
	}
	f.expect("deploy", "held holder", "waiting first", "waiting second")
	f.release(lock)
	first.granted()
}

func TestAHolderThatIsCutOffKnowsFirst(t *testing.T) {
	f := setUp(t)
	c, relay := f.relayed()
	lock, err := c.Acquire(f.ctx, "deploy", client.TTL(3*time.Second), client.FreeOnExpiry())
	f.ok(err)
	next := f.queue(f.ctx, "deploy", client.Run("next"))
	relay.cut.Store(true)
	next.granted()
	select {
	case <-lock.Context().Done():
	default:
		t.Fatal("the lock has a new holder, and the old one's context is alive")
	}
	if early := time.Until(lock.ValidUntil()); early > 0 {
		t.Fatalf("the lock was handed on %s before ValidUntil", early)
	}
	f.is(context.Cause(lock.Context()), client.ErrLockLost)
	relay.cut.Store(false)
	f.is(lock.Release(f.ctx), client.ErrLockLost)
	f.expect("deploy", "held next")
}

func TestALostAnswerIsAskedForAgain(t *testing.T) {
	f := setUp(t)
	c, relay := f.relayed()
	relay.breakAtGrant.Store(true)
	lock, err := c.Acquire(f.ctx, "deploy", client.Run("holder"))
	f.ok(err)
	if lock.Token() != relay.lostToken.Load() {
		t.Fatalf("the retry got the token %d, and the lost answer had %d", lock.Token(), relay.lostToken.Load())
	}
	f.expect("deploy", "held holder")
}

func TestAReleaseThatGetsNoAnswerIsFinishedLater(t *testing.T) {
	f := setUp(t)
	c, relay := f.relayed()
	lock, err := c.Acquire(f.ctx, "deploy", client.TTL(time.Hour))
	f.ok(err)
	relay.cut.Store(true)
	ctx, cancel := context.WithTimeout(f.ctx, 100*time.Millisecond)
	defer cancel()
	f.is(lock.Release(ctx), client.ErrUnavailable)
	relay.cut.Store(false)
	f.AwaitLock(f.tenant, "deploy")
}

func TestAnInterruptEndsTheContext(t *testing.T) {
	f := setUp(t)
	lock := f.hold(f.ctx, "deploy", client.Run("build"), client.TTL(3*time.Second))
	_, err := f.c.InterruptRun(f.ctx, "build")
	f.ok(err)
	f.is(f.ended(lock.Context()), client.ErrLockLost, "releasing")
	f.is(lock.Renew(f.ctx), client.ErrLockLost)
	f.expect("deploy", "releasing build")
	f.is(lock.Release(f.ctx), client.ErrLockLost)
	f.expect("deploy")
}

func TestWithLockAlwaysReleases(t *testing.T) {
	f := setUp(t)
	with := func(ctx context.Context, work func(context.Context) error) error {
		return f.c.WithLock(ctx, "deploy", func(ctx context.Context, token uint64) error {
			f.ok(f.c.Validate(f.ctx, "", "deploy", token))
			return work(ctx)
		}, client.Run(cluster.Unique("run")))
	}
	failed := errors.New("the deployment failed")
	f.is(with(f.ctx, func(context.Context) error { return failed }), failed)
	f.expect("deploy")

	ctx, cancel := context.WithCancel(f.ctx)
	f.is(with(ctx, func(ctx context.Context) error { cancel(); return f.ended(ctx) }), context.Canceled)
	f.expect("deploy")

	defer func() {
		if got := recover(); got != "boom" {
			t.Errorf("recovered %v, want the work's panic", got)
		}
		f.expect("deploy")
	}()
	f.ok(with(f.ctx, func(context.Context) error { panic("boom") }))
}

func TestWithLockReportsALossThatTheWorkIgnored(t *testing.T) {
	f := setUp(t)
	// With the long lease, only the release finds out.
	for _, lease := range []time.Duration{3 * time.Second, time.Hour} {
		run := cluster.Unique("run")
		f.is(f.c.WithLock(f.ctx, "deploy", func(ctx context.Context, _ uint64) error {
			_, err := f.c.InterruptRun(f.ctx, run)
			if f.ok(err); lease < time.Hour {
				f.is(f.ended(ctx), client.ErrLockLost)
				return nil
			}
			_, err = f.c.ForceRelease(f.ctx, f.tenant, "deploy", run, "a test")
			return err
		}, client.Run(run), client.TTL(lease)), client.ErrLockLost)
		f.expect("deploy")
	}
}

func TestAWaiterThatWasCutOffStartsAgainAtTheEnd(t *testing.T) {
	f := setUp(t)
	lock := f.hold(f.ctx, "deploy", client.Run("holder"))
	far := *f
	var relay *relay
	far.c, relay = f.relayed()
	lapsed := far.queue(f.ctx, "deploy", client.Run("lapsed"), client.TTL(2*time.Second))
	next := f.queue(f.ctx, "deploy", client.Run("next"))
	relay.cut.Store(true)
	f.AwaitLock(f.tenant, "deploy", "held holder", "waiting next")
	f.release(lock)
	relay.cut.Store(false)
	f.AwaitLock(f.tenant, "deploy", "held next", "waiting lapsed")
	f.release(next.granted())
	if token := lapsed.granted().Token(); token <= next.lock.Token() {
		t.Fatalf("it got the token %d after %d", token, next.lock.Token())
	}
}
