package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (a *acquisition) withdrawal() *pb.WithdrawRequest {
	return &pb.WithdrawRequest{Caller: a.caller, Run: a.run, RequestId: a.key.Id}
}

// abandon drops the current request. If it led to a hold that lapsed unused, this frees the lock.
func (a *acquisition) abandon() {
	if a.requestID == "" {
		a.client.withdrawer.later(a.withdrawal())
	}
	a.key, a.inDoubt, a.queued = nil, false, false
	a.reported.Position = 0
}

// Leftover is part of the error of an acquire that may have been granted although it failed, because the recorder
// could not be reached. The client goes on withdrawing it while it is open, unless it had a [Key]. After that,
// [Client.ReleaseHold] frees whatever is left.
type Leftover struct{ Hold Hold }

// Error says what may remain.
func (l *Leftover) Error() string {
	return fmt.Sprintf("a hold on %s/%s may remain, of run %s with key %s", l.Hold.Owner, l.Hold.Name, l.Hold.Run, l.Hold.Key)
}

// giveUp withdraws the request, and returns the error for the last refusal. A request with a key stays, since an
// earlier acquire with that key may be at work under it.
func (a *acquisition) giveUp(ctx context.Context, r *pb.Refusal) error {
	// Even a final refusal may answer only the second copy of a request whose first is in doubt.
	var withdrawn *pb.WithdrawResponse
	if a.inDoubt && a.requestID == "" {
		withdrawn = a.client.withdrawer.briefly(a.withdrawal())
	}
	err := a.failure(ctx, r, withdrawn)
	// With a key, what the recorder last said is all that there is.
	known := withdrawn != nil || a.requestID != "" && !errors.Is(err, ErrUnavailable) && !r.ClaimRemains
	if !a.inDoubt || known {
		return err
	}
	return fmt.Errorf("%w; %w", err, &Leftover{Hold{
		Tenant: a.caller.Tenant, Owner: a.names[0].Owner, Name: a.names[0].Name, Run: a.run, Key: a.key.Id,
		Pool: a.pool,
	}})
}

func (a *acquisition) failure(ctx context.Context, r *pb.Refusal, withdrawn *pb.WithdrawResponse) error {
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
	const unanswered = "the deadline passed before the answer came"
	switch {
	case r.Code != pb.Code_CODE_UNAVAILABLE:
		cause := newError(r)
		reason, causes = cause.Error(), append(causes, cause)
	case reason != "": // the withdrawal told what was in the way
	case a.queued && (withdrawn != nil || connected):
		reason = cmp.Or(a.reported.Reason, unanswered) // a grant that awaits its confirmation has none
	case withdrawn != nil, neverSent && connected:
		reason = unanswered
	default:
		return newError(r, causes...)
	}
	timeout := refusal.New(pb.Code_CODE_TIMEOUT, "%s was not granted in time: %s", describe(a.names), reason)
	return newError(timeout, causes...)
}
