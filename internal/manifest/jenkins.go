package manifest

import pb "github.com/varroa-fleet/recorder/rpc/recorderv1"

type jenkinsRoleSpec struct {
	RoleType    roleType `json:"roleType,omitempty" yaml:"roleType,omitempty"`
	Permissions []string `json:"permissions,omitempty" yaml:"permissions,omitempty"`
}

func (s *jenkinsRoleSpec) load(o *pb.Object) {
	role := o.GetJenkinsRole()
	*s = jenkinsRoleSpec{RoleType: spell[roleType](role.GetRoleType()), Permissions: role.GetPermissions()}
}

func (s *jenkinsRoleSpec) store(o *pb.Object) {
	role := &pb.JenkinsRoleSpec{RoleType: number[pb.JenkinsRoleType](s.RoleType), Permissions: s.Permissions}
	o.Spec = &pb.Object_JenkinsRole{JenkinsRole: role}
}

type jenkinsRoleBindingSpec struct {
	RoleRef     string          `json:"roleRef" yaml:"roleRef"`
	Subjects    []subject       `json:"subjects,omitempty" yaml:"subjects,omitempty"`
	Controllers controllerScope `json:"controllerScope,omitzero" yaml:"controllerScope,omitempty"`
	Scope       jenkinsScope    `json:"jenkinsScope,omitzero" yaml:"jenkinsScope,omitempty"`
}

type jenkinsScope struct {
	Type      scopeType   `json:"type,omitempty" yaml:"type,omitempty"`
	Folder    string      `json:"folder,omitempty" yaml:"folder,omitempty"`
	Propagate propagation `json:"propagate,omitempty" yaml:"propagate,omitempty"`
	Pattern   string      `json:"pattern,omitempty" yaml:"pattern,omitempty"`
}

func (s *jenkinsRoleBindingSpec) load(o *pb.Object) {
	b := o.GetJenkinsRoleBinding()
	in := b.GetJenkinsScope()
	*s = jenkinsRoleBindingSpec{
		RoleRef: b.GetRoleRef(), Subjects: loadSubjects(b.GetSubjects()), Controllers: loadControllers(b.GetControllers()),
		Scope: jenkinsScope{
			Type: spell[scopeType](in.GetType()), Folder: in.GetFolder(),
			Propagate: spell[propagation](in.GetPropagate()), Pattern: in.GetPattern(),
		},
	}
}

func (s *jenkinsRoleBindingSpec) store(o *pb.Object) {
	b := &pb.JenkinsRoleBindingSpec{RoleRef: s.RoleRef, Subjects: storeSubjects(s.Subjects), Controllers: s.Controllers.store()}
	if s.Scope != (jenkinsScope{}) {
		b.JenkinsScope = &pb.JenkinsScope{
			Type: number[pb.JenkinsScopeType](s.Scope.Type), Folder: s.Scope.Folder,
			Propagate: number[pb.Propagation](s.Scope.Propagate), Pattern: s.Scope.Pattern,
		}
	}
	o.Spec = &pb.Object_JenkinsRoleBinding{JenkinsRoleBinding: b}
}
