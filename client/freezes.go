package client

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Freeze lets a lock's holders finish and lets no one new in, until [Client.Thaw] or, unless it is
// zero, until the given time. Waiters keep their places, and see the reason. To replace someone else's freeze takes
// [Force].
func (c *Client) Freeze(ctx context.Context, owner, name, reason string, until time.Time, opts ...ActOption) error {
	var end *timestamppb.Timestamp
	if !until.IsZero() {
		end = timestamppb.New(until)
	}
	act := newAct(opts)
	req := &pb.FreezeRequest{Caller: c.caller, Lock: act.target(owner, name), Reason: reason, Until: end, Force: act.force}
	_, err := write(ctx, c, services.Freeze, req, &req.Key)
	return err
}

// Thaw ends a freeze, and reports whether there was one.
func (c *Client) Thaw(ctx context.Context, owner, name string, opts ...ActOption) (thawed bool, err error) {
	req := &pb.ThawRequest{Caller: c.caller, Lock: newAct(opts).target(owner, name)}
	response, err := write(ctx, c, services.Thaw, req, &req.Key)
	return response.GetThawed(), err
}

// DropWaiter takes a run's waits out of a lock's queue, and returns how many there were. Their
// acquires fail with [ErrLockLost]. The reason, which may be empty, goes into the audit log.
func (c *Client) DropWaiter(ctx context.Context, owner, name, run, reason string) (dropped int, err error) {
	req := &pb.DropWaiterRequest{
		Caller: c.caller, Lock: &pb.LockName{Owner: owner, Name: name}, Run: run, Reason: reason,
	}
	response, err := write(ctx, c, services.DropWaiter, req, &req.Key)
	return int(response.GetDropped()), err
}
