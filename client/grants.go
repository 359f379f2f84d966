package client

import (
	"context"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Grant names a lock or a job of some tenant. Set one of Lock and Job.
type Grant struct {
	// Owner is the tenant of the lock or job. Empty means the client's.
	Owner string
	Lock  string
	Job   string
}

// CheckGrant returns nil if the client's tenant may use the lock or job, and an error that
// matches [ErrCrossTenant] if it is not exported. It never says yes after a revocation was
// acknowledged.
func (c *Client) CheckGrant(ctx context.Context, grant Grant) error {
	req := &pb.CheckGrantRequest{Caller: c.caller, Owner: grant.Owner}
	switch {
	case grant.Lock != "" && grant.Job != "":
		return newError(refusal.Invalid("a grant check names a lock or a job, not both"))
	case grant.Lock != "":
		req.Target = &pb.CheckGrantRequest_Lock{Lock: grant.Lock}
	case grant.Job != "":
		req.Target = &pb.CheckGrantRequest_Job{Job: grant.Job}
	}
	if r := limits.CheckGrant(req); r != nil {
		return newError(r)
	}
	return c.callOnSession(ctx, func(ctx context.Context, via *route) *pb.Refusal {
		_, r := via.exchange(ctx, &pb.Call{Request: &pb.Call_CheckGrant{CheckGrant: req}})
		return r
	})
}
