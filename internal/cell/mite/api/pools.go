package api

import (
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// poolRequest is the part of a lockRequest that asks for any members of a pool.
type poolRequest struct {
	Pool     *string `json:"pool,omitempty" jsonschema:"Take members of this pool, instead of a lock by its name."`
	Quantity *uint32 `json:"quantity,omitempty" jsonschema:"How many members, from 1 to 16. The default is 1."`
	Selector string  `json:"selector,omitempty" jsonschema:"What their labels must meet: up to 8 of KEY=VALUE, KEY!=VALUE, KEY and !KEY, with commas."`
}

type member struct {
	Name       string            `json:"name"`
	Properties map[string]string `json:"properties"`
}

// checkTarget checks that a request asks for either named locks or a pool. limits.CheckAcquire does the rest.
func (b *lockRequest) checkTarget() *pb.Refusal {
	switch {
	case b.Pool == nil && (b.Quantity != nil || b.Selector != ""):
		return refusal.Invalid("quantity and selector are for a pool; give pool, or leave them out")
	case b.Pool == nil && b.Name == "":
		return refusal.New(pb.Code_CODE_INVALID_NAME, "the lock name is empty; give name or pool")
	case b.Pool == nil:
		return limits.CheckLockName(b.Name)
	case b.Name != "":
		return refusal.Invalid("give either name or pool; to have both, take one inside the other")
	case len(b.Also) > 0:
		return refusal.Invalid("give either also or pool; to have both, take one inside the other")
	case b.Quantity != nil && (*b.Quantity < 1 || *b.Quantity > limits.Locks):
		return refusal.Invalid("the quantity must be from 1 to %d, not %d", limits.Locks, *b.Quantity)
	}
	return nil
}

func (p poolRequest) addPoolTo(req *pb.AcquireRequest) {
	if p.Pool == nil {
		return
	}
	req.Lock.Name, req.Lock.Kind, req.Terms.Selector = *p.Pool, pb.LockKind_LOCK_KIND_POOL, p.Selector
	if p.Quantity != nil {
		req.Terms.Quantity = *p.Quantity
	}
}

func asksForPool(req *pb.AcquireRequest) bool { return req.Lock.Kind == pb.LockKind_LOCK_KIND_POOL }

// firstMember returns the lock that stands for a pool's grant, so that all later calls are those of a plain hold.
func firstMember(req *pb.AcquireRequest, answer *pb.AcquireResponse) (*pb.LockName, *pb.Refusal) {
	if len(answer.Members) == 0 {
		return nil, refusal.New(pb.Code_CODE_INTERNAL, "the grant of pool %s names no member", req.Lock.Name)
	}
	return &pb.LockName{Owner: req.Lock.Owner, Name: answer.Members[0].Name}, nil
}

func newMember(m *pb.PoolMember) member { return member{m.Name, view.Pairs(m.Properties)} }
