package clienttest_test

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
)

const election = "scheduler"

// A term is one call of a candidate's work, which lasts until its context ends.
type term struct {
	client.Leader
	ctx context.Context
}

type candidate struct {
	terms chan term
	// queued is closed once the candidate has waited in the queue.
	queued <-chan struct{}
	// stop ends the context of Lead, and returns its error.
	stop func() error
}

func campaign(t *testing.T, ctx context.Context, c *client.Client, value string, opts ...client.Option) candidate {
	ctx, cancel := context.WithCancel(ctx)
	report, queued := onceQueued()
	terms, done := make(chan term, 100), make(chan struct{})
	var err error
	go func() {
		defer close(done)
		err = c.Lead(ctx, election, value, func(ctx context.Context, token uint64) error {
			terms <- term{client.Leader{Value: value, Token: token}, ctx}
			<-ctx.Done()
			return ctx.Err()
		}, append([]client.Option{longLease, report}, opts...)...)
	}()
	stop := func() error { cancel(); <-done; return err }
	t.Cleanup(func() { _ = stop() })
	return candidate{terms, queued, stop}
}

// observe returns a function that checks the next changes that an observer sees.
func observe(t *testing.T, ctx context.Context, c *client.Client) (expect func(...client.Leader)) {
	next, stop := iter.Pull2(c.Observe(ctx, election))
	t.Cleanup(stop)
	return func(changes ...client.Leader) {
		t.Helper()
		for _, want := range changes {
			if got, err, _ := next(); got != want || err != nil {
				t.Fatalf("observed %+v and the error %v, want %+v", got, err, want)
			}
		}
	}
}

var none client.Leader

func TestALeaderThatLosesIsReplacedAndCampaignsAgain(t *testing.T) {
	rec, ctx := setUp(t)
	reader := rec.Client("payments")
	expect := observe(t, ctx, reader)
	expect(none)
	a := campaign(t, ctx, rec.Client("payments"), "a")
	first := receive(t, ctx, a.terms)
	b := campaign(t, ctx, rec.Client("payments"), "b")
	receive(t, ctx, b.queued)

	rec.Lose(election)
	is(t, first.ctx.Err(), context.Canceled)
	is(t, context.Cause(first.ctx), client.ErrLockLost)
	second := receive(t, ctx, b.terms)
	is(t, client.LockOf(first.ctx).SetValue(ctx, "late"), client.ErrLockLost)
	is(t, reader.SetValue(ctx, client.Hold{Name: election, Token: first.Token}, "late"), client.ErrLockLost)
	if leader, err := reader.Leader(ctx, election); leader != second.Leader || err != nil {
		t.Fatalf("the leader is %+v, with the error %v; want %+v", leader, err, second.Leader)
	}

	is(t, b.stop(), context.Canceled)
	third := receive(t, ctx, a.terms)
	is(t, a.stop(), context.Canceled)
	if first.Token >= second.Token || second.Token >= third.Token {
		t.Errorf("the tokens were %d, %d and %d", first.Token, second.Token, third.Token)
	}
	expect(first.Leader, none, second.Leader, none, third.Leader, none)
}

func TestAWriteAtTheMomentOfALossIsRefused(t *testing.T) {
	rec, ctx := setUp(t)
	lock := hold(t, ctx, rec.Client("payments"), election)
	written := make(chan error)
	context.AfterFunc(lock.Context(), func() { written <- lock.SetValue(ctx, "late") })
	rec.Lose(election)
	is(t, receive(t, ctx, written), client.ErrLockLost)
}

func TestLeadResignsWhenItsWorkFails(t *testing.T) {
	rec, ctx := setUp(t)
	c, failure := rec.Client("payments"), errors.New("the disk is full")
	is(t, c.Lead(ctx, election, "a", func(context.Context, uint64) error { return failure }), failure)
	hold(t, ctx, c, election)
}

func TestACandidateThatStopsLeavesTheQueue(t *testing.T) {
	rec, ctx := setUp(t)
	c := rec.Client("payments")
	lock := hold(t, ctx, c, election)
	waiting := campaign(t, ctx, rec.Client("payments"), "a")
	receive(t, ctx, waiting.queued)
	is(t, waiting.stop(), context.Canceled)
	ok(t, lock.Release(ctx))
	next, err := c.Acquire(ctx, election)
	ok(t, err)
	if value, err := c.Value(ctx, election); value.Text != "" || err != nil {
		t.Errorf("the value is %q, with the error %v; the candidate has led", value.Text, err)
	}
	ok(t, next.Release(ctx))
}

func TestALeaderStopsInAnOutageAndLeadsAgainAfterIt(t *testing.T) {
	rec, ctx := setUp(t)
	a := campaign(t, ctx, rec.Client("payments"), "a", client.TTL(time.Second))
	before := receive(t, ctx, a.terms)

	end := rec.Outage()
	receive(t, ctx, before.ctx.Done())
	is(t, context.Cause(before.ctx), client.ErrLockLost)
	end()
	if after := receive(t, ctx, a.terms); after.Token <= before.Token {
		t.Errorf("token %d came after %d", after.Token, before.Token)
	}
}

func TestAnObserverSeesEachChangeOnceThroughOutages(t *testing.T) {
	rec, ctx := setUp(t)
	a := campaign(t, ctx, rec.Client("payments"), "a")
	current := receive(t, ctx, a.terms)
	expect := observe(t, ctx, rec.Client("payments"))
	expect(current.Leader)

	for round := range 3 {
		// The observer reads none of these until its connection has been cut.
		var changes []client.Leader
		for i := range 5 {
			value := strconv.Itoa(round*10 + i)
			for range 2 { // the repeat is no change
				ok(t, client.LockOf(current.ctx).SetValue(ctx, value))
			}
			changes = append(changes, client.Leader{Value: value, Token: current.Token})
		}
		end := rec.Outage()
		rec.Lose(election)
		end()
		current = receive(t, ctx, a.terms)
		expect(append(changes, none, current.Leader)...)
	}
}
