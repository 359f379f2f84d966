package client

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// leaderLease is the default for Lead. It is long enough to outlast an election of the recorder's own.
	leaderLease = 15 * time.Second
	// campaignPause keeps a candidate that loses at once from spinning.
	campaignPause = 100 * time.Millisecond
)

// Leader is the holder of a lock, from the moment that it sets the lock's value until its hold is lost or released.
type Leader struct {
	Value string
	// Token is that of its hold, or 0 if there is no leader.
	Token uint64
}

// None reports whether there is no leader.
func (l Leader) None() bool { return l.Token == 0 }

// Lead takes part in the election that is held on the named lock. It waits for the lock, sets the lock's value, and
// runs work. If the lock is lost, the context of work ends; once work has returned, Lead campaigns again. It
// waits out any outage of the recorder.
//
// If work returns while it still leads, Lead resigns and returns what work returned. It also returns when ctx ends,
// and on a refusal that campaigning again cannot mend, such as [ErrPermissionDenied].
//
// The hold has [FreeOnExpiry] and a lease of 15 s, so a dead leader is replaced with no operator. A leader that was
// only paused may wake up after that, so work must pass its token to whatever it writes to. [LockOf] gives it the
// [Lock], to set another value. Options that share the lock, add others or outlive the call are refused.
func (c *Client) Lead(
	ctx context.Context, name, value string, work func(ctx context.Context, token uint64) error, opts ...Option,
) error {
	o := newOptions(append([]Option{TTL(leaderLease), FreeOnExpiry(), Outside()}, opts...))
	if r := refusal.First(limits.CheckValue(value), o.checkElection()); r != nil {
		return newError(r)
	}
	for {
		lock, err := c.acquire(ctx, name, new(*o)) // an acquire writes its run into the options
		// An operator has dropped the wait or ended its run. The next has a new run, unless the caller has named one.
		lost := errors.Is(err, ErrLockLost) || errors.Is(err, ErrRunEnded) && o.run == ""
		if err == nil {
			lost, err = lock.lead(ctx, value, work)
		}
		if !lost {
			return err
		}
		if pace.Sleep(ctx, campaignPause); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (o *options) checkElection() *pb.Refusal {
	if o.shared || o.counted || o.pool || len(o.also) > 0 || len(o.within) > 0 || o.detached || o.requestID != "" {
		return refusal.Invalid("a leader holds one lock, alone; leave out Shared, Limit, FromPool, Also, Within, Detached and Key")
	}
	return nil
}

// lead serves one term, and reports whether that ended by the loss of the lock.
func (l *Lock) lead(
	ctx context.Context, value string, work func(context.Context, uint64) error,
) (lost bool, err error) {
	defer func() {
		// An outage must not hold up the next campaign, or a shutdown, for longer than the lease would.
		patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(l.ttl, l.client.callTimeout))
		defer cancel()
		// Any other error leaves a release to the background, or a hold to its lease.
		lost = errors.Is(l.Release(patience), ErrLockLost) || lost
	}()
	term, end := l.within(ctx)
	defer end()
	if err := l.SetValue(term, value); err != nil {
		return ctx.Err() == nil && (errors.Is(err, ErrLockLost) || isTemporary(err)), err
	}
	return false, work(term, l.Token())
}

func isTemporary(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrThrottled) || errors.Is(err, ErrNotReady)
}

// Leader returns the present leader of the election on a lock. A leader that has died counts until its lease lapses.
// Of the options, only [Owner] applies.
func (c *Client) Leader(ctx context.Context, name string, opts ...Option) (Leader, error) {
	response, err := read(ctx, c, services.GetValue, c.valueRequest(name, opts))
	return leaderOf(response), err
}

func leaderOf(response *pb.GetValueResponse) Leader {
	if response.GetLeaderToken() == 0 {
		return Leader{}
	}
	return Leader{Value: response.Value.GetValue(), Token: response.LeaderToken}
}

// Observe yields the present leader, and then each change once and in order: a new leader, a new value, or that there
// is none. It needs the permission to read locks, and waits out outages. It ends with an error: that of ctx, or
// [ErrTooSlow] if changes were missed, as after a restore from a backup. Observe again then.
func (c *Client) Observe(ctx context.Context, name string, opts ...Option) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		if err := c.observe(ctx, c.valueRequest(name, opts), func(l Leader) bool { return yield(l, nil) }); err != nil {
			yield(Leader{}, err)
		}
	}
}

func (c *Client) observe(ctx context.Context, req *pb.GetValueRequest, yield func(Leader) bool) error {
	var present *pb.GetValueResponse
	if err := c.retryUntilDone(ctx, func(ctx context.Context, via *route) (r *pb.Refusal) {
		present, r = method[*pb.GetValueRequest, *pb.GetValueResponse](services.GetValue).try(ctx, via, req)
		return r
	}); err != nil {
		return err
	}
	leader := leaderOf(present)
	if !yield(leader) {
		return nil
	}
	w := &watch{
		client: c, filter: LockFilter{Owner: req.Lock.Owner, Name: req.Lock.Name},
		after: present.Revision, cluster: present.ClusterId,
		yield: func(event *pb.LockEvent, _ error) bool {
			before := leader
			leader = leader.after(event)
			return leader == before || yield(leader)
		},
	}
	return c.retryUntilDone(ctx, w.follow)
}

// after returns the leader once an event of its lock has happened.
func (l Leader) after(event *pb.LockEvent) Leader {
	token := event.Entry.GetToken()
	over := event.Kind == pb.EventKind_EVENT_KIND_RELEASING || event.Kind == pb.EventKind_EVENT_KIND_ENDED
	switch {
	case event.Kind == pb.EventKind_EVENT_KIND_VALUE:
		return Leader{Value: event.GetValue(), Token: token}
	case over && token == l.Token:
		return Leader{}
	}
	return l
}
