package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"google.golang.org/grpc"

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

// callOnSession is call for an attempt that is one exchange. The session bounds that by itself, so
// the usual call, which needs only one, is spared a timer.
func (c *Client) callOnSession(ctx context.Context, attempt attemptFunc) error {
	via := c.router.best.Load()
	if _, bounded := ctx.Deadline(); bounded || via == nil || c.callTimeout < 2*attemptTimeout || ctx.Err() != nil || c.open.Err() != nil {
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

// unaryFunc makes one unary call on a connection.
type unaryFunc[R any] func(ctx context.Context, conn *grpc.ClientConn) (R, error)

// invoke makes one try of a unary call, which ends early if the route does.
func invoke[R any](ctx context.Context, via *route, send unaryFunc[R]) (R, *pb.Refusal) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(via.ctx, cancel)()
	response, err := send(ctx, via.conn)
	return response, refusal.From(err)
}

// read makes a unary call that is safe to repeat as it is.
func read[R any](ctx context.Context, c *Client, send unaryFunc[R]) (R, error) {
	var response R
	err := c.call(ctx, func(ctx context.Context, via *route) (r *pb.Refusal) {
		response, r = invoke(ctx, via, send)
		return r
	})
	return response, err
}

// write makes a unary call that must take effect once, however often it is sent.
func write[R any](ctx context.Context, c *Client, send func(context.Context, *grpc.ClientConn, *pb.RequestKey) (R, error)) (R, error) {
	var (
		response R
		key      *pb.RequestKey
		inDoubt  bool // an earlier try may have taken effect
	)
	err := c.call(ctx, func(ctx context.Context, via *route) (r *pb.Refusal) {
		if key == nil {
			key = &pb.RequestKey{Id: c.newID(), Stamp: via.stamp.Load()}
		}
		response, r = invoke(ctx, via, func(ctx context.Context, conn *grpc.ClientConn) (R, error) { return send(ctx, conn, key) })
		if r.GetCode() != pb.Code_CODE_STALE_REQUEST {
			inDoubt = inDoubt || r.GetCode() == pb.Code_CODE_UNAVAILABLE
			return r
		}
		if inDoubt {
			return r
		}
		key = nil
		return refusal.Unavailable("%s", r.Message)
	})
	if errors.Is(err, Code(refusal.Name(pb.Code_CODE_STALE_REQUEST))) {
		err = newError(refusal.Unavailable("the answer was lost, and the recorder no longer remembers whether the call took effect; check before you repeat it"))
	}
	return response, err
}

// pages yields the rows of a list, following its cursor. An error is the last thing it yields.
func pages[Row any](fetch func(*pb.Page) (rows []*Row, next string, err error)) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		for cursor := ""; ; {
			rows, next, err := fetch(&pb.Page{Cursor: cursor})
			if err != nil {
				yield(nil, err)
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
			if cursor = next; cursor == "" {
				return
			}
		}
	}
}
