package fsm

import (
	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// open raises the counter before a leader grants anything, and stores its built-in roles.
//
// A cluster that was born, restored or recovered cannot know its predecessor's last token. That
// one began at the clock's microseconds and made under a million grants a second, so the clock
// is past it. An operator's floor covers a clock that is wrong.
func (m *Machine) open(op *stored.Open) {
	if !m.counters.Opened {
		m.counters.Opened = true
		m.counters.Token = max(m.counters.Token, min(uint64(max(m.now, 0)), limits.MinToken))
	}
	m.counters.Token = max(m.counters.Token, op.MinToken)
	for _, role := range op.BuiltIns {
		m.putObject(role, object.BuiltInManager)
	}
}

// checkGranting refuses while no token may be issued.
func (m *Machine) checkGranting() *pb.Refusal {
	switch {
	case m.counters.Paused:
		return refusal.New(pb.Code_CODE_NOT_READY, "the cluster was restored or recovered, and grants no lock until an operator runs: varroactl cluster resume")
	case !m.counters.Opened:
		return refusal.New(pb.Code_CODE_NOT_READY, "the fencing counter has not been raised yet")
	case m.counters.Token >= limits.Token-1:
		return refusal.New(pb.Code_CODE_INTERNAL, "the fencing counter has reached its limit of 2^53")
	}
	return nil
}

// nextToken issues a token. checkGranting must have passed.
func (m *Machine) nextToken() uint64 {
	m.counters.Token++
	return m.counters.Token
}

// Reseed turns the state into the seed of a new cluster, outside any log: paused, and with its
// counter to be raised again, to minToken at least. The source is for the audit log.
func (m *Machine) Reseed(index uint64, now int64, minToken uint64, source string) error {
	return m.store.Update(index, func() {
		m.index, m.now = index, now
		m.counters.Paused, m.counters.Opened = true, false
		m.counters.Token = max(m.counters.Token, minToken)
		m.audit(nil, &stored.Audit{Action: "cluster.restored", Target: source})
		m.saveCounters()
	})
}

func (m *Machine) resume(caller *stored.Caller) (*stored.Receipt, *pb.Refusal) {
	if !m.rights(caller).Everywhere(access.ClusterAdmin) {
		return nil, Denied(caller, "resume the cluster", "%s", access.ClusterAdmin)
	}
	if !m.counters.Paused {
		return &stored.Receipt{}, nil
	}
	m.counters.Paused = false
	for name, row := range m.locks.Scan("", "") {
		if row.Waiters > 0 {
			m.unsettled = append(m.unsettled, lockKey(name))
		}
	}
	m.audit(caller, &stored.Audit{Action: "cluster.resumed"})
	return &stored.Receipt{Changed: true}, nil
}

// Paused reports whether the cluster awaits its resume.
func (v View) Paused() bool { return v.m.counters.Paused }
