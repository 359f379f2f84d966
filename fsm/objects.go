package fsm

import (
	"fmt"
	"iter"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// kind is what the rules need to know of a kind of object.
type kind struct {
	table state.Table[*stored.Object]
	// changed follows the change or the deletion of an object.
	changed func(name string)
}

func (m *Machine) kind(k stored.Kind) kind {
	switch k {
	case stored.Kind_KIND_TEAM:
		return kind{m.teams, m.teamChanged}
	case stored.Kind_KIND_PLACEMENT:
		return kind{m.placements, m.cellChanged}
	case stored.Kind_KIND_VARROA_ROLE:
		return kind{m.roles, m.rolesChanged}
	case stored.Kind_KIND_VARROA_ROLE_BINDING:
		return kind{m.bindings, m.rolesChanged}
	case stored.Kind_KIND_JENKINS_ROLE:
		return kind{m.jenkinsRoles, m.rolesChanged}
	case stored.Kind_KIND_JENKINS_ROLE_BINDING:
		return kind{m.jenkinsBindings, m.rolesChanged}
	default:
		panic(fmt.Sprintf("no table for the kind %d; run a newer varroad", k))
	}
}

func kindOf(o *stored.Object) stored.Kind {
	switch o.Spec.(type) {
	case *stored.Object_Team:
		return stored.Kind_KIND_TEAM
	case *stored.Object_Placement:
		return stored.Kind_KIND_PLACEMENT
	case *stored.Object_VarroaRole:
		return stored.Kind_KIND_VARROA_ROLE
	case *stored.Object_VarroaRoleBinding:
		return stored.Kind_KIND_VARROA_ROLE_BINDING
	case *stored.Object_JenkinsRole:
		return stored.Kind_KIND_JENKINS_ROLE
	case *stored.Object_JenkinsRoleBinding:
		return stored.Kind_KIND_JENKINS_ROLE_BINDING
	}
	return stored.Kind_KIND_UNSPECIFIED
}

func kindName(of stored.Kind) string { return object.KindName(pb.Kind(of)) }

func describeObject(o *stored.Object) string { return kindName(kindOf(o)) + " " + o.Name }

// content returns the part of an object that its writer chose.
func content(o *stored.Object) *stored.Object {
	return &stored.Object{Name: o.Name, Labels: o.Labels, Spec: o.Spec}
}

func sameContent(old, o *stored.Object) bool {
	return old != nil && proto.Equal(content(old), content(o))
}

// applyObjects expects objects whose form the server has checked, each at most once.
func (m *Machine) applyObjects(caller *stored.Caller, op *stored.Apply) (*stored.Receipt, *pb.Refusal) {
	if r := m.checkApply(caller, op); r != nil {
		return nil, r
	}
	receipt := &stored.Receipt{Changes: make([]stored.Change, len(op.Objects))}
	for i, o := range op.Objects {
		switch receipt.Changes[i] = m.putObject(o, op.Manager); receipt.Changes[i] {
		case stored.Change_CHANGE_CREATED:
			m.auditObject(caller, o, "created")
		case stored.Change_CHANGE_CONFIGURED:
			m.auditObject(caller, o, "configured")
		default:
		}
	}
	return receipt, nil
}

func (m *Machine) putObject(o *stored.Object, manager string) stored.Change {
	k := m.kind(kindOf(o))
	old := k.table.Get(o.Name)
	if sameContent(old, o) && (manager == "" || manager == old.Manager || builtIn(old)) {
		return stored.Change_CHANGE_UNCHANGED
	}
	// The log index, so that a version is not reused after a deletion.
	o.Version, o.Updated, o.Manager, o.Status = m.index, m.now, manager, old.GetStatus()
	k.table.Put(o.Name, o)
	m.counters.RoleBytes += roleBytes(o) - roleBytes(old)
	k.changed(o.Name)
	m.announce(ObjectsTopic)
	if old == nil {
		return stored.Change_CHANGE_CREATED
	}
	return stored.Change_CHANGE_CONFIGURED
}

func (m *Machine) auditObject(caller *stored.Caller, o *stored.Object, verb string) {
	row := &stored.Audit{Action: strings.ToLower(kindName(kindOf(o))) + "." + verb, Target: o.Name, Reason: describeBinding(o)}
	if o.GetTeam() != nil {
		row.Tenant = o.Name
	}
	m.audit(caller, row)
}

func (m *Machine) deleteObject(caller *stored.Caller, op *stored.Delete) (*stored.Receipt, *pb.Refusal) {
	k, rights := m.kind(op.Kind), m.rights(caller)
	old := k.table.Get(op.Name)
	change := access.Change{Before: old}
	switch {
	case old == nil && rights.Everywhere(access.ToWrite(op.Kind)), old == nil && op.Kind == stored.Kind_KIND_TEAM && rights.Allows(access.TeamsWrite, op.Name, ""):
		return nil, refusal.New(pb.Code_CODE_NOT_FOUND, "there is no %s named %s", kindName(op.Kind), op.Name)
	case old == nil, !mayWrite(rights, op.Kind, change):
		return nil, notWritable(caller, "delete", op.Kind, op.Name)
	case op.Version != 0 && op.Version != old.Version:
		return nil, versionConflict(op.Kind, op.Name, old.Version, op.Version)
	}
	if r := m.checkChange(caller, rights, "delete", change, m.rolesAfter(nil)); r != nil {
		return nil, r
	}
	k.table.Delete(op.Name)
	m.counters.RoleBytes -= roleBytes(old)
	k.changed(op.Name)
	m.announce(ObjectsTopic)
	m.auditObject(caller, old, "deleted")
	return &stored.Receipt{Changed: true}, nil
}

func (m *Machine) checkSetStatus(caller *stored.Caller, op *stored.SetStatus) *pb.Refusal {
	rights := m.rights(caller)
	for _, update := range op.Updates {
		if need := access.ToWrite(update.Kind); !rights.Everywhere(need) {
			return Denied(caller, "set the status of a "+kindName(update.Kind), "%s on the whole fleet", need)
		}
	}
	return nil
}

// setStatus changes no one's rights, so it is neither audited nor announced.
func (m *Machine) setStatus(caller *stored.Caller, op *stored.SetStatus) (*stored.Receipt, *pb.Refusal) {
	if r := m.checkSetStatus(caller, op); r != nil {
		return nil, r
	}
	for _, update := range op.Updates {
		table := m.kind(update.Kind).table
		if old := table.Get(update.Name); old != nil && !proto.Equal(old.Status, update.Status) {
			o := content(old)
			o.Version, o.Updated, o.Manager, o.Status = old.Version, old.Updated, old.Manager, update.Status
			table.Put(update.Name, o)
		}
	}
	return &stored.Receipt{}, nil
}

// HasRoles reports whether a leader has yet stored the built-in roles.
func (v View) HasRoles() bool { return v.m.counters.RoleBytes > 0 }

// Object returns one object, or NOT_FOUND if there is none that the caller may read.
func (v View) Object(caller *stored.Caller, of stored.Kind, name string) (*stored.Object, *pb.Refusal) {
	o := v.m.kind(of).table.Get(name)
	if need := access.ToRead(of); o == nil || v.m.rights(caller).OnObject(o)&need == 0 {
		return nil, refusal.New(pb.Code_CODE_NOT_FOUND, "there is no %s named %s%s", kindName(of), name, v.m.orUnreadable(caller, need))
	}
	return o, nil
}

// orUnreadable ends a NOT_FOUND for a caller from whom some things are hidden.
func (m *Machine) orUnreadable(caller *stored.Caller, need access.Permission) string {
	if m.rights(caller).Everywhere(need) {
		return ""
	}
	return " that " + Actor(caller) + " may read"
}

// Objects yields the objects of a kind that the caller may read, and whose names do not sort
// before from.
func (v View) Objects(caller *stored.Caller, of stored.Kind, from string) iter.Seq2[string, *stored.Object] {
	rights, need := v.m.rights(caller), access.ToRead(of)
	return func(yield func(string, *stored.Object) bool) {
		for name, o := range v.m.kind(of).table.Scan("", from) {
			if (rights.Everywhere(need) || rights.OnObject(o)&need != 0) && !yield(name, o) {
				return
			}
		}
	}
}
