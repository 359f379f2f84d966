// Package federation decides how the core's VarroaRoleBindings are copied to a hive, and what each
// then reports. It is pure: it knows no Kubernetes client, and the time is an argument.
//
// [Project] says what every hive should hold, [Projection.Plan] how one hive gets there, [Plan.Run]
// takes those steps through a function, and [BindingStatus] and [RoleStatus] merge the reports.
package federation

import (
	"fmt"
	"strings"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Copy is a JenkinsRole or a JenkinsRoleBinding on a hive.
type Copy struct {
	// Object has the name and the labels. It has no spec if that could not be read.
	Object *pb.Object
	// Owners is the value of its BindingsAnnotation or RolesAnnotation.
	Owners string
}

// Owned reports whether federation made the object, and so may change it.
func (c Copy) Owned() bool {
	return strings.HasPrefix(c.Object.GetName(), Prefix) && c.Object.GetLabels()[FromLabel] != ""
}

// Projection is what every hive should hold. It does not change once made.
type Projection struct {
	// The copies, by name.
	roles, bindings map[string]*wanted
	// The core's VarroaRoles and JenkinsRoles, by name.
	varroaRoles  map[string]*pb.VarroaRoleSpec
	jenkinsRoles map[string]*pb.JenkinsRoleSpec
	// Each core binding is either in skips or, under its role's FromLabel, in projected.
	skips     map[string]Outcome
	projected map[string][]string
	// coreBindings holds the names of both sorts.
	coreBindings map[string]bool
}

type wanted struct {
	object *pb.Object
	// owners is sorted.
	owners []string
}

// Project takes the core's objects, of any kinds and in any order.
func Project(core []*pb.Object) *Projection {
	p := &Projection{
		roles: map[string]*wanted{}, bindings: map[string]*wanted{},
		varroaRoles: map[string]*pb.VarroaRoleSpec{}, jenkinsRoles: map[string]*pb.JenkinsRoleSpec{},
		skips: map[string]Outcome{}, projected: map[string][]string{}, coreBindings: map[string]bool{},
	}
	for _, o := range core {
		switch spec := o.GetSpec().(type) {
		case *pb.Object_VarroaRole:
			p.varroaRoles[o.Name] = spec.VarroaRole
		case *pb.Object_JenkinsRole:
			p.jenkinsRoles[o.Name] = spec.JenkinsRole
		}
	}
	for _, o := range core {
		if binding := o.GetVarroaRoleBinding(); binding != nil {
			p.coreBindings[o.Name] = true
			if skip := p.skip(binding); skip.Reason != "" {
				p.skips[o.Name] = skip
			} else {
				p.project(o.Name, binding)
			}
		}
	}
	for _, role := range p.roles {
		role.owners = set(role.owners)
		role.object.Labels = map[string]string{FromLabel: fromLabel(role.owners[0])}
	}
	for _, binding := range p.bindings {
		binding.owners = set(binding.owners)
	}
	return p
}

// skip returns why a binding is copied nowhere, or the zero Outcome.
func (p *Projection) skip(binding *pb.VarroaRoleBindingSpec) Outcome {
	role, found := p.varroaRoles[binding.RoleRef]
	ref := role.GetJenkinsRoleRef()
	target, targetFound := p.jenkinsRoles[ref]
	switch {
	case len(binding.Subjects) == 0:
		return Outcome{NoSubjects, "the binding has no subjects"}
	case len(binding.Tenants) > 0:
		return Outcome{TenantScope, "a grant to tenants stays on the core cluster"}
	case !found:
		return Outcome{RoleNotFound, fmt.Sprintf("there is no VarroaRole %s", binding.RoleRef)}
	case ref == "" && len(role.GetJenkinsPermissions()) == 0:
		return Outcome{NoJenkinsProjection, fmt.Sprintf("VarroaRole %s sets neither jenkinsRoleRef nor jenkinsPermissions", binding.RoleRef)}
	case ref != "" && !targetFound:
		return Outcome{JenkinsRoleNotFound, fmt.Sprintf("VarroaRole %s names JenkinsRole %s, which does not exist", binding.RoleRef, ref)}
	case target.GetRoleType() > pb.JenkinsRoleType_JENKINS_ROLE_TYPE_GLOBAL:
		return Outcome{NonGlobalJenkinsRole, fmt.Sprintf("JenkinsRole %s is not Global; grant it with a JenkinsRoleBinding", ref)}
	case reserved(ref):
		return Outcome{ReservedRole, fmt.Sprintf("JenkinsRole %s is reserved", ref)}
	case ref == "" && reserved(binding.RoleRef):
		return Outcome{ReservedRole, fmt.Sprintf("the name %s is reserved in Jenkins", binding.RoleRef)}
	}
	return Outcome{}
}

func reserved(role string) bool {
	return strings.HasPrefix(strings.TrimPrefix(role, "varroa-"), "system-")
}

func (p *Projection) project(name string, binding *pb.VarroaRoleBindingSpec) {
	role := p.varroaRoles[binding.RoleRef]
	roleName, permissions := roleCopyName("varroarole", binding.RoleRef), role.JenkinsPermissions
	if ref := role.JenkinsRoleRef; ref != "" {
		roleName, permissions = roleCopyName("jenkinsrole", ref), p.jenkinsRoles[ref].GetPermissions()
	}
	if p.roles[roleName] == nil {
		spec := &pb.JenkinsRoleSpec{RoleType: pb.JenkinsRoleType_JENKINS_ROLE_TYPE_GLOBAL, Permissions: set(permissions)}
		p.roles[roleName] = &wanted{object: &pb.Object{Name: roleName, Spec: &pb.Object_JenkinsRole{JenkinsRole: spec}}}
	}
	p.roles[roleName].owners = append(p.roles[roleName].owners, binding.RoleRef)

	spec, from := canonicalBinding(roleName, binding.Subjects, binding.Controllers), fromLabel(binding.RoleRef)
	copyName := bindingCopyName(binding.RoleRef, spec)
	if p.bindings[copyName] == nil {
		p.bindings[copyName] = &wanted{object: &pb.Object{
			Name: copyName, Labels: map[string]string{FromLabel: from}, Spec: &pb.Object_JenkinsRoleBinding{JenkinsRoleBinding: spec},
		}}
	}
	p.bindings[copyName].owners = append(p.bindings[copyName].owners, name)
	p.projected[from] = append(p.projected[from], name)
}
