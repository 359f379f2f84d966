package objects

import (
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Location returns where an instance was first seen, or else where its cell now is.
func (v *View) Location(key string) (cluster, namespace string) {
	if row := v.instances.Get(key); row.GetCluster() != "" {
		return row.Cluster, row.Namespace
	}
	cell, _, _ := strings.Cut(key, sep)
	placement := v.placements.Get(cell).GetPlacement()
	return placement.GetCluster(), placement.GetNamespace()
}

// InstanceKey is the key of an instance's row, and the prefix of its entries in indexes.
func InstanceKey(cell, instance string) string { return cell + sep + instance }

// CheckNotGone refuses a caller whose instance was confirmed gone.
func (v *View) CheckNotGone(caller *stored.Caller) *pb.Refusal {
	if v.instances.Get(InstanceKey(caller.Cell, caller.Instance)).GetGone() {
		return refusal.New(pb.Code_CODE_FENCED, "instance %s of cell %s was confirmed gone", caller.Instance, caller.Cell)
	}
	return nil
}

// MarkLive records that an instance sends heartbeats. It needs no Placement: an instance that has lost
// its place may still be deploying, and that is when its heartbeat matters most.
func (w *Writer) MarkLive(caller *stored.Caller, op *stored.MarkLive) *pb.Refusal {
	if r := w.CheckNotGone(caller); r != nil {
		return r
	}
	key := InstanceKey(caller.Cell, caller.Instance)
	cluster, namespace := w.Location(key)
	w.saveInstance(key, &stored.Instance{Live: true, Cluster: cluster, Namespace: namespace})
	w.noteHeard(Instance{caller.Cell, caller.Instance}, op.Version, 0)
	return nil
}

// MarkSilent records that heartbeats have stopped. The row stays only if the instance has work.
func (w *Writer) MarkSilent(op *stored.MarkSilent, hasWork bool) {
	if op.SilentMs > 0 {
		w.noteHeard(Instance{op.Cell, op.Instance}, op.Version, time.Duration(op.SilentMs)*time.Millisecond)
	}
	key := InstanceKey(op.Cell, op.Instance)
	switch row := w.instances.Get(key); {
	case !row.GetLive():
	case hasWork:
		// Its cell may move, and the operator must look for its pod where it was.
		w.saveInstance(key, &stored.Instance{Cluster: row.Cluster, Namespace: row.Namespace})
	default:
		w.instances.Delete(key)
	}
}

// saveInstance stores a row. One that is not live is kept for the retention.
func (w *Writer) saveInstance(key string, row *stored.Instance) {
	if old := w.instances.Get(key); old != nil && !old.Live {
		w.tx.Unretain(txn.AgingInstance, key, old.Changed)
	}
	row.Changed = w.tx.Now
	w.instances.Put(key, row)
	if !row.Live {
		w.tx.Retain(txn.AgingInstance, key)
	}
}

// MarkGone fences an instance for good.
func (w *Writer) MarkGone(key string) { w.saveInstance(key, &stored.Instance{Gone: true}) }

// RetireInstance deletes a row that is past its retention.
func (w *Writer) RetireInstance(key string) { w.instances.Delete(key) }

// InstanceRow returns the row of an instance's key, or nil.
func (v *View) InstanceRow(key string) *stored.Instance { return v.instances.Get(key) }

// NextInstance returns the key of the first instance, not before from, that has a row, or "".
func (v *View) NextInstance(from string) string { return v.instances.NextGroup("", from, 2) }

// Instance names one life of a cell's pod.
type Instance struct{ Cell, UID string }

// Live reports whether an instance is recorded as sending heartbeats.
func (v *View) Live(i Instance) bool { return v.instances.Get(InstanceKey(i.Cell, i.UID)).GetLive() }

// InstanceStep bounds the instances that one step of a read looks at.
const InstanceStep = 250

// LiveInstances returns the instances that are recorded as sending heartbeats, in steps. The first is from "", and each
// returns where the next is from, or "" after the last.
func (v *View) LiveInstances(from string) (live []Instance, next string) {
	seen := 0
	for key, row := range v.instances.Scan("", from) {
		if seen++; seen > InstanceStep {
			return live, key
		}
		if cell, uid, _ := strings.Cut(key, sep); row.Live {
			live = append(live, Instance{cell, uid})
		}
	}
	return live, ""
}
