package client

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Member is a lock that belongs to a pool, as its owner's Team describes it.
type Member struct {
	Name               string
	Labels, Properties map[string]string
}

// Members returns what an acquire with [FromPool] was granted. For any other acquire, it returns those of its locks
// that are members of a pool.
func (l *Lock) Members() []Member {
	members := make([]Member, len(l.members))
	for i, m := range l.members {
		members[i] = Member{Name: m.Name, Labels: m.Labels, Properties: m.Properties}
	}
	return members
}

// Limit returns the time, by the recorder's clock, past which the hold is not extended. It is zero if there is none.
func (l *Lock) Limit() time.Time {
	if l.until == nil {
		return time.Time{}
	}
	return l.until.AsTime()
}

// Pools yields pools with the state of each member. Each pool is read at one moment.
func (c *Client) Pools(ctx context.Context, filter LockFilter) iter.Seq2[*pb.PoolStatus, error] {
	return pages(func(page *pb.Page) ([]*pb.PoolStatus, string, error) {
		req := &pb.ListPoolsRequest{Caller: c.caller, Page: page, Owner: filter.Owner, Name: filter.Name}
		response, err := read(ctx, c, services.ListPools, req)
		return response.GetPools(), response.GetNextCursor(), err
	})
}

// Reservation is some locks that a person keeps.
type Reservation struct {
	// Locks has each lock's owner and name.
	Locks   []Hold
	Members []Member
	Until   time.Time
	// Extended means that the person had reserved them already.
	Extended bool
}

// Reserve keeps a lock for the calling user, for up to 30 days. It waits as [Client.Acquire] does, and takes the same
// options for what to wait for. The reservation needs no renewal, and ends by itself. Meanwhile only that user's
// acquires are granted, one at a time. If the user has reserved the lock already, this sets its end anew.
// Inside a hold on that very lock it fails with [ErrDeadlock].
func (c *Client) Reserve(ctx context.Context, name string, length time.Duration, opts ...Option) (Reservation, error) {
	if length <= 0 {
		return Reservation{}, newError(refusal.Invalid("a reservation must last from 1s to 30 days"))
	}
	o := newOptions(opts)
	o.reserveFor, o.detached = length, true
	// It outlasts any hold that it is made inside, and so does not join that hold's run.
	o.run = cmp.Or(o.run, o.requestID, c.newID())
	lock, err := c.acquire(ctx, name, o)
	if err != nil {
		return Reservation{}, err
	}
	lock.stop(ErrReleased) // there is nothing to renew
	return Reservation{Locks: lock.Holds(), Members: lock.Members(), Until: lock.Limit(), Extended: lock.Reentered()}, nil
}

// Unreserve ends the reservation of a lock, and returns all the locks that it had, or none. A hold that was granted
// meanwhile goes on. To end someone else's takes [Force]. The reason, which may be empty, goes into the history.
func (c *Client) Unreserve(ctx context.Context, owner, name, reason string, opts ...ActOption) ([]*pb.LockName, error) {
	req := &pb.UnreserveRequest{
		Caller: c.caller, Lock: &pb.LockName{Owner: owner, Name: name}, Force: newAct(opts).force, Reason: reason,
	}
	response, err := write(ctx, c, services.Unreserve, req, &req.Key)
	return response.GetLocks(), err
}
