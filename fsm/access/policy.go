package access

import (
	"iter"
	"maps"
	"slices"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/object"
)

// Objects yields the stored objects of a kind, by name.
type Objects func(stored.Kind) iter.Seq2[string, *stored.Object]

// Policy is all roles and bindings at one moment. It never changes, so it can be kept and shared.
type Policy struct {
	roles     map[stored.Kind]map[string]*stored.Object
	bindings  []*binding
	bySubject map[subject][]*binding
	builtIn   []*stored.Object
}

type binding struct {
	object *stored.Object
	grant
}

type subject struct {
	kind stored.SubjectKind
	name string
}

// NewPolicy reads the roles and bindings.
func NewPolicy(objects Objects) *Policy {
	p := &Policy{roles: map[stored.Kind]map[string]*stored.Object{}, bySubject: map[subject][]*binding{}}
	for _, kind := range []stored.Kind{stored.Kind_KIND_VARROA_ROLE, stored.Kind_KIND_JENKINS_ROLE} {
		p.roles[kind] = maps.Collect(objects(kind))
	}
	for _, role := range objects(stored.Kind_KIND_JENKINS_ROLE) {
		if role.Manager == object.BuiltInManager {
			p.builtIn = append(p.builtIn, role)
		}
	}
	for _, kind := range []stored.Kind{stored.Kind_KIND_VARROA_ROLE_BINDING, stored.Kind_KIND_JENKINS_ROLE_BINDING} {
		for _, o := range objects(kind) {
			b := &binding{o, grantOf(o, p.role)}
			if p.bindings = append(p.bindings, b); b.dangling {
				continue
			}
			for _, s := range slices.Concat(o.GetVarroaRoleBinding().GetSubjects(), o.GetJenkinsRoleBinding().GetSubjects()) {
				key := subject{s.Kind, s.Name}
				p.bySubject[key] = append(p.bySubject[key], b)
			}
		}
	}
	return p
}

func (p *Policy) role(kind stored.Kind, name string) *stored.Object { return p.roles[kind][name] }

// ForCell returns the built-in Jenkins roles, the bindings that select a cell, and the roles that
// they lead to.
func (p *Policy) ForCell(cell *stored.Object) []*stored.Object {
	var found []*stored.Object
	seen := map[*stored.Object]bool{nil: true}
	add := func(kind stored.Kind, name string) *stored.Object {
		role := p.role(kind, name)
		if !seen[role] {
			seen[role], found = true, append(found, role)
		}
		return role
	}
	for _, role := range p.builtIn {
		add(stored.Kind_KIND_JENKINS_ROLE, role.Name)
	}
	for _, b := range p.bindings {
		if !b.selects(cell) {
			continue
		}
		found = append(found, b.object)
		ref := b.object.GetJenkinsRoleBinding().GetRoleRef()
		if spec := b.object.GetVarroaRoleBinding(); spec != nil {
			ref = add(stored.Kind_KIND_VARROA_ROLE, spec.RoleRef).GetVarroaRole().GetJenkinsRoleRef()
		}
		add(stored.Kind_KIND_JENKINS_ROLE, ref)
	}
	return found
}

// Homes holds, for each tenant, the Placements on which it has a home slot. It is never changed.
type Homes map[string][]*stored.Object

// NewHomes reads the Placements.
func NewHomes(objects Objects) Homes {
	homes := Homes{}
	for _, cell := range objects(stored.Kind_KIND_PLACEMENT) {
		for _, slot := range cell.GetPlacement().GetTenants() {
			if !slot.Standby {
				homes[slot.Name] = append(homes[slot.Name], cell)
			}
		}
	}
	return homes
}
