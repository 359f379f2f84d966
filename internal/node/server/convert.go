package server

import (
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Objects are copied field by field, so that a field this version does not know is never stored.

func convertAll[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, one := range from {
		to[i] = convert(one)
	}
	return to
}

func storedObject(o *pb.Object) *stored.Object {
	out := &stored.Object{Name: o.Name, Labels: storedLabels(o.Labels)}
	switch spec := o.Spec.(type) {
	case *pb.Object_Team:
		t := spec.Team
		out.Spec = &stored.Object_Team{Team: &stored.Team{
			Namespaces: t.GetNamespaces(), Profile: t.GetProfile(), AgentNamespace: t.GetAgentNamespace(),
			Exports: convertAll(t.GetExports(), func(e *pb.Export) *stored.Export {
				return &stored.Export{Job: e.Job, Locks: e.Locks, Callers: e.Callers}
			}),
		}}
	case *pb.Object_Placement:
		p := spec.Placement
		out.Spec = &stored.Object_Placement{Placement: &stored.Placement{
			Generation: p.GetGeneration(), Cluster: p.GetCluster(), Namespace: p.GetNamespace(), Instance: p.GetInstance(),
			Tenants: convertAll(p.GetTenants(), func(t *pb.TenantSlot) *stored.TenantSlot {
				return &stored.TenantSlot{Name: t.Name, Slot: t.Slot, Slots: t.Slots, Standby: t.Standby}
			}),
		}}
	default:
		storeRoleSpec(out, o)
	}
	return out
}

func publicObject(o *stored.Object) *pb.Object {
	out := &pb.Object{
		Name: o.Name, Labels: publicLabels(o.Labels),
		Version: o.Version, Updated: timestamp(o.Updated), Manager: o.Manager, Status: publicStatus(o.Status),
	}
	switch spec := o.Spec.(type) {
	case *stored.Object_Team:
		t := spec.Team
		out.Spec = &pb.Object_Team{Team: &pb.TeamSpec{
			Namespaces: t.Namespaces, Profile: t.Profile, AgentNamespace: t.AgentNamespace,
			Exports: convertAll(t.Exports, func(e *stored.Export) *pb.Export {
				return &pb.Export{Job: e.Job, Locks: e.Locks, Callers: e.Callers}
			}),
		}}
	case *stored.Object_Placement:
		p := spec.Placement
		out.Spec = &pb.Object_Placement{Placement: &pb.PlacementSpec{
			Generation: p.Generation, Cluster: p.Cluster, Namespace: p.Namespace, Instance: p.Instance,
			Tenants: convertAll(p.Tenants, func(t *stored.TenantSlot) *pb.TenantSlot {
				return &pb.TenantSlot{Name: t.Name, Slot: t.Slot, Slots: t.Slots, Standby: t.Standby}
			}),
		}}
	default:
		publishRoleSpec(out, o)
	}
	return out
}
