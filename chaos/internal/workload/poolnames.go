package workload

import (
	"fmt"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// pool returns the name of a pool, which is also that of its owner.
func (n names) pool(pool int) string { return n.numbered("pool", pool) }

func (n names) member(pool, member int) string {
	side := "plain"
	if history.PatternMembers.Has(member) {
		side = "matched"
	}
	return fmt.Sprintf("%s-%s-%d", n.pool(pool), side, member)
}

// pattern returns the glob that matches a pool's PatternMembers.
func (n names) pattern(pool int) string { return n.pool(pool) + "-matched-*" }

// members undoes member. The set is empty for any other name.
func (n names) members(pool int, name string) history.Members {
	for member := range history.PoolSize {
		if name == n.member(pool, member) {
			return 1 << member
		}
	}
	return 0
}

func (n names) poolEvent(e *pb.LockEvent) history.PoolEvent {
	lock := e.Entry.GetLock()
	pool := n.number("pool", lock.GetOwner())
	if pool == 0 {
		return history.PoolEvent{}
	}
	return history.PoolEvent{Pool: pool, Members: n.members(pool, lock.Name), Arrival: e.Claim}
}

// rules returns a pool's definition and its policy as a Team has them.
func (n names) rules(pool int, d history.Definition) *pb.LockRules {
	spec := &pb.Pool{Name: n.pool(pool)}
	for member := range d.Members.All() {
		labels := map[string]string{"colour": "blue"}
		if d.Red.Has(member) {
			labels["colour"] = "red"
		}
		if d.GPU.Has(member) {
			labels["gpu"] = "true"
		}
		spec.Members = append(spec.Members, &pb.PoolMember{Name: n.member(pool, member), Labels: labels})
	}
	return &pb.LockRules{Pools: []*pb.Pool{spec}, Policies: []*pb.LockPolicy{{
		Locks: []string{n.member(pool, history.CappedMember)}, MaxHoldMs: uint64(history.PolicyMaxHold.Milliseconds()),
	}}}
}
