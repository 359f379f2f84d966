package access

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
)

const (
	jenkinsAdminister = "hudson.model.Hudson.Administer"
	jenkinsRead       = "hudson.model.Hudson.Read"
)

// Roles finds a role of either kind, or returns nil.
type Roles func(kind stored.Kind, name string) *stored.Object

// grant is what a binding gives, or what a role would give if it were bound to the fleet.
type grant struct {
	scope
	permissions Permission
	jenkins     jenkinsGrant
	// dangling means that the role does not exist. Such a grant gives nothing, and has every
	// permission, since that is what the role may turn out to have.
	dangling bool
}

// jenkinsGrant is the part of a grant that applies within each selected controller.
type jenkinsGrant struct {
	permissions []string
	roleType    stored.JenkinsRoleType
	objects     *stored.JenkinsScope
	// doubtful means that it may give less than its permissions, so no one is taken to hold them.
	doubtful bool
}

// grantOf works out a role or a binding of either kind.
func grantOf(o *stored.Object, roles Roles) grant {
	var role *stored.Object
	switch spec := o.Spec.(type) {
	case *stored.Object_VarroaRole:
		g := grant{
			permissions: permissionsOf(spec.VarroaRole.ApiRules),
			jenkins:     jenkinsGrant{permissions: idsOf(spec.VarroaRole.JenkinsPermissions)},
		}
		if ref := spec.VarroaRole.JenkinsRoleRef; ref != "" {
			linked := jenkinsGrantOf(roles(stored.Kind_KIND_JENKINS_ROLE, ref))
			g.jenkins = jenkinsGrant{permissions: linked.permissions, doubtful: linked.doubtful || !linked.global()}
		}
		return g
	case *stored.Object_JenkinsRole:
		return grant{jenkins: jenkinsGrantOf(o)}
	case *stored.Object_JenkinsRoleBinding:
		role = roles(stored.Kind_KIND_JENKINS_ROLE, spec.JenkinsRoleBinding.RoleRef)
		g := grant{scope: scopeOf(o), jenkins: jenkinsGrantOf(role), dangling: role == nil}
		if g.jenkins.objects = spec.JenkinsRoleBinding.JenkinsScope; !g.jenkins.global() {
			// Its subjects must be able to reach its objects.
			g.jenkins.permissions = append(slices.Clip(g.jenkins.permissions), jenkinsRead)
		}
		return g
	}
	g := grant{permissions: Everything, jenkins: jenkinsGrantOf(nil), dangling: true}
	if role = roles(stored.Kind_KIND_VARROA_ROLE, o.GetVarroaRoleBinding().GetRoleRef()); role != nil {
		g = grantOf(role, roles)
	}
	if g.scope = scopeOf(o); len(g.tenants) > 0 {
		g.jenkins = jenkinsGrant{}
	}
	g.permissions &= g.gives()
	return g
}

func jenkinsGrantOf(role *stored.Object) jenkinsGrant {
	if role == nil {
		return jenkinsGrant{permissions: []string{jenkinsAdminister}, doubtful: true}
	}
	spec := role.GetJenkinsRole()
	return jenkinsGrant{
		permissions: idsOf(spec.GetPermissions()), roleType: spec.GetRoleType(),
		doubtful: strings.HasPrefix(role.Name, "varroa-system-"),
	}
}

func idsOf(permissions []string) []string {
	ids := make([]string, len(permissions))
	for i, p := range permissions {
		ids[i] = jenkinsrbac.PermissionID(p)
	}
	return ids
}

func (j jenkinsGrant) global() bool {
	return j.roleType <= stored.JenkinsRoleType_JENKINS_ROLE_TYPE_GLOBAL &&
		j.objects.GetType() <= stored.JenkinsScopeType_JENKINS_SCOPE_TYPE_GLOBAL
}

// covers reports whether j gives a permission on all the objects of inner.
func (j jenkinsGrant) covers(permission string, inner jenkinsGrant) bool {
	switch {
	case j.doubtful:
		return false
	case j.global():
		return slices.Contains(j.permissions, permission) || slices.Contains(j.permissions, jenkinsAdminister)
	case j.roleType != inner.roleType || !slices.Contains(j.permissions, permission):
		return false
	case j.objects.GetPropagate() == stored.Propagation_PROPAGATION_SUBTREE:
		return strings.HasPrefix(inner.objects.GetFolder()+"/", j.objects.Folder+"/")
	}
	return proto.Equal(j.objects, inner.objects)
}
