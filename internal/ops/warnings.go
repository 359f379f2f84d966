package ops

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
func (o Ops) applyWarnings(ctx context.Context, applied []*pb.Object) (warnings []string) {
	for _, obj := range applied {
		warnings = append(warnings, jenkinsrbac.Warnings(obj)...)
	}
	return slices.Concat(warnings, o.uselessRoles(ctx, applied), o.contestedSlots(ctx, applied), o.leftoverImports(ctx, applied))
}

// uselessRoles finds references to roles that give nothing.
func (o Ops) uselessRoles(ctx context.Context, applied []*pb.Object) (warnings []string) {
	known := map[objectName]*pb.Object{}
	for _, obj := range applied {
		known[objectName{object.KindOf(obj), obj.Name}] = obj
	}
	for _, obj := range applied {
		ref := roleOf(obj)
		if ref.name == "" {
			continue
		}
		role, asked := known[ref]
		if !asked {
			var err error
			role, err = o.ReadObject(ctx, ref.kind, ref.name)
			if err != nil && !errors.Is(err, client.ErrNotFound) {
				break
			}
			known[ref] = role
		}
		names := fmt.Sprintf("%s %q names the %s %q",
			object.KindName(object.KindOf(obj)), obj.Name, object.KindName(ref.kind), ref.name)
		belowGlobal := role.GetJenkinsRole().GetRoleType() > pb.JenkinsRoleType_JENKINS_ROLE_TYPE_GLOBAL
		if role == nil {
			warnings = append(warnings, names+", which was not found; that gives nothing until it exists")
		} else if obj.GetVarroaRole() != nil && belowGlobal {
			warnings = append(warnings, names+", which is not Global; that gives nothing in Jenkins")
		}
	}
	return warnings
}

// place is the slot that a cell serves for a tenant.
type place struct {
	cell        string
	slot, slots uint32
}

func (p place) String() string {
	return fmt.Sprintf("slot %d of %d on cell %s", p.slot, p.slots, p.cell)
}

// contestedSlots finds the tenants of the applied Placements whose jobs can have two homes.
func (o Ops) contestedSlots(ctx context.Context, applied []*pb.Object) (warnings []string) {
	places := map[string][]place{}
	for _, obj := range applied {
		for _, tenant := range obj.GetPlacement().GetTenants() {
			places[tenant.Name] = nil
		}
	}
	if len(places) == 0 {
		return nil
	}
	placements, _ := o.ReadObjects(ctx, pb.Kind_KIND_PLACEMENT)
	for _, obj := range placements {
		for _, tenant := range obj.GetPlacement().GetTenants() {
			earlier, wanted := places[tenant.Name]
			if !wanted || tenant.Standby {
				continue
			}
			here := place{obj.Name, tenant.Slot, tenant.Slots}
			clashes := func(p place) bool { return p.slot == here.slot || p.slots != here.slots }
			if i := slices.IndexFunc(earlier, clashes); i >= 0 {
				warnings = append(warnings, fmt.Sprintf("tenant %s has %s, and %s; a job can then have two homes",
					tenant.Name, earlier[i], here))
			}
			places[tenant.Name] = append(earlier, here)
		}
	}
	return warnings
}
