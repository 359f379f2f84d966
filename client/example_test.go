package client_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// The examples run against a real cluster.
func endpoints() []string { return nodes.Endpoints() }

func connect(tenant string) *client.Client {
	c, err := client.New(client.Config{Endpoints: endpoints(), Tenant: tenant})
	check(err)
	return c
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	c, err := client.New(client.Config{Endpoints: endpoints(), Tenant: "payments"})
	check(err)
	defer c.Close()

	// This context bounds the wait. The hold is renewed in the background.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	lock, err := c.Acquire(ctx, "deploy-prod", client.Run("build-7"), client.TTL(time.Minute))
	check(err)

	// Do the work under lock.Context(), and pass lock.Token() to what it changes.
	fmt.Printf("%s holds %s/%s\n", lock.Run(), lock.Owner(), lock.Name())

	check(lock.Release(context.Background()))
	fmt.Println(context.Cause(lock.Context()))
	// Output:
	// build-7 holds payments/deploy-prod
	// the lock was released
}

func ExampleClient_WithLock() {
	c := connect("payments")
	defer c.Close()

	var highest uint64
	migrate := func(_ context.Context, token uint64) error {
		fmt.Println("the token is the highest so far:", token > highest)
		highest = token
		return nil
	}
	check(c.WithLock(context.Background(), "schema", migrate))
	check(c.WithLock(context.Background(), "schema", migrate, client.MaxWait(time.Minute)))
	// Output:
	// the token is the highest so far: true
	// the token is the highest so far: true
}

func ExampleClient_WithLock_nested() {
	c := connect("payments")
	defer c.Close()

	check(c.WithLock(context.Background(), "staging", func(ctx context.Context, outer uint64) error {
		// ctx says that the lock is held already, so this does not wait.
		return c.WithLock(ctx, "staging", func(_ context.Context, inner uint64) error {
			fmt.Println("the same token:", inner == outer)
			return nil
		})
	}))
	// Output: the same token: true
}

func ExampleClient_TryAcquire() {
	c, ctx := connect("payments"), context.Background()
	defer c.Close()

	lock, err := c.TryAcquire(ctx, "nightly-report")
	check(err)
	if _, err := c.TryAcquire(ctx, "nightly-report"); errors.Is(err, client.ErrTimeout) {
		fmt.Println("someone else is on it")
	}
	check(lock.Release(ctx))
	// Output: someone else is on it
}

func ExampleClient_CheckGrant() {
	c, ctx := connect("payments"), context.Background()
	defer c.Close()
	_, err := c.Apply(ctx, &pb.Object{Name: "platform", Spec: &pb.Object_Team{Team: &pb.TeamSpec{
		Exports: []*pb.Export{{Job: "release/*", Callers: []string{"payments"}}},
	}}})
	check(err)

	fmt.Println(c.CheckGrant(ctx, client.Grant{Owner: "platform", Job: "release/api"}))
	err = c.CheckGrant(ctx, client.Grant{Owner: "platform", Job: "rotate-keys"})
	fmt.Println(errors.Is(err, client.ErrCrossTenant))
	// Output:
	// <nil>
	// true
}

func ExampleOnWait() {
	c, ctx := connect("payments"), context.Background()
	defer c.Close()
	first, err := c.Acquire(ctx, "load-test")
	check(err)

	second, err := c.Acquire(ctx, "load-test", client.OnWait(func(w client.Wait) {
		fmt.Println("place in the queue:", w.Position)
		check(first.Release(ctx))
	}))
	check(err)
	fmt.Println("granted")
	check(second.Release(ctx))
	// Output:
	// place in the queue: 1
	// granted
}

func ExampleClient_Watch() {
	c, ctx := connect("payments"), context.Background()
	defer c.Close()
	filter := client.LockFilter{Owner: "payments", Name: "canary"}
	_, revision, err := c.LocksAt(ctx, filter)
	check(err)

	check(c.WithLock(ctx, "canary", func(context.Context, uint64) error { return nil }, client.Note("1.4.0")))

	for event, err := range c.Watch(ctx, filter, revision) {
		check(err)
		fmt.Println(event.Kind, event.Entry.Note)
		if event.Kind == pb.EventKind_EVENT_KIND_ENDED {
			break
		}
	}
	// Output:
	// EVENT_KIND_GRANTED 1.4.0
	// EVENT_KIND_ENDED 1.4.0
}
