package client_test

import (
	"context"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

func TestReentry(t *testing.T) {
	f := setUp(t)
	outer := f.hold(f.ctx, "a", client.Run("build"))
	middle := f.hold(outer.Context(), "b")
	f.ok(f.c.Freeze(f.ctx, f.tenant, "a", "no bar to a re-entry", noEnd))
	inner := f.hold(middle.Context(), "a", client.Shared())
	if middle.Reentered() || !inner.Reentered() || inner.Token() != outer.Token() {
		t.Fatalf("the inner lock has the token %d, and the outer %d", inner.Token(), outer.Token())
	}
	f.ok(inner.Renew(f.ctx))
	f.release(inner)
	f.expect("", "frozen", "held build", "held build")
	f.ok(outer.Renew(f.ctx))

	f.is(f.try(middle.Context(), "b", client.Outside(), client.Run("build")), client.ErrTimeout)
	again := f.hold(outer.Context(), "a")
	f.release(middle, outer)
	f.is(f.ended(again.Context()), client.ErrLockLost)
}

func TestWithLockNests(t *testing.T) {
	f := setUp(t)
	f.ok(f.c.WithLock(f.ctx, "a", func(ctx context.Context, outer uint64) error {
		f.ok(f.c.WithLock(ctx, "a", func(_ context.Context, inner uint64) error {
			if inner != outer {
				t.Errorf("the inner token is %d, and the outer %d", inner, outer)
			}
			return nil
		}))
		return f.c.Validate(ctx, "", "a", outer)
	}))
	f.expect("a")
}

func TestReentryNeedsAHoldAsStrong(t *testing.T) {
	f := setUp(t)
	shared := f.hold(f.ctx, "shared", client.Shared())
	f.hold(shared.Context(), "shared", client.Shared())
	_, err := f.c.Acquire(shared.Context(), "shared")
	f.is(err, client.ErrDeadlock)
	counted := f.hold(f.ctx, "counted", client.Limit(2))
	f.hold(counted.Context(), "counted", client.Limit(2))
	_, err = f.c.Acquire(counted.Context(), "counted")
	f.is(err, client.ErrDeadlock)
}

func TestWithinCarriesAScopeToAnotherClient(t *testing.T) {
	f := setUp(t)
	outer := f.hold(f.ctx, "a", client.Run("build"))
	both := f.hold(outer.Context(), "a", client.Also("", "b"))
	scope := both.Scope()
	if want := []client.Hold{
		{Tenant: f.tenant, Owner: f.tenant, Name: "a", Run: "build", Token: outer.Token()},
		{Tenant: f.tenant, Owner: f.tenant, Name: "b", Run: "build", Token: both.Token()},
	}; !slices.Equal(scope, want) || !slices.Equal(both.Holds(), want) {
		t.Fatalf("the scope is %v and the holds are %v, want %v", scope, both.Holds(), want)
	}
	child := f.Client(client.Config{Tenant: f.tenant})
	inner, err := child.TryAcquire(f.ctx, "b", client.Within(scope...))
	if err != nil || inner.Token() != both.Token() {
		t.Fatalf("the child did not re-enter: %v", err)
	}
	f.release(inner, both)
	f.expect("", "held build")
	_, err = child.TryAcquire(f.ctx, "c", client.Within(scope...))
	f.is(err, client.ErrLockLost)
	_, err = f.Client(client.Config{Tenant: "stranger"}).Acquire(outer.Context(), "a", client.Owner(f.tenant))
	f.is(err, client.ErrInvalidArgument)
}

func TestOppositeNestingIsADeadlock(t *testing.T) {
	f := setUp(t)
	left, right := f.hold(f.ctx, "left", client.Run("run-1")), f.hold(f.ctx, "right", client.Run("run-2"))
	first := f.queue(left.Context(), "right")
	_, err := f.c.Acquire(right.Context(), "left", client.MaxWait(cluster.Patience))
	f.is(err, client.ErrDeadlock, "/left", "/right", "run-1")
	f.expect("", "held run-1", "held run-2", "waiting run-1")
	f.release(right)
	first.granted()
}

func TestParallelBranchesAreNoDeadlock(t *testing.T) {
	f := setUp(t)
	left, right := f.hold(f.ctx, "left", client.Run("run-1")), f.hold(f.ctx, "right", client.Run("run-2"))
	first := f.queue(left.Context(), "right")
	second := f.queue(f.ctx, "left", client.Run("run-2"))
	f.release(right)
	f.release(first.granted(), left)
	second.granted()
}

func TestSeveralLocksComeTogetherOrNotAtAll(t *testing.T) {
	f := setUp(t)
	b := f.hold(f.ctx, "b", client.Run("holder"))
	f.is(f.try(f.ctx, "a", client.Also("", "b")), client.ErrTimeout)
	f.expect("a")
	waiter := f.queue(f.ctx, "a", client.Also("", "b"), client.Run("both"))
	// Free as it is, a is kept for the waiter, which could otherwise starve.
	f.is(f.try(f.ctx, "a"), client.ErrTimeout)
	f.release(b)
	both := waiter.granted()
	if rows := f.expect("", "held both", "held both"); rows[0].Token != both.Token() || rows[1].Token != both.Token() {
		t.Fatalf("the rows are %v, want the token %d on both", rows, both.Token())
	}
	f.release(both)
	f.expect("")
}

func TestSeveralLocksInAnyOrder(t *testing.T) {
	f := setUp(t)
	var group errgroup.Group
	for _, pair := range [][2]string{{"a", "b"}, {"b", "a"}, {"b", "c"}, {"c", "a"}} {
		group.Go(func() (err error) {
			for round := 0; round < 10 && err == nil; round++ {
				err = f.c.WithLock(f.ctx, pair[0], func(ctx context.Context, token uint64) error {
					return f.c.Validate(ctx, "", pair[1], token)
				}, client.Also("", pair[1]))
			}
			return err
		})
	}
	f.ok(group.Wait())
}

func TestRevokingOneOfSeveralLocksFailsTheRenew(t *testing.T) {
	f := setUp(t)
	owner := cluster.Unique("owner")
	f.is(f.try(f.ctx, "own", client.Also(owner, "theirs")), client.ErrCrossTenant)
	f.export(owner, "theirs")
	lock := f.hold(f.ctx, "own", client.Also(owner, "theirs"))
	f.export(owner, "another")
	f.is(lock.Renew(f.ctx), client.ErrCrossTenant)
}

// The child has no Lock of the parent's to follow, so only the recorder can tell it of the loss.
func TestLosingAnEnclosingHoldFromWithinLosesTheLock(t *testing.T) {
	for name, also := range map[string]string{"claimed beside it": "fresh", "re-entered beside it": "kept"} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			kept := f.hold(f.ctx, "kept", client.Run("build"))
			outer := f.hold(kept.Context(), "deploy")
			inner, err := f.Client(client.Config{Tenant: f.tenant}).TryAcquire(f.ctx, also, client.Also("", "deploy"), client.Within(outer.Scope()...))
			f.ok(err)
			f.release(outer)
			f.hold(f.ctx, "deploy", client.Run("successor"))
			f.is(inner.Renew(f.ctx), client.ErrLockLost)
		})
	}
}

func TestAnEndedLockStillRunsInsideTheHoldsOfWithin(t *testing.T) {
	f := setUp(t)
	outer := f.hold(f.ctx, "deploy")
	inner := f.hold(f.ctx, "fresh", client.Also("", "deploy"), client.Within(outer.Scope()...))
	f.release(inner)
	for name, ask := range map[string]func() *client.Lock{
		"its scope":   func() *client.Lock { return f.hold(f.ctx, "deploy", client.Within(inner.Scope()...)) },
		"its context": func() *client.Lock { return f.hold(context.WithoutCancel(inner.Context()), "deploy") },
	} {
		if again := ask(); !again.Reentered() || again.Token() != outer.Token() || again.Context().Err() != nil {
			t.Errorf("through %s: re-entered %t, token %d, want %d", name, again.Reentered(), again.Token(), outer.Token())
		}
	}
}
