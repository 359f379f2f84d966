package client_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/varroa-fleet/recorder/client"
)

func ExampleClient_Lead() {
	c := connect("payments")
	defer c.Close()

	// Each replica makes this call, with its own address. The work runs on one of them at a time.
	err := c.Lead(context.Background(), "scheduler", "10.0.0.7:8080", func(ctx context.Context, token uint64) error {
		// A real leader works until ctx ends, and passes the token to what it writes to.
		leader, err := c.Leader(ctx, "scheduler")
		fmt.Println(leader.Value, "leads, with this token:", leader.Token == token)
		return err // returning resigns
	})
	check(err)
	// Output: 10.0.0.7:8080 leads, with this token: true
}

func ExampleClient_Leader() {
	c := connect("payments")
	defer c.Close()

	leader, err := c.Leader(context.Background(), "indexer")
	check(err)
	if leader.None() {
		fmt.Println("no one leads")
	} else {
		fmt.Println("send requests to", leader.Value)
	}
	// Output: no one leads
}

func ExampleClient_Observe() {
	c, ctx := connect("payments"), context.Background()
	defer c.Close()

	// This stands for a replica in another process, which leads for a moment.
	replica := func() error {
		return c.Lead(ctx, "router", "starting", func(ctx context.Context, _ uint64) error {
			return client.LockOf(ctx).SetValue(ctx, "10.0.0.7:8080")
		})
	}
	seen := 0
	for leader, err := range c.Observe(ctx, "router") {
		check(err)
		fmt.Printf("none: %t, value: %q\n", leader.None(), leader.Value)
		if seen++; seen == 1 {
			check(replica())
		} else if leader.None() {
			break
		}
	}
	// Output:
	// none: true, value: ""
	// none: false, value: "starting"
	// none: false, value: "10.0.0.7:8080"
	// none: true, value: ""
}

func ExampleLock_SetValue() {
	c, ctx := connect("payments"), context.Background()
	defer c.Close()

	lock, err := c.Acquire(ctx, "deploy-staging")
	check(err)
	check(lock.SetValue(ctx, "1.4.0"))
	check(lock.Release(ctx))

	// The value outlasts the hold, and a former holder cannot change it.
	fmt.Println("refused:", errors.Is(lock.SetValue(ctx, "1.3.9"), client.ErrLockLost))
	value, err := c.Value(ctx, "deploy-staging")
	check(err)
	fmt.Println("deployed:", value.Text)
	// Output:
	// refused: true
	// deployed: 1.4.0
}
