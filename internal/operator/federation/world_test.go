package federation

import (
	"errors"
	"slices"
	"testing"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func jenkinsRole(name string, roleType pb.JenkinsRoleType, permissions ...string) *pb.Object {
	return &pb.Object{Name: name, Spec: &pb.Object_JenkinsRole{JenkinsRole: &pb.JenkinsRoleSpec{RoleType: roleType, Permissions: permissions}}}
}

func role(name, ref string, permissions ...string) *pb.Object {
	return &pb.Object{Name: name, Spec: &pb.Object_VarroaRole{VarroaRole: &pb.VarroaRoleSpec{JenkinsRoleRef: ref, JenkinsPermissions: permissions}}}
}

func binding(name, role string, users ...string) *pb.Object {
	spec := &pb.VarroaRoleBindingSpec{RoleRef: role}
	for _, user := range users {
		spec.Subjects = append(spec.Subjects, &pb.Subject{Kind: pb.SubjectKind_SUBJECT_KIND_USER, Name: user})
	}
	return &pb.Object{Name: name, Spec: &pb.Object_VarroaRoleBinding{VarroaRoleBinding: spec}}
}

func scoped(binding *pb.Object, scope *pb.ControllerScope, tenants ...string) *pb.Object {
	spec := binding.GetVarroaRoleBinding()
	spec.Controllers = scope
	for _, tenant := range tenants {
		spec.Tenants = append(spec.Tenants, &pb.TenantScope{Name: tenant})
	}
	return binding
}

// world is a hive in memory. It fails the test at any write that no plan may make.
type world struct {
	Hive
	t      testing.TB
	refuse func(Step) bool
	writes int
}

func newWorld(t testing.TB) *world {
	return &world{Hive: Hive{Roles: map[string]Copy{}, Bindings: map[string]Copy{}}, t: t}
}

func refusing(kind pb.Kind, verbs ...Verb) func(Step) bool {
	return func(s Step) bool { return s.Kind == kind && slices.Contains(verbs, s.Verb) }
}

func foreign(name string) Copy { return Copy{Object: &pb.Object{Name: name}} }

func (w *world) pass(core ...*pb.Object) *Report {
	w.writes = 0
	return Project(core).Plan(w.Hive).Run(func(steps []Step) (errs []error) {
		for _, step := range steps {
			errs = append(errs, w.take(step))
		}
		return errs
	})
}

func (w *world) take(step Step) error {
	w.writes++
	name, objects := step.Copy.Object.Name, w.Roles
	if step.Kind == pb.Kind_KIND_JENKINS_ROLE_BINDING {
		objects = w.Bindings
		if role, exists := w.Roles[roleOf(step.Copy.Object)]; step.Verb != Delete && (!exists || !role.Owned()) {
			w.t.Fatalf("%s %s before its role's copy is in place", step.Verb, name)
		}
	}
	if old, exists := objects[name]; exists == (step.Verb == Create) || exists && !old.Owned() {
		w.t.Fatalf("%s %s, where the hive has %v", step.Verb, name, old)
	}
	if w.refuse != nil && w.refuse(step) {
		return errors.New("forbidden")
	}
	if objects[name] = step.Copy; step.Verb == Delete {
		delete(objects, name)
	}
	return nil
}
