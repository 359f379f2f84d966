package fsm

import (
	"strings"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// interruptStep bounds the runs that one command interrupts.
const interruptStep = 200

func (m *Machine) interruptInstance(op *stored.InterruptInstance) {
	var runs []record
	for _, ref := range m.runsOfCell.Scan(instanceKey(op.Cell, op.Instance)+sep+markActive, "") {
		if runs = append(runs, m.runAt(string(ref.Key))); len(runs) == interruptStep {
			break
		}
	}
	for _, run := range runs {
		m.interrupt(run, op.Reason)
	}
}

// hasWork reports whether an instance has a claim, or a run that is not completed.
func (m *Machine) hasWork(key string) bool {
	return hasPrefix(m.byInstance, key+sep) || hasPrefix(m.runsOfCell, key+sep)
}

func (m *Machine) isHolding(instance string) bool {
	for key := range m.byInstance.Scan(instance+sep, "") {
		if m.mustClaim(ClaimKey(key[len(instance+sep):])).State == stored.ClaimState_CLAIM_STATE_HELD {
			return true
		}
	}
	return false
}

// whereabouts returns where an instance was first seen, or else where its cell now is.
func (m *Machine) whereabouts(key string) (cluster, namespace string) {
	if row := m.instances.Get(key); row.GetCluster() != "" {
		return row.Cluster, row.Namespace
	}
	cell, _, _ := strings.Cut(key, sep)
	placement := m.placements.Get(cell).GetPlacement()
	return placement.GetCluster(), placement.GetNamespace()
}

// nextInstance returns the key of the first instance, not before from, that has a row in a table
// whose keys begin with cell and instance. It returns "" after the last.
func nextInstance[R state.Row](table state.Table[R], from string) string {
	for key := range table.Scan("", from) {
		parts := strings.SplitN(key, sep, 3)
		return instanceKey(parts[0], parts[1])
	}
	return ""
}

// BusyInstance is an instance that has runs under way.
type BusyInstance struct {
	Instance
	// Ousted means that it was confirmed gone, or that its cell's Placement names another.
	Ousted bool
}

// BusyInstances returns the instances with a run that is neither completed nor interrupted.
func (v View) BusyInstances() (busy []BusyInstance) {
	for key := nextInstance(v.m.runsOfCell, ""); key != ""; key = nextInstance(v.m.runsOfCell, past(key)) {
		if hasPrefix(v.m.runsOfCell, key+sep+markActive) {
			cell, uid, _ := strings.Cut(key, sep)
			_, r := v.m.checkCell(&stored.Caller{Cell: cell, Instance: uid})
			busy = append(busy, BusyInstance{Instance{cell, uid}, r.GetCode() == pb.Code_CODE_FENCED})
		}
	}
	return busy
}

// Instances returns a page of the instances that are not gone, and are live or have work.
func (v View) Instances(caller *stored.Caller, page Page) ([]*pb.Instance, string) {
	m, p, rights := v.m, pager[*pb.Instance]{Page: page}, v.m.rights(caller)
	for from := page.Cursor; ; {
		key := ""
		for _, next := range []string{nextInstance(m.instances, from), nextInstance(m.byInstance, from), nextInstance(m.runsOfCell, from)} {
			if key == "" || next != "" && next < key {
				key = next
			}
		}
		cell, uid, _ := strings.Cut(key, sep)
		if key != "" && rights.OnCell(m.placements.Get(cell))&access.CellsRead == 0 {
			from = past(cell) // no cursor may show its name
			continue
		}
		if key == "" || !p.room(key) {
			return p.rows, p.next
		}
		from = past(key)
		if row := m.instances.Get(key); uid != "" && !row.GetGone() && (row.GetLive() || m.hasWork(key)) {
			cluster, namespace := m.whereabouts(key)
			p.rows = append(p.rows, &pb.Instance{Cell: cell, Uid: uid, Live: row.GetLive(), Cluster: cluster, Namespace: namespace, Holding: m.isHolding(key)})
		}
	}
}
