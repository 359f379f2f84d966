package client_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestListsWaitsAndTheHistoryNameTheHolder(t *testing.T) {
	f := setUp(t)
	lock := f.hold(f.ctx, "x", client.Run("a"))
	if got := f.expect("x", "held a")[0].Terms.Holder; got.Pid != uint32(os.Getpid()) || got.Host == "" {
		t.Errorf("the list has the holder %v", got)
	}
	f.is(f.try(f.ctx, "x"), client.ErrTimeout, fmt.Sprint("pid ", os.Getpid()))
	f.release(lock, f.hold(f.ctx, "y", client.HeldBy(client.HolderDetails{Link: "https://ci.test/7"})))
	for event, err := range f.c.History(f.ctx, f.tenant, "y") {
		if f.ok(err); event.Entry.Terms.Holder.Link != "https://ci.test/7" || event.Entry.Terms.Holder.Host != "" {
			t.Errorf("the history has %v", event)
		}
	}

	shy := f.Client(client.Config{Tenant: f.tenant, NoHolderDetails: true})
	_, err := shy.TryAcquire(f.ctx, "z", client.Run("b"))
	if f.ok(err); f.expect("z", "held b")[0].Terms.Holder != nil {
		t.Error("a client gave details although it was told not to")
	}
	tooLong := client.HeldBy(client.HolderDetails{Link: strings.Repeat("x", 513)})
	f.is(f.try(f.ctx, "w", tooLong), client.ErrInvalidArgument, "holder's link", "512")
}

func TestACallerCannotNameItsOwnUser(t *testing.T) {
	f := setUp(t)
	_, err := pb.NewRecorderServiceClient(f.c.Conn()).Acquire(f.ctx, &pb.AcquireRequest{
		Caller: &pb.Caller{Tenant: f.tenant}, Key: f.c.NewKey(), Lock: &pb.LockName{Name: "x"}, Run: "a",
		Terms: &pb.Terms{Holder: &pb.HolderDetails{User: "root", Host: "h"}},
	})
	f.ok(err)
	if got := f.expect("x", "held a")[0].Terms.Holder; got.User != "" || got.Host != "h" {
		t.Errorf("the list has the holder %v", got)
	}
}

// cutOffWaiter queues for x behind a holder, and loses its network. It returns the holder, and the waiter's error.
func (f *fixture) cutOffWaiter(ctx context.Context) (*client.Lock, <-chan error) {
	holder := f.hold(f.ctx, "x", client.Run("first"))
	c, relay := f.relayed()
	failed := make(chan error, 1)
	go func() {
		_, err := c.Acquire(ctx, "x", client.Run("second"), client.TTL(3*time.Second))
		failed <- err
	}()
	f.AwaitLock(f.tenant, "x", "held first", "waiting second")
	relay.cut.Store(true)
	return holder, failed
}

func TestAGrantThatReachesNoOneFreesItself(t *testing.T) {
	f := setUp(t)
	ctx, giveUp := context.WithCancel(f.ctx)
	holder, failed := f.cutOffWaiter(ctx)
	f.release(holder)
	giveUp()
	leftover, told := errors.AsType[*client.Leftover](<-failed)
	if !told || leftover.Hold.Run != "second" {
		t.Errorf("the waiter was told of %v", leftover)
	}
	_, err := f.c.Acquire(f.ctx, "x")
	f.ok(err)
}

func TestALeftoverCanBeReleasedByAnotherClient(t *testing.T) {
	f := setUp(t)
	ctx, giveUp := context.WithCancel(f.ctx)
	_, failed := f.cutOffWaiter(ctx)
	giveUp()
	leftover, _ := errors.AsType[*client.Leftover](<-failed)
	released, err := f.c.ReleaseHold(f.ctx, leftover.Hold)
	if f.ok(err); !released {
		t.Error("nothing was released")
	}
	f.expect("x", "held first")
}

func TestAnAcceptedGrantStaysBlockedWhenItsHolderFallsSilent(t *testing.T) {
	f := setUp(t)
	holder := f.hold(f.ctx, "x", client.Run("first"))
	c := f.Client(client.Config{Tenant: f.tenant})
	granted := make(chan error)
	go func() {
		_, err := c.Acquire(f.ctx, "x", client.Run("second"), client.TTL(2*time.Second))
		granted <- errors.Join(err, c.Close())
	}()
	f.AwaitLock(f.tenant, "x", "held first", "waiting second")
	f.release(holder)
	f.ok(<-granted)
	f.AwaitLock(f.tenant, "x", "releasing second")
}

func TestAnyWaitGetsOneWholeTry(t *testing.T) {
	f := setUp(t)
	slow := f.Client(client.Config{Tenant: f.tenant, Dial: func(ctx context.Context, address string) (net.Conn, error) {
		time.Sleep(50 * time.Millisecond)
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}})
	_, err := slow.Acquire(f.ctx, "x", client.Run("a"), client.MaxWait(time.Nanosecond))
	f.ok(err)
	_, err = slow.Acquire(f.ctx, "x", client.MaxWait(time.Nanosecond))
	f.is(err, client.ErrTimeout, "held by run a")
	f.expect("x", "held a")
}

func TestAKeyGetsTheSameHoldOrPlaceAgain(t *testing.T) {
	f := setUp(t)
	other := f.Client(client.Config{Tenant: f.tenant})
	first := f.hold(f.ctx, "x", client.Key("k1"), client.Detached())
	again, err := other.TryAcquire(f.ctx, "x", client.Key("k1"), client.Detached())
	if f.ok(err); again.Token() != first.Token() {
		t.Errorf("the repeat got the token %d, not %d", again.Token(), first.Token())
	}
	for _, key := range []string{"k2", "k3", "k2"} {
		_, err = other.Acquire(f.ctx, "x", client.Key(key), client.MaxWait(time.Millisecond))
		f.is(err, client.ErrTimeout, "held by run k1")
	}
	f.is(f.try(f.ctx, "x", client.Key("k3")), client.ErrTimeout, "held by run k1")
	f.expect("x", "held k1", "waiting k2", "waiting k3")

	f.is(f.try(f.ctx, "x", client.Key("k1"), client.Also("", "y")), client.ErrInvalidArgument, "x alone")
	f.is(f.try(f.ctx, "x", client.Key("k1"), client.Shared()), client.ErrInvalidArgument, "another mode")

	_, err = other.RenewHold(f.ctx, client.Hold{Name: "x", Key: "k1"})
	f.ok(err)
	_, err = other.RenewHold(f.ctx, client.Hold{Name: "x", Key: "k2"})
	f.is(err, client.ErrLockLost, "still waiting")
	_, err = other.ReleaseHold(f.ctx, client.Hold{Name: "y", Key: "k1"})
	f.is(err, client.ErrInvalidArgument, "another lock")
	for _, step := range []struct {
		key  string
		want bool
	}{{"k2", true}, {"k1", true}, {"k1", false}, {"unknown", false}} {
		if released, err := other.ReleaseHold(f.ctx, client.Hold{Name: "x", Key: step.key}); err != nil || released != step.want {
			t.Errorf("a release by %s gave %t, %v", step.key, released, err)
		}
	}
	f.expect("x", "held k3")
	f.is(f.try(f.ctx, "x", client.Key("k1")), client.ErrLockLost, "is over")
}

func TestAHoldIsFoundByItsTokenWhoeverOwnsTheLock(t *testing.T) {
	f := setUp(t)
	owner := cluster.Unique("owner")
	f.export(owner, "x", "y")
	lock := f.hold(f.ctx, "x", client.Owner(owner), client.Also(owner, "y"), client.Detached())
	hold := client.Hold{Name: "y", Run: lock.Run(), Token: lock.Token()}
	_, err := f.c.RenewHold(f.ctx, hold)
	f.ok(err)
	for _, wrong := range []client.Hold{
		{Name: "z", Run: hold.Run, Token: hold.Token}, {Owner: f.tenant, Name: "y", Run: hold.Run, Token: hold.Token},
	} {
		if released, err := f.c.ReleaseHold(f.ctx, wrong); released || err != nil {
			t.Errorf("a release of %v gave %t, %v", wrong, released, err)
		}
	}
	response, err := pb.NewRecorderServiceClient(f.c.Conn()).Release(f.ctx, &pb.ReleaseRequest{
		Caller: &pb.Caller{Tenant: f.tenant}, Key: f.c.NewKey(),
		Hold: &pb.Hold{Lock: &pb.LockName{Name: "y"}, Run: hold.Run, Token: hold.Token},
	})
	if f.ok(err); !response.Released || len(response.Locks) != 2 || response.Locks[0].Owner != owner {
		t.Errorf("the release gave %v", response)
	}
	f.ExpectLock(owner, "x")
}

func TestAValueIsRefusedPastItsLimitAndAfterItsHold(t *testing.T) {
	f := setUp(t)
	lock, largest := f.hold(f.ctx, "x"), strings.Repeat("é", 32<<10)
	f.ok(lock.SetValue(f.ctx, largest))
	f.is(lock.SetValue(f.ctx, largest+"x"), client.ErrInvalidArgument, "65537 bytes", "64 KiB")
	f.is(lock.SetValue(f.ctx, "\xff"), client.ErrInvalidArgument, "UTF-8")
	f.release(lock)
	f.is(lock.SetValue(f.ctx, "late"), client.ErrLockLost)
	value, err := f.c.Value(f.ctx, "x")
	if f.ok(err); value.Text != largest || value.Token != lock.Token() || value.Updated.IsZero() {
		t.Errorf("the value has %d bytes and the token %d", len(value.Text), value.Token)
	}
}

func TestAWatchGetsEachLargeValueOrIsToldThatItIsTooSlow(t *testing.T) {
	f := setUp(t)
	lock, filter := f.hold(f.ctx, "x"), client.LockFilter{Owner: f.tenant, Name: "x"}
	text := func(i int) string { return fmt.Sprintf("%*d", 64<<10, i) }
	write := func(n int) (before uint64) {
		_, before, err := f.c.LocksAt(f.ctx, filter)
		f.ok(err)
		for i := range n {
			f.ok(lock.SetValue(f.ctx, text(i)))
		}
		return before
	}
	first, seen := write(35), 0
	for event, err := range f.c.Watch(f.ctx, filter, first) {
		if f.ok(err); event.GetValue() != text(seen) {
			t.Fatalf("event %d has the value %s", seen, strings.TrimSpace(event.GetValue()))
		}
		if seen++; seen == 35 {
			break
		}
	}
	write(35)
	for _, err := range f.c.Watch(f.ctx, filter, first) {
		f.is(err, client.ErrTooSlow, "4 MiB")
	}
}
