package api

import (
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func parseMaxHold(text *string) (ms uint64, r *pb.Refusal) {
	if text == nil {
		return 0, nil
	}
	length, err := limits.ParseDuration(*text)
	if err != nil || length < limits.MinLease || length > limits.LongestHold {
		return 0, refusal.Invalid("maxHold must be a duration from 1s to 365d, such as 90s or 2h, not %.64q", *text)
	}
	return uint64(length.Milliseconds()), nil
}

// checkAssumedLease keeps a grant from a pipeline that would work on past its lease. The Jenkins library of 0.1.0 never
// reads the lease, and counts on the default one. Later ones say that they read it by sending leaseMs.
func checkAssumedLease(c *call, body *lockRequest, answer *pb.AcquireResponse) *pb.Refusal {
	readsLease := body.LeaseMs != 0 || body.MaxHold != nil || body.Pool != nil
	if readsLease || answer.Reentered || c.request.Header.Get(buildHeader) == "" {
		return nil
	}
	lease := time.Duration(answer.TtlMs) * time.Millisecond
	if lease >= leastAssumedLease {
		return nil
	}
	return refusal.Invalid("the owner's maxHold leaves this hold %s, and the caller may not stop that soon; "+
		"upgrade the Jenkins library, or send leaseMs and keep to the lease in the answer", lease.Round(time.Second))
}

// stillHeld reports whether the outcome of a renew shows a live hold. One in its last lease is not extended.
func stillHeld(r *pb.Refusal) bool {
	return r == nil || r.Code == pb.Code_CODE_THROTTLED && r.Ending == pb.Ending_ENDING_MAX_HOLD
}
