package client

import (
	"context"
	"errors"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (a *acquisition) withdrawal() *pb.WithdrawRequest {
	return &pb.WithdrawRequest{Caller: a.caller, Run: a.run, RequestId: a.key.Id}
}

// abandon drops the current request. If it led to a hold that lapsed unused, this frees the lock.
func (a *acquisition) abandon() {
	a.client.withdrawer.later(a.withdrawal())
	a.key, a.inDoubt, a.queued = nil, false, false
	a.reported.Position = 0
}

// giveUp withdraws the request, and returns the error for the last refusal.
func (a *acquisition) giveUp(ctx context.Context, r *pb.Refusal) error {
	// Even a final refusal may answer only the second copy of a request whose first is in doubt.
	var withdrawn *pb.WithdrawResponse
	if a.inDoubt {
		withdrawn = a.client.withdrawer.briefly(a.withdrawal())
	}
	switch {
	case !temporary(r):
		return newError(r)
	case a.client.open.Err() != nil:
		return ErrClosed
	case errors.Is(ctx.Err(), context.Canceled):
		return canceled(ctx)
	}
	var causes []error
	if ctx.Err() != nil {
		causes = append(causes, ctx.Err())
	}
	// UNAVAILABLE may mean only that the deadline cut a call short. It is a timeout if the cluster is there.
	reason, connected := withdrawn.GetBlocker(), a.client.router.best.Load() != nil
	neverSent := a.key == nil
	switch {
	case r.Code != pb.Code_CODE_UNAVAILABLE:
		cause := newError(r)
		reason, causes = cause.Error(), append(causes, cause)
	case reason != "": // the withdrawal told what was in the way
	case a.queued && (withdrawn != nil || connected):
		reason = a.reported.Reason
	case withdrawn != nil, neverSent && connected:
		reason = "the deadline passed before the answer came"
	default:
		return newError(r, causes...)
	}
	timeout := refusal.New(pb.Code_CODE_TIMEOUT, "%s was not granted in time: %s", describe(a.names), reason)
	return newError(timeout, causes...)
}
