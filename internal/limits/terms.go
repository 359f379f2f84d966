package limits

import (
	"time"

	"github.com/varroa-fleet/recorder/internal/object/selector"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// CheckSelector checks the form of a pool's selector, which may be empty.
func CheckSelector(text string) *pb.Refusal {
	if r := CheckOptional("selector", text, Selector); r != nil {
		return r
	}
	switch terms, err := selector.Parse(text); {
	case err != nil:
		return refusal.Invalid("the selector is not valid: %v", err)
	case len(terms) > Requirements:
		return refusal.Invalid("the selector has %d requirements; the limit is %d", len(terms), Requirements)
	}
	return nil
}

// checkPoolTerms checks what an acquire says of a pool.
func checkPoolTerms(req *pb.AcquireRequest) *pb.Refusal {
	quantity, text := req.Terms.GetQuantity(), req.Terms.GetSelector()
	switch ofPool := req.Lock.Kind == pb.LockKind_LOCK_KIND_POOL; {
	case !ofPool && (quantity != 0 || text != ""):
		return refusal.Invalid("a quantity and a selector are for a pool, and this acquire names a lock")
	case !ofPool:
		return nil
	case len(req.Also) > 0:
		return refusal.Invalid("an acquire names either a pool or locks; take one inside the other")
	case req.Shared || req.Limit != 0:
		return refusal.Invalid("a pool's members are given out exclusively; leave out shared, or the limit")
	case quantity > Locks:
		return refusal.Invalid("a quantity of %d is past the limit of %d", quantity, Locks)
	}
	return CheckSelector(text)
}

// checkLengths checks how long an acquire wants its hold, or its reservation, to last.
func checkLengths(req *pb.AcquireRequest) *pb.Refusal {
	outside := func(ms uint64, most time.Duration) bool {
		return ms != 0 && (ms < uint64(MinLease.Milliseconds()) || ms > uint64(most.Milliseconds()))
	}
	switch maxHold, reserve := req.Terms.GetMaxHoldMs(), req.Terms.GetReserveMs(); {
	case outside(maxHold, LongestHold):
		return refusal.Invalid("the longest hold must be from 1s to 365 days")
	case outside(reserve, Reservation):
		return refusal.Invalid("a reservation must last from 1s to 30 days")
	case reserve == 0:
	case req.Caller.Cell != "":
		return refusal.Invalid("a reservation is a person's, and a cell can make none")
	case req.Shared || req.Limit != 0, req.FreeOnExpiry, maxHold != 0, req.Terms.Attended:
		return refusal.Invalid("a reservation is exclusive, and ends by itself; leave out those options")
	}
	return nil
}
