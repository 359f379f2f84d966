package fsm

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (st *step) millis(option string) uint64 {
	return uint64(st.duration(st.text(option, "0s")).Milliseconds())
}

func (st *step) terms(caller *stored.Caller) *pb.Terms {
	terms := &pb.Terms{
		Attended: st.flag("attended"), Quantity: uint32(st.number("quantity", 0)), Selector: st.text("selector", ""),
		MaxHoldMs: st.millis("max-hold"), ReserveMs: st.millis("reserve"), PartOf: st.text("part-of", ""),
	}
	if host := st.text("host", ""); host != "" {
		terms.Holder = &pb.HolderDetails{User: caller.Identity.GetName(), Host: host, Pid: 7}
	}
	return terms
}

// poolOf reads members such as "a" and "b:gpu", which has the label gpu=yes.
func poolOf(name string, members ...string) *stored.Pool {
	pool := &stored.Pool{Name: name}
	for _, member := range members {
		words := strings.Split(member, ":")
		m := &stored.PoolMember{Name: words[0]}
		for _, label := range words[1:] {
			m.Labels = append(m.Labels, &stored.Label{Key: label, Value: "yes"})
		}
		pool.Members = append(pool.Members, m)
	}
	return pool
}

// lockRules reads a Team's one pool, which is named rigs, and its one policy.
func (st *step) lockRules() *stored.LockRules {
	rules := &stored.LockRules{}
	if members := st.list("rigs"); len(members) > 0 {
		rules.Pools = []*stored.Pool{poolOf("rigs", members...)}
	}
	if size := st.number("size", 0); size > 0 {
		rules.Pools = []*stored.Pool{{Name: "rigs", Size: uint32(size)}}
	}
	if globs := st.list("policy"); len(globs) > 0 {
		policy := &stored.LockPolicy{Locks: globs, MaxHoldMs: st.millis("max-hold"), WarnAfterMs: st.millis("warn-after")}
		for _, mode := range st.list("modes") {
			policy.Modes = append(policy.Modes, stored.LockMode(stored.LockMode_value["LOCK_MODE_"+strings.ToUpper(mode)]))
		}
		if most, err := strconv.Atoi(st.text("max-priority", "")); err == nil {
			policy.MaxPriority = new(int32(most))
		}
		if st.flag("no-free-on-expiry") {
			policy.FreeOnExpiry = new(false)
		}
		rules.Policies = []*stored.LockPolicy{policy}
	}
	if rules.SizeVT() == 0 {
		return nil
	}
	return rules
}

// membersOf names what a pool has given to a claim.
func membersOf(claim *stored.Claim) string {
	var names []string
	for _, lock := range claim.Locks {
		if claim.Pool != "" && claim.Token != 0 {
			names = append(names, lock.Name)
		}
	}
	return strings.Join(names, ",")
}

func showPools(pools []locks.PoolStatus) (rows []string) {
	for _, p := range pools {
		rows = append(rows, line(keyOfLock(p.Lock).String(),
			"free", p.Free, "held", p.Held, "reserved", p.Reserved, "frozen", p.Frozen, "waiters", p.Waiters))
		for _, m := range p.Members {
			row := m.Name
			for _, e := range m.Entries {
				row += fmt.Sprintf(" (%s)", showEntry(e))
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// addPools turns some of the generator's commands into those of pools, policies and reservations. x, y and z are
// then the members of the pool p, and the owners keep changing it.
func (g *generator) addPools(cmd *stored.Command) {
	switch op := cmd.Op.(type) {
	case *stored.Command_Acquire:
		a := op.Acquire
		if g.IntN(2) == 0 {
			a.Locks, a.Shared, a.Limit = []*stored.LockName{lockNamed(pick(g.Rand, "@p", "@p", "search/@p"))}, false, 0
			a.Terms.Quantity, a.Terms.Selector = pick[uint32](g.Rand, 0, 1, 2), pick(g.Rand, "", "", "gpu", "!gpu")
		}
		if a.Terms.MaxHoldMs = pick[uint64](g.Rand, 0, 0, 5000); g.IntN(8) == 0 && cmd.Caller.Cell == "" {
			a.Shared, a.Limit, a.FreeOnExpiry, a.Within = false, 0, false, nil
			a.Terms.Attended, a.Terms.MaxHoldMs, a.Terms.ReserveMs = false, 0, pick[uint64](g.Rand, 1000, 3000, 100_000)
		}
	case *stored.Command_Apply:
		policy := &stored.LockPolicy{Locks: []string{g.lock()[:1]}, MaxPriority: new(int32(1)), MaxHoldMs: 60_000, WarnAfterMs: 1000}
		pool := poolOf("p", []string{"x", "y:gpu", "z", "w:gpu"}[g.IntN(2):2+g.IntN(3)]...)
		op.Apply.Objects[0].GetTeam().Locks = &stored.LockRules{Pools: []*stored.Pool{pool}, Policies: []*stored.LockPolicy{policy}}
	case *stored.Command_Freeze:
		op.Freeze.Lock, op.Freeze.Force = pick(g.Rand, op.Freeze.Lock, lockNamed("~x*")), g.IntN(2) == 0
	case *stored.Command_Thaw:
		op.Thaw.Lock = pick(g.Rand, op.Thaw.Lock, lockNamed("~x*"))
	case *stored.Command_Note, *stored.Command_SetStatus, *stored.Command_ForceRelease:
		cmd.Op = &stored.Command_Unreserve{Unreserve: &stored.Unreserve{Lock: lockNamed(g.lock()), Force: g.IntN(2) == 0}}
	case *stored.Command_Open, *stored.Command_Resume:
		cmd.Op = &stored.Command_ThawDue{ThawDue: &stored.ThawDue{}}
	}
}
