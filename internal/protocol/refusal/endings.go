package refusal

import pb "github.com/varroa-fleet/recorder/rpc/recorderv1"

// Ended says in words how a hold or a wait ended.
func Ended(ending pb.Ending) string {
	switch ending {
	case pb.Ending_ENDING_RELEASED:
		return "it was released"
	case pb.Ending_ENDING_WITHDRAWN:
		return "the request was withdrawn"
	case pb.Ending_ENDING_LAPSED:
		return "its lease lapsed"
	case pb.Ending_ENDING_FORCED:
		return "an operator forced its release"
	case pb.Ending_ENDING_RUN_ENDED:
		return "its run was interrupted or has ended"
	case pb.Ending_ENDING_INSTANCE_GONE:
		return "its cell's instance was confirmed gone"
	case pb.Ending_ENDING_REVOKED:
		return "the owner no longer exports the lock to this tenant"
	case pb.Ending_ENDING_DISPLACED:
		return "its cell no longer hosts it"
	case pb.Ending_ENDING_DROPPED:
		return "an operator dropped it from the queue"
	case pb.Ending_ENDING_ASSIGNED:
		return "its pool granted it members"
	case pb.Ending_ENDING_TOO_FEW:
		return "the pool has changed, and has too few members for it"
	case pb.Ending_ENDING_DEADLOCK:
		return "a pool has changed, and the wait could then never end"
	case pb.Ending_ENDING_EXPIRED:
		return "the reservation's time was up"
	case pb.Ending_ENDING_EXTENDED:
		return "it extended a reservation, which has ended since"
	case pb.Ending_ENDING_MAX_HOLD:
		return "it has reached the limit of its length (maxHold)"
	default:
		return "it has ended"
	}
}
