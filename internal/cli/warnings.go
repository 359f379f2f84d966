package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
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

// applyWarnings returns what is allowed, since more objects may follow, but is more often a mistake.
// It leaves out what the caller cannot read.
func applyWarnings(ctx context.Context, c *client.Client, applied []*pb.Object) (warnings []string) {
	for _, o := range applied {
		warnings = append(warnings, jenkinsrbac.Warnings(o)...)
	}
	return slices.Concat(warnings, uselessRoles(ctx, c, applied), contestedSlots(ctx, c, applied))
}

func uselessRoles(ctx context.Context, c *client.Client, applied []*pb.Object) (warnings []string) {
	known := map[objectName]*pb.Object{}
	for _, o := range applied {
		known[objectName{object.KindOf(o), o.Name}] = o
	}
	for _, o := range applied {
		ref := roleOf(o)
		if ref.name == "" {
			continue
		}
		role, asked := known[ref]
		if !asked {
			var err error
			if role, err = c.Object(ctx, ref.kind, ref.name); err != nil && !errors.Is(err, client.ErrNotFound) {
				break
			}
			known[ref] = role
		}
		names := fmt.Sprintf("%s %q names the %s %q", object.KindName(object.KindOf(o)), o.Name, object.KindName(ref.kind), ref.name)
		if role == nil {
			warnings = append(warnings, names+", which was not found; that gives nothing until it exists")
		} else if o.GetVarroaRole() != nil && role.GetJenkinsRole().GetRoleType() > pb.JenkinsRoleType_JENKINS_ROLE_TYPE_GLOBAL {
			warnings = append(warnings, names+", which is not Global; that gives nothing in Jenkins")
		}
	}
	return warnings
}

// contestedSlots finds the tenants of the applied Placements whose jobs can have two homes.
func contestedSlots(ctx context.Context, c *client.Client, applied []*pb.Object) (warnings []string) {
	type place struct {
		cell        string
		slot, slots uint32
	}
	places := map[string][]place{}
	for _, o := range applied {
		for _, tenant := range o.GetPlacement().GetTenants() {
			places[tenant.Name] = nil
		}
	}
	if len(places) == 0 {
		return nil
	}
	for o, err := range c.Objects(ctx, pb.Kind_KIND_PLACEMENT) {
		if err != nil {
			break
		}
		for _, tenant := range o.GetPlacement().GetTenants() {
			earlier, wanted := places[tenant.Name]
			if !wanted || tenant.Standby {
				continue
			}
			here := place{o.Name, tenant.Slot, tenant.Slots}
			if i := slices.IndexFunc(earlier, func(p place) bool { return p.slot == here.slot || p.slots != here.slots }); i >= 0 {
				warnings = append(warnings, fmt.Sprintf("tenant %s has slot %d of %d on cell %s, and slot %d of %d on cell %s; a job can then have two homes",
					tenant.Name, earlier[i].slot, earlier[i].slots, earlier[i].cell, here.slot, here.slots, here.cell))
			}
			places[tenant.Name] = append(earlier, here)
		}
	}
	return warnings
}
