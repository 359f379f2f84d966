package object

import (
	"slices"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// BuiltInManager is the manager of the objects that BuiltIns returns.
	BuiltInManager = "built-in"
	// MiteRole is the JenkinsRole of a mite's own account.
	MiteRole = "varroa-system-mite"
)

// BuiltIns returns fresh copies of the roles that always exist and cannot be changed: the
// VarroaRoles and then the JenkinsRoles, each by name.
func BuiltIns() []*pb.Object {
	read := func(more ...string) *pb.ApiRule {
		return rule(append([]string{"fleetlocks", "pipelines", "teams", "placements", "cells", "cluster"}, more...), "read")
	}
	viewer := []string{"Hudson.Read", "Item.Read", "View.Read"}
	developer := slices.Concat(viewer, []string{"Item.Build", "Item.Cancel", "Item.Configure", "Item.Create", "Item.Workspace", "Run.Update"})
	operator := slices.Concat(developer, []string{"Item.Delete", "Run.Delete", "View.Configure", "View.Create", "View.Delete"})
	return []*pb.Object{
		varroaRole("admin", rule([]string{Any}, Any)),
		varroaRole("developer", read(), rule([]string{"fleetlocks"}, "acquire"), rule([]string{"pipelines"}, "write")),
		varroaRole("operator",
			read("roles", "rolebindings", "jenkinsroles", "jenkinsrolebindings", "audit"),
			rule([]string{"fleetlocks"}, "acquire", "release", "freeze"),
			rule([]string{"pipelines"}, "write", "admin")),
		varroaRole("viewer", read()),

		jenkinsRole("varroa-admin", "Hudson.Administer"),
		jenkinsRole("varroa-developer", developer...),
		jenkinsRole("varroa-operator", operator...),
		// Manage is what a reload of JCasC takes, Cancel what a stop does, and Artifacts what a download may.
		jenkinsRole(MiteRole, "Hudson.Read", "Hudson.Manage", "Item.Read", "Item.Build", "Item.Cancel", "Run.Artifacts"),
		jenkinsRole("varroa-system-operator", "Hudson.Administer"),
		jenkinsRole("varroa-viewer", viewer...),
	}
}

func rule(resources []string, verbs ...string) *pb.ApiRule {
	return &pb.ApiRule{Resources: resources, Verbs: verbs}
}

func varroaRole(name string, rules ...*pb.ApiRule) *pb.Object {
	spec := &pb.VarroaRoleSpec{ApiRules: rules, JenkinsRoleRef: "varroa-" + name}
	return &pb.Object{Name: name, Manager: BuiltInManager, Spec: &pb.Object_VarroaRole{VarroaRole: spec}}
}

func jenkinsRole(name string, permissions ...string) *pb.Object {
	spec := &pb.JenkinsRoleSpec{RoleType: pb.JenkinsRoleType_JENKINS_ROLE_TYPE_GLOBAL}
	for _, p := range permissions {
		spec.Permissions = append(spec.Permissions, "hudson.model."+p)
	}
	return &pb.Object{Name: name, Manager: BuiltInManager, Spec: &pb.Object_JenkinsRole{JenkinsRole: spec}}
}
