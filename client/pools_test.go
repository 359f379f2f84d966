package client_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// rule gives the fixture's tenant the pool rigs, of the members a and b, and some policies.
func (f *fixture) rule(policies ...*pb.LockPolicy) {
	f.t.Helper()
	pool := &pb.Pool{Name: "rigs", Members: []*pb.PoolMember{
		{Name: "a", Properties: map[string]string{"url": "https://a.test"}},
		{Name: "b", Labels: map[string]string{"gpu": "true"}},
	}}
	spec := &pb.TeamSpec{Locks: &pb.LockRules{Pools: []*pb.Pool{pool}, Policies: policies}}
	_, err := f.c.Apply(f.ctx, &pb.Object{Name: f.tenant, Spec: &pb.Object_Team{Team: spec}})
	f.ok(err)
}

func TestAPoolGivesItsMembersWithTheirProperties(t *testing.T) {
	f := setUp(t)
	f.rule()
	gpu := f.hold(f.ctx, "rigs", client.FromPool(1), client.Selector("gpu=true"), client.Run("gpu"))
	both := f.queue(f.ctx, "rigs", client.FromPool(2), client.Run("both"))
	f.is(f.try(f.ctx, "a"), client.ErrTimeout, "promised to an earlier waiter for pool")
	for pool, err := range f.c.Pools(f.ctx, client.LockFilter{Owner: f.tenant}) {
		if f.ok(err); pool.Waiting != 1 || len(pool.Members[0].Entries) != 0 || pool.Members[1].Entries[0].Run != "gpu" {
			t.Errorf("the pool is %v", pool)
		}
	}
	f.release(gpu)
	lock := both.granted()
	if got, want := fmt.Sprint(lock.Members()), "[{a map[] map[url:https://a.test]} {b map[gpu:true] map[]}]"; got != want {
		t.Errorf("the members are %s, want %s", got, want)
	}
	f.ok(lock.Renew(f.ctx))
	if inner := f.hold(lock.Context(), "b"); !inner.Reentered() {
		t.Error("a member was not re-entered by its name")
	}
	_, err := f.c.Acquire(lock.Context(), "rigs", client.FromPool(1))
	f.is(err, client.ErrDeadlock, "a member of pool")
	released, err := f.c.ReleaseHold(f.ctx, client.Hold{Name: "rigs", Pool: true, Run: "both", Token: lock.Token()})
	if f.ok(err); !released {
		t.Error("the hold was not found by its pool")
	}
	f.expect("b")
}

func TestAnAcquireThatNoPoolCouldMeetIsRefused(t *testing.T) {
	f := setUp(t)
	f.rule()
	one := client.FromPool(1)
	for says, opts := range map[string][]client.Option{
		"asks for 3":            {client.FromPool(3)},
		"from 1 to 16":          {client.FromPool(0)},
		"selector is not valid": {one, client.Selector("gpu && fast")},
		"are for a pool":        {client.Selector("gpu")},
		"exclusively":           {one, client.Shared()},
		"either a pool or":      {one, client.Also("", "x")},
		"from 1s to 365 days":   {client.MaxHold(time.Millisecond)},
	} {
		f.is(f.try(f.ctx, "rigs", opts...), client.ErrInvalidArgument, says)
	}
	f.hold(f.ctx, "rigs", one, client.Key("k"))
	f.hold(f.ctx, "rigs", one, client.Key("k"))
	f.is(f.try(f.ctx, "rigs", client.FromPool(2), client.Key("k")), client.ErrInvalidArgument, "another quantity")
	f.is(f.try(f.ctx, "none", one), client.ErrNotFound, "no pool none")
}

func TestNoRenewExtendsAHoldPastItsLimit(t *testing.T) {
	f := setUp(t)
	f.rule(&pb.LockPolicy{Locks: []string{"a"}, MaxHoldMs: 3000})
	byPolicy, byOption := f.hold(f.ctx, "a", client.Run("a"), client.MaxHold(time.Hour)), f.hold(f.ctx, "b", client.MaxHold(2*time.Second))
	_, err := f.c.RenewHold(f.ctx, byPolicy.Holds()[0])
	f.is(err, client.ErrThrottled, "maxHold")
	if inner := f.hold(byPolicy.Context(), "a"); !inner.Reentered() {
		t.Error("a hold in its last lease was not re-entered")
	}
	for _, lock := range []*client.Lock{byOption, byPolicy} {
		f.is(f.ended(lock.Context()), client.ErrLockLost, "maxHold")
		if lock.ValidUntil().After(lock.Limit()) {
			t.Errorf("%s counts on its lease until %s, past its limit of %s", lock.Name(), lock.ValidUntil(), lock.Limit())
		}
	}
	f.AwaitLock(f.tenant, "a", "releasing a")
}

func TestAReservationOutlastsItsLeaseAndEndsByItself(t *testing.T) {
	f := setUp(t)
	f.rule()
	first, err := f.c.Reserve(f.ctx, "rigs", time.Hour, client.FromPool(1), client.TTL(time.Second), client.Run("mine"))
	f.ok(err)
	clock := f.hold(f.ctx, "clock", client.Detached(), client.MaxHold(time.Second), client.FreeOnExpiry())
	f.is(f.ended(clock.Context()), client.ErrLockLost)
	f.AwaitLock(f.tenant, "clock") // so a lease has passed
	f.hold(f.ctx, "a", client.Run("guest"))
	f.expect("a", "reserved mine", "held guest")

	sooner, err := f.c.Reserve(f.ctx, first.Locks[0].Name, time.Second)
	if f.ok(err); first.Extended || !sooner.Extended || !sooner.Until.Before(first.Until) {
		t.Errorf("the reservation was %+v, and then %+v", first, sooner)
	}
	f.AwaitLock(f.tenant, "a", "held guest")
	_, err = f.c.Reserve(f.ctx, "b", 31*24*time.Hour)
	f.is(err, client.ErrInvalidArgument, "30 days")
}

func TestAThawOfAPatternLetsItsWaitersIn(t *testing.T) {
	f := setUp(t)
	f.ok(f.c.Freeze(f.ctx, "", "deploy-*", "holidays", time.Time{}, client.Pattern()))
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	waiter := f.queue(ctx, "deploy-new")
	if thawed, err := f.c.Thaw(f.ctx, "", "deploy-*"); thawed || err != nil {
		t.Errorf("the thaw of one lock of that name gave %t, %v", thawed, err)
	}
	_, err := f.c.Thaw(f.ctx, "", "deploy-*", client.Pattern())
	f.ok(err)
	waiter.granted()
}
