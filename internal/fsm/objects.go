package fsm

import (
	"cmp"
	"iter"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/internal/fsm/state"
	"github.com/varroa-fleet/recorder/internal/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// kind is what the rules need to know of a kind of object.
type kind struct {
	name  string
	table state.Table[*stored.Object]
	// changed follows the change or the deletion of an object.
	changed func(name string)
}

func (m *Machine) kind(k stored.Kind) kind {
	if k == stored.Kind_KIND_TEAM {
		return kind{"Team", m.teams, m.teamChanged}
	}
	return kind{"Placement", m.placements, m.placementChanged}
}

func kindOf(object *stored.Object) stored.Kind {
	if object.GetTeam() != nil {
		return stored.Kind_KIND_TEAM
	}
	return stored.Kind_KIND_PLACEMENT
}

// applyObjects expects objects whose form the server has checked, each at most once.
func (m *Machine) applyObjects(caller *stored.Caller, op *stored.Apply) (*stored.Receipt, *pb.Refusal) {
	if r := CheckAdmin(caller, "apply objects"); r != nil {
		return nil, r
	}
	if r := m.checkPlacements(op.Objects); r != nil {
		return nil, r
	}
	receipt := &stored.Receipt{Changes: make([]stored.Change, len(op.Objects))}
	for i, object := range op.Objects {
		receipt.Changes[i] = m.putObject(caller, object)
	}
	return receipt, nil
}

func (m *Machine) putObject(caller *stored.Caller, object *stored.Object) stored.Change {
	k := m.kind(kindOf(object))
	if p := object.GetPlacement(); p != nil {
		p.Cluster = cmp.Or(p.Cluster, "core")
		for _, tenant := range p.Tenants {
			tenant.Slots = max(tenant.Slots, 1)
		}
	}
	old := k.table.Get(object.Name)
	object.Version, object.Updated = old.GetVersion(), old.GetUpdated()
	if proto.Equal(old, object) {
		return stored.Change_CHANGE_UNCHANGED
	}
	// The log index, so that a version is not reused after a deletion.
	object.Version, object.Updated = m.index, m.now
	k.table.Put(object.Name, object)
	k.changed(object.Name)
	m.announce(ObjectsTopic)
	change, verb := stored.Change_CHANGE_CONFIGURED, ".configured"
	if old == nil {
		change, verb = stored.Change_CHANGE_CREATED, ".created"
	}
	m.audit(caller, &stored.Audit{Action: strings.ToLower(k.name) + verb, Target: object.Name})
	return change
}

// checkPlacements makes the checks that depend on what is stored.
func (m *Machine) checkPlacements(objects []*stored.Object) *pb.Refusal {
	replaced := map[string]bool{}
	standbys := map[string]int{}
	count := func(p *stored.Placement) *pb.Refusal {
		for _, tenant := range p.Tenants {
			if !tenant.Standby {
				continue
			}
			if standbys[tenant.Name]++; standbys[tenant.Name] > limits.Standbys {
				return refusal.Invalid("tenant %s would have more than the limit of %d standbys", tenant.Name, limits.Standbys)
			}
		}
		return nil
	}
	for _, object := range objects {
		p := object.GetPlacement()
		if p == nil {
			continue
		}
		if current := m.placements.Get(object.Name).GetPlacement().GetGeneration(); p.Generation < current {
			return refusal.Invalid("Placement %s has generation %d, which is lower than the stored generation %d", object.Name, p.Generation, current)
		}
		replaced[object.Name] = true
		if r := count(p); r != nil {
			return r
		}
	}
	if len(standbys) == 0 {
		return nil
	}
	for name, object := range m.placements.Scan("", "") {
		if replaced[name] {
			continue
		}
		if r := count(object.GetPlacement()); r != nil {
			return r
		}
	}
	return nil
}

func (m *Machine) deleteObject(caller *stored.Caller, op *stored.Delete) (*stored.Receipt, *pb.Refusal) {
	if r := CheckAdmin(caller, "delete objects"); r != nil {
		return nil, r
	}
	if _, r := (View{m}).Object(op.Kind, op.Name); r != nil {
		return nil, r
	}
	k := m.kind(op.Kind)
	k.table.Delete(op.Name)
	k.changed(op.Name)
	m.announce(ObjectsTopic)
	m.audit(caller, &stored.Audit{Action: strings.ToLower(k.name) + ".deleted", Target: op.Name})
	return &stored.Receipt{Changed: true}, nil
}

// Object returns one object, or NOT_FOUND.
func (v View) Object(of stored.Kind, name string) (*stored.Object, *pb.Refusal) {
	k := v.m.kind(of)
	object := k.table.Get(name)
	if object == nil {
		return nil, refusal.New(pb.Code_CODE_NOT_FOUND, "there is no %s named %s", k.name, name)
	}
	return object, nil
}

// Objects yields the objects of a kind whose names do not sort before from.
func (v View) Objects(of stored.Kind, from string) iter.Seq2[string, *stored.Object] {
	return v.m.kind(of).table.Scan("", from)
}
