package client

import (
	"cmp"
	"context"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Hold identifies a hold that another process took, or that outlives its [Lock].
type Hold struct {
	// Tenant is the holder's tenant. Only [Within] reads it, and empty means the client's.
	Tenant string
	// Owner is the lock's tenant. Empty means the holder's, or in a renew or a release whichever has the hold.
	Owner string
	Name  string
	Run   string
	Token uint64
	// Key is that of the acquire, if it had one. It may stand in for the token in a renew or a release. The run then
	// defaults to it.
	Key string
	// Pool means that Name is the pool that the hold was asked from. It is for a renew or a release.
	Pool bool
}

func (h Hold) message() *pb.Hold {
	lock := &pb.LockName{Owner: h.Owner, Name: h.Name}
	if h.Pool {
		lock.Kind = pb.LockKind_LOCK_KIND_POOL
	}
	return &pb.Hold{Lock: lock, Run: cmp.Or(h.Run, h.Key), Token: h.Token, Key: h.Key}
}

// RenewHold extends a hold's lease once. It returns the lease, which counts from before the call. Near the limit
// of a hold it fails with [ErrThrottled]: the lease from before still runs, and is the last.
func (c *Client) RenewHold(ctx context.Context, hold Hold) (time.Duration, error) {
	message := hold.message()
	if r := limits.CheckRenewed(message); r != nil {
		return 0, newError(r)
	}
	var ttl time.Duration
	var last *pb.Refusal
	err := c.callOnSession(ctx, func(ctx context.Context, via *route) *pb.Refusal {
		renewals, r := c.renew(ctx, via, []*pb.Hold{message})
		if r != nil {
			return r
		}
		ttl = time.Duration(renewals[0].TtlMs) * time.Millisecond
		if r = renewals[0].Refusal; r.GetEnding() == pb.Ending_ENDING_MAX_HOLD {
			last = r
			return nil // asking again would not help
		}
		return r
	})
	if last != nil {
		return 0, newError(last)
	}
	return ttl, err
}

// ReleaseHold frees a hold, held or releasing, and reports whether there was one. A repeated or
// late release changes nothing. A release by key also gives up a wait.
func (c *Client) ReleaseHold(ctx context.Context, hold Hold) (released bool, err error) {
	message := hold.message()
	if r := limits.CheckRenewed(message); r != nil {
		return false, newError(r)
	}
	if hold.Key != "" {
		req := &pb.WithdrawRequest{Caller: c.caller, Run: message.Run, RequestId: hold.Key, Lock: message.Lock}
		response, err := read(ctx, c, services.Withdraw, req)
		return len(response.GetLocks()) > 0, err
	}
	req := &pb.ReleaseRequest{Caller: c.caller, Hold: message}
	response, err := write(ctx, c, services.Release, req, &req.Key)
	return response.GetReleased(), err
}

// ForceRelease frees a releasing lock that run holds, and returns that hold's token. Be sure
// that the holder's work has stopped. The reason goes into the audit log.
func (c *Client) ForceRelease(ctx context.Context, owner, name, run, reason string) (token uint64, err error) {
	req := &pb.ForceReleaseRequest{
		Caller: c.caller, Lock: &pb.LockName{Owner: owner, Name: name}, Run: run, Reason: reason,
	}
	response, err := write(ctx, c, services.ForceRelease, req, &req.Key)
	return response.GetToken(), err
}

// Validate returns nil if the token is that of a current holder of the lock, and otherwise an error
// that matches [ErrLockLost]. The answer can be outdated by the time it arrives; a resource that
// must not be raced keeps the highest token itself, as package fence does.
func (c *Client) Validate(ctx context.Context, owner, name string, token uint64) error {
	req := &pb.ValidateTokenRequest{Caller: c.caller, Lock: &pb.LockName{Owner: owner, Name: name}, Token: token}
	_, err := read(ctx, c, services.ValidateToken, req)
	return err
}
