package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

type objectName struct {
	kind pb.Kind
	name string
}

// roleOf returns the role that an object refers to, with no name if there is none.
func roleOf(o *pb.Object) objectName {
	switch spec := o.Spec.(type) {
	case *pb.Object_VarroaRoleBinding:
		return objectName{pb.Kind_KIND_VARROA_ROLE, spec.VarroaRoleBinding.GetRoleRef()}
	case *pb.Object_JenkinsRoleBinding:
		return objectName{pb.Kind_KIND_JENKINS_ROLE, spec.JenkinsRoleBinding.GetRoleRef()}
	default:
		return objectName{pb.Kind_KIND_JENKINS_ROLE, o.GetVarroaRole().GetJenkinsRoleRef()}
	}
}

// missingRoles warns of each applied object whose role does not exist. That is allowed, since the
// role may follow, but it is more often a typing error. It stops at a read that fails.
func missingRoles(ctx context.Context, c *client.Client, applied []*pb.Object) (warnings []string) {
	exists := map[objectName]bool{}
	for _, o := range applied {
		exists[objectName{object.KindOf(o), o.Name}] = true
	}
	for _, o := range applied {
		role := roleOf(o)
		if role.name == "" {
			continue
		}
		if _, known := exists[role]; !known {
			_, err := c.Object(ctx, role.kind, role.name)
			if err != nil && !errors.Is(err, client.ErrNotFound) {
				break
			}
			exists[role] = err == nil
		}
		if !exists[role] {
			warnings = append(warnings, fmt.Sprintf("%s %q names the %s %q, which was not found; that gives nothing until it exists",
				object.KindName(object.KindOf(o)), o.Name, object.KindName(role.kind), role.name))
		}
	}
	return warnings
}
