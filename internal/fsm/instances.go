package fsm

import (
	"strings"

	"github.com/varroa-fleet/recorder/internal/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/refusal"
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
	m.instances.Put(instanceKey(caller.Cell, caller.Instance), &stored.Instance{Live: true, Changed: m.now})
	return nil
}

func (m *Machine) markSilent(op *stored.MarkSilent) {
	if key := instanceKey(op.Cell, op.Instance); m.instances.Get(key).GetLive() {
		m.instances.Delete(key)
	}
}

func (m *Machine) confirmGone(caller *stored.Caller, op *stored.ConfirmGone) (*stored.Receipt, *pb.Refusal) {
	if r := CheckAdmin(caller, "confirm an instance gone"); r != nil {
		return nil, r
	}
	key := instanceKey(op.Cell, op.Instance)
	if m.instances.Get(key).GetGone() {
		return &stored.Receipt{}, nil
	}
	m.instances.Put(key, &stored.Instance{Gone: true, Changed: m.now})
	m.aging.Insert(agingKey(m.now, agingInstance, key), &stored.Ref{})
	var claims []keyedClaim
	for indexKey := range m.byInstance.Scan(key+sep, "") {
		claims = append(claims, m.mustClaim(ClaimKey(indexKey[len(key+sep):])))
	}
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
