package clienttest

import (
	"context"
	"errors"
	"testing"

	"github.com/varroa-fleet/recorder/client"
)

func TestAGrantThatLoseOvertookArrivesLost(t *testing.T) {
	t.Parallel()
	rec := New(t)
	c := rec.Client("payments")
	first, err := c.Acquire(t.Context(), "first")
	if err != nil {
		t.Fatal(err)
	}
	rec.holders.mu.Lock()
	rec.holders.lose(first.Token() + 1)
	rec.holders.mu.Unlock()

	second, err := c.Acquire(t.Context(), "second")
	if err != nil {
		t.Fatal(err)
	}
	if cause := context.Cause(second.Context()); !errors.Is(cause, client.ErrLockLost) {
		t.Errorf("the lock's context has the cause %v, want a loss", cause)
	}
}
