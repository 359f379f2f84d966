package client

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// ErrReleased is the cause with which [Lock.Release] ends the lock's context.
var ErrReleased = errors.New("the lock was released")

// Lock is a hold on a fleet lock. The client renews it until it is released or lost.
type Lock struct {
	client  *Client
	names   []*pb.LockName
	members []*pb.PoolMember
	until   *timestamppb.Timestamp
	// hold is what is renewed: the acquire's own hold, or the enclosing one that it re-entered.
	hold *pb.Hold
	// withdrawal is nil for a re-entry.
	withdrawal *pb.WithdrawRequest
	outer      []enclosing
	reliesOn   []*Lock
	ttl        time.Duration
	ctx        context.Context
	end        context.CancelCauseFunc

	mu        sync.Mutex
	confirmed time.Time // when the last successful renew, or the acquire, was sent
	expiry    *time.Timer
	// lastLease says why no renew will succeed, once the hold is near its limit.
	lastLease string

	// The renewer's mutex guards these.
	renewAt   time.Time
	heapIndex int
}

func leaseOf(answer *pb.AcquireResponse) time.Duration {
	return time.Duration(answer.TtlMs) * time.Millisecond
}

func newLock(parent context.Context, a *acquisition, answer *pb.AcquireResponse, sent time.Time) *Lock {
	if a.pool {
		owner := a.names[0].Owner
		a.names = nil
		for _, member := range answer.Members {
			a.names = append(a.names, &pb.LockName{Owner: owner, Name: member.Name})
		}
	}
	l := &Lock{
		client:    a.client,
		members:   answer.Members,
		until:     answer.Until,
		names:     a.names,
		hold:      &pb.Hold{Lock: a.names[0], Run: a.run, Token: answer.Token},
		outer:     a.scope,
		ttl:       leaseOf(answer),
		confirmed: sent,
		renewAt:   sent.Add(leaseOf(answer) / 3),
		heapIndex: unscheduled,
	}
	if !answer.Reentered {
		l.withdrawal = a.withdrawal()
		// The hold is renewed under the first of its locks that no enclosing hold has.
		for _, name := range a.names {
			l.hold.Lock = name
			if _, covered := l.covering(name); !covered {
				break
			}
		}
	}
	l.ctx, l.end = context.WithCancelCause(context.WithoutCancel(parent))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiry = time.AfterFunc(l.timeLeft(), l.checkLease)
	l.followCovering()
	return l
}

// Name returns the bare name of the lock, or of the first of several.
func (l *Lock) Name() string { return l.names[0].Name }

// Owner returns the tenant that owns that lock.
func (l *Lock) Owner() string { return l.names[0].Owner }

// Run returns the run that holds the lock.
func (l *Lock) Run() string { return l.hold.Run }

// Token returns the fencing token. Every later grant of any lock has a higher one.
func (l *Lock) Token() uint64 { return l.hold.Token }

// Context returns a context that ends when the lock is lost or released. If renews go
// unanswered, it ends a fifth of the lease, and at most 30 s, before [Lock.ValidUntil].
// [context.Cause] gives the reason, which matches [ErrLockLost] after a loss.
func (l *Lock) Context() context.Context { return leaseContext{l.ctx, l} }

// ValidUntil returns the time, on this process's monotonic clock, until which the lease cannot
// lapse. Work must have stopped by then. It moves forward with each renew.
func (l *Lock) ValidUntil() time.Time {
	l.mu.Lock()
	// A hundredth of the lease allows for the leader's clock running faster than this one.
	until := l.confirmed.Add(l.ttl - l.ttl/100)
	l.mu.Unlock()
	for _, outer := range l.reliesOn {
		if sooner := outer.ValidUntil(); sooner.Before(until) {
			until = sooner
		}
	}
	return until
}

// Renew extends the lease now, and so confirms that the lock is still held. Holders need not
// call it, except to be sure just before a step that cannot be undone.
func (l *Lock) Renew(ctx context.Context) error {
	if l.Context().Err() != nil {
		return context.Cause(l.ctx)
	}
	for _, outer := range l.reliesOn {
		if err := outer.Renew(ctx); err != nil {
			l.checkLease()
			return cmp.Or(context.Cause(l.ctx), err)
		}
	}
	err := l.client.callOnSession(ctx, func(ctx context.Context, via *route) *pb.Refusal {
		sent := time.Now()
		renewals, r := l.client.renew(ctx, via, []*pb.Hold{l.hold})
		if r == nil {
			r = renewals[0].Refusal
		}
		if l.renewed(sent, r); r.GetEnding() == pb.Ending_ENDING_MAX_HOLD && temporary(r) {
			return nil // it is still held, though for no longer than before
		}
		return r
	})
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	return err
}

// Release ends the lock's context and frees the lock. Call it once the work has stopped, after a
// loss too: a lost lock blocks others until its holder lets go. It may be called again.
//
// The error matches [ErrLockLost] if the lock was lost first. If the recorder does not answer in
// time, the client keeps trying in the background.
func (l *Lock) Release(ctx context.Context) error {
	l.checkLease()
	l.stop(ErrReleased)
	response, err := &pb.WithdrawResponse{Ending: pb.Ending_ENDING_RELEASED}, error(nil)
	if !l.Reentered() {
		response, err = l.client.withdrawer.now(ctx, l.withdrawal)
	}
	if cause := context.Cause(l.ctx); errors.Is(cause, ErrLockLost) {
		return errors.Join(cause, err)
	}
	if err != nil {
		return err
	}
	if ending := response.GetEnding(); ending != pb.Ending_ENDING_RELEASED && ending != pb.Ending_ENDING_WITHDRAWN {
		return l.lost(refusal.Ended(ending))
	}
	return nil
}

// timeLeft returns how long the holder may go on without another renew. l.mu must be held.
func (l *Lock) timeLeft() time.Duration {
	return l.ttl - min(l.ttl/5, 30*time.Second) - time.Since(l.confirmed)
}

// checkLease ends the hold if its time is up.
func (l *Lock) checkLease() {
	l.mu.Lock()
	over, lastLease := l.timeLeft() <= 0, l.lastLease
	l.mu.Unlock()
	switch {
	case !over || l.ctx.Err() != nil:
	case lastLease != "":
		l.stop(l.lost(lastLease))
	default:
		l.stop(l.lost("the recorder did not confirm its lease in time", ErrUnavailable))
	}
	for _, outer := range l.reliesOn {
		if outer.Context().Err() != nil && l.ctx.Err() == nil {
			l.outerEnded(outer)
		}
	}
}

// renewed takes the outcome of a renew that was sent at the given time.
func (l *Lock) renewed(sent time.Time, r *pb.Refusal) {
	switch {
	case r == nil:
		l.mu.Lock()
		defer l.mu.Unlock()
		if sent.After(l.confirmed) && l.ctx.Err() == nil {
			l.confirmed = sent
			l.expiry.Reset(l.timeLeft())
		}
	case r.Code == pb.Code_CODE_LOCK_LOST:
		l.stop(newError(r))
	case r.Ending == pb.Ending_ENDING_MAX_HOLD:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.lastLease = r.Message
	case !temporary(r):
		cause := newError(r)
		l.stop(l.lost(cause.Error(), cause))
	}
}

func (l *Lock) lost(why string, causes ...error) error {
	return newError(refusal.New(pb.Code_CODE_LOCK_LOST, "%s was lost: %s", describe(l.names), why), causes...)
}

func describe(names []*pb.LockName) string {
	words := make([]string, len(names))
	for i, name := range names {
		if words[i] = name.Owner + "/" + name.Name; name.Kind == pb.LockKind_LOCK_KIND_POOL {
			words[i] = "pool " + words[i]
		}
	}
	return strings.Join(words, ", ")
}

// stop ends the context and the renewals. The first cause stands.
func (l *Lock) stop(cause error) {
	l.end(cause)
	l.mu.Lock()
	l.expiry.Stop()
	l.mu.Unlock()
	l.client.renewer.remove(l)
}

// within returns a child of ctx that also ends with the hold.
func (l *Lock) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancelCause(ctx)
	stop := context.AfterFunc(l.ctx, func() { end(context.Cause(l.ctx)) })
	return workContext{ctx, l, end}, func() { stop(); end(ErrReleased) }
}

// leaseContext reads the clock in Err. A process that wakes from a pause may run its work before
// its timers, and must not be told then that all is well.
type leaseContext struct {
	context.Context
	lock *Lock
}

func (c leaseContext) Err() error {
	c.lock.checkLease()
	return c.Context.Err()
}

func (c leaseContext) Value(key any) any { return c.lock.value(c.Context, key) }

// value makes the lock the innermost hold of a context.
func (l *Lock) value(ctx context.Context, key any) any {
	if key == (lockKey{}) {
		return l
	}
	return ctx.Value(key)
}

// workContext does the same for a context that has another parent.
type workContext struct {
	context.Context
	lock *Lock
	end  context.CancelCauseFunc
}

func (c workContext) Err() error {
	if c.lock.Context().Err() != nil {
		c.end(context.Cause(c.lock.ctx))
	}
	return c.Context.Err()
}

func (c workContext) Value(key any) any { return c.lock.value(c.Context, key) }
