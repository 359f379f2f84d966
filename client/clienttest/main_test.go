package clienttest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/client/clienttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// longLease is never renewed or lost by itself within a test.
var longLease = client.TTL(time.Hour)

// setUp returns a recorder, and a context that only a failing test waits out.
func setUp(t *testing.T) (*clienttest.Recorder, context.Context) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return clienttest.New(t), ctx
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

// hold takes a lock that must be free.
func hold(t *testing.T, ctx context.Context, c *client.Client, name string, opts ...client.Option) *client.Lock {
	t.Helper()
	lock, err := c.TryAcquire(ctx, name, append([]client.Option{longLease}, opts...)...)
	ok(t, err)
	return lock
}

func receive[T any](t *testing.T, ctx context.Context, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-ctx.Done():
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// onceQueued returns an option, and a channel that is closed once the acquire with that option waits in the queue.
func onceQueued() (client.Option, <-chan struct{}) {
	queued, signal := context.WithCancel(context.Background())
	return client.OnWait(func(w client.Wait) {
		if w.Position > 0 {
			signal()
		}
	}), queued.Done()
}
