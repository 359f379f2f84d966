package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// attemptFunc makes one try of a call.
type attemptFunc func(ctx context.Context, via *route) *pb.Refusal

// callBackoff spaces the attempts of one call. Its zero value is ready to use.
type callBackoff struct {
	pace.Backoff
	via *route // the route of the last attempt
}

// refused sets up the pause after a temporary refusal.
func (b *callBackoff) refused(via *route, r *pb.Refusal) {
	if via != b.via {
		// A new leader is often just a moment from serving, however long the last one was gone.
		b.via = via
		b.Backoff = pace.Backoff{First: 5 * time.Millisecond, Max: 250 * time.Millisecond, Jitter: true}
	}
	if r.Code == pb.Code_CODE_UNAVAILABLE {
		b.WakeOn(via.ctx.Done()) // news of another leader ends the route
	} else {
		b.AtLeast(time.Duration(r.RetryAfterMs) * time.Millisecond)
	}
}

// retry repeats attempt until it succeeds or is refused for good, or until ctx or the router ends.
// It then returns the last refusal that the end of ctx did not cause.
func (c *Client) retry(ctx context.Context, attempt attemptFunc) (last *pb.Refusal) {
	if ctx.Err() != nil {
		return refusal.Unavailable("the deadline had passed before the call was sent")
	}
	var backoff callBackoff
	for range pace.Retry(ctx, &backoff.Backoff) {
		via := c.router.await(ctx)
		if via == nil {
			last = c.router.outage()
			if !temporary(last) || ctx.Err() != nil || c.router.ctx.Err() != nil {
				break
			}
			continue // the nodes had refused the client's credentials, and one has just accepted them
		}
		r := attempt(ctx, via)
		if !temporary(r) {
			return r
		}
		if last == nil || ctx.Err() == nil {
			last = r
		}
		backoff.refused(via, r)
	}
	return last
}

// call is retry under the call timeout, with the outcome as an error.
func (c *Client) call(ctx context.Context, attempt attemptFunc) error {
	if c.open.Err() != nil {
		return ErrClosed
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	return c.failure(ctx, c.retry(ctx, attempt))
}

// retryUntilDone is retry for a call that waits out any outage, with the outcome as an error.
func (c *Client) retryUntilDone(ctx context.Context, attempt attemptFunc) error {
	r := c.retry(ctx, attempt)
	if temporary(r) && ctx.Err() != nil {
		return ctx.Err()
	}
	return c.failure(ctx, r)
}

// callOnSession is call for an attempt that is one exchange. The session bounds that by itself, so
// the usual call, which needs only one, is spared a timer.
func (c *Client) callOnSession(ctx context.Context, attempt attemptFunc) error {
	via := c.router.best.Load()
	_, hasDeadline := ctx.Deadline()
	needsTimer := hasDeadline || c.callTimeout < 2*attemptTimeout
	ended := ctx.Err() != nil || c.open.Err() != nil
	if needsTimer || ended || via == nil {
		return c.call(ctx, attempt)
	}
	began := time.Now()
	if r := attempt(ctx, via); !temporary(r) {
		return c.failure(ctx, r)
	}
	ctx, cancel := context.WithDeadline(ctx, began.Add(c.callTimeout))
	defer cancel()
	return c.call(ctx, attempt)
}

func (c *Client) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, c.callTimeout)
}

// failure turns the last refusal of a call into its error.
func (c *Client) failure(ctx context.Context, r *pb.Refusal) error {
	switch {
	case r == nil:
		return nil
	case !temporary(r):
		return newError(r)
	case errors.Is(ctx.Err(), context.Canceled):
		return canceled(ctx)
	case ctx.Err() != nil:
		return newError(r, ctx.Err())
	case c.open.Err() != nil:
		return ErrClosed
	}
	return newError(r)
}

// canceled returns an error that matches both context.Canceled and the cause of ctx's end.
func canceled(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		return fmt.Errorf("%w: %w", context.Canceled, cause)
	}
	return context.Canceled
}
