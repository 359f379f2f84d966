package fsm

import (
	"strings"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func instanceKey(cell, instance string) string { return cell + sep + instance }

func instanceClaimKey(caller *stored.Caller, key ClaimKey) string {
	return instanceKey(caller.Cell, caller.Instance) + sep + string(key)
}

func (m *Machine) checkNotGone(caller *stored.Caller) *pb.Refusal {
	if m.instances.Get(instanceKey(caller.Cell, caller.Instance)).GetGone() {
		return refusal.New(pb.Code_CODE_FENCED, "instance %s of cell %s was confirmed gone", caller.Instance, caller.Cell)
	}
	return nil
}

// markLive asks for no Placement. An instance that has lost its place may still be deploying,
// and that is when its heartbeat matters most.
func (m *Machine) markLive(caller *stored.Caller) *pb.Refusal {
	if r := m.checkNotGone(caller); r != nil {
		return r
	}
	key := instanceKey(caller.Cell, caller.Instance)
	cluster, namespace := m.whereabouts(key)
	m.saveInstance(key, &stored.Instance{Live: true, Cluster: cluster, Namespace: namespace})
	return nil
}

func (m *Machine) markSilent(op *stored.MarkSilent) {
	key := instanceKey(op.Cell, op.Instance)
	switch row := m.instances.Get(key); {
	case !row.GetLive():
	case m.hasWork(key):
		// Its cell may move, and the operator must look for its pod where it was.
		m.saveInstance(key, &stored.Instance{Cluster: row.Cluster, Namespace: row.Namespace})
	default:
		m.instances.Delete(key)
	}
}

// saveInstance stores a row. One that is not live is kept for the retention.
func (m *Machine) saveInstance(key string, row *stored.Instance) {
	if old := m.instances.Get(key); old != nil && !old.Live {
		m.aging.Delete(agingKey(old.Changed, agingInstance, key))
	}
	row.Changed = m.now
	if m.instances.Put(key, row); !row.Live {
		m.aging.Put(agingKey(m.now, agingInstance, key), &stored.Ref{})
	}
}

func (m *Machine) confirmGone(caller *stored.Caller, op *stored.ConfirmGone) (*stored.Receipt, *pb.Refusal) {
	key := instanceKey(op.Cell, op.Instance)
	var claims []keyedClaim
	for indexKey := range m.byInstance.Scan(key+sep, "") {
		claims = append(claims, m.mustClaim(ClaimKey(indexKey[len(key+sep):])))
	}
	if r := m.checkConfirmGone(caller, op.Cell, claims); r != nil {
		return nil, r
	}
	if m.instances.Get(key).GetGone() {
		return &stored.Receipt{}, nil
	}
	m.saveInstance(key, &stored.Instance{Gone: true})
	m.audit(caller, &stored.Audit{Action: "cell.confirmed_gone", Target: op.Cell + "/" + op.Instance, Reason: describeFreed(claims)})
	return m.endAll(claims, stored.Ending_ENDING_INSTANCE_GONE), nil
}

// Instance names one life of a cell's pod.
type Instance struct{ Cell, UID string }

// Live reports whether an instance is recorded as sending heartbeats.
func (v View) Live(i Instance) bool { return v.m.instances.Get(instanceKey(i.Cell, i.UID)).GetLive() }

// LiveInstances returns the instances that are recorded as sending heartbeats.
func (v View) LiveInstances() []Instance {
	var live []Instance
	for key, row := range v.m.instances.Scan("", "") {
		if cell, uid, _ := strings.Cut(key, sep); row.Live {
			live = append(live, Instance{cell, uid})
		}
	}
	return live
}
