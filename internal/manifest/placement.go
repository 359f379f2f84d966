package manifest

import pb "github.com/varroa-fleet/recorder/rpc/recorderv1"

type placementSpec struct {
	Generation uint64       `json:"generation" yaml:"generation"`
	Cluster    string       `json:"cluster,omitempty" yaml:"cluster,omitempty"`
	Namespace  string       `json:"namespace,omitempty" yaml:"namespace,omitempty"`
	Instance   string       `json:"instance,omitempty" yaml:"instance,omitempty"`
	Tenants    []tenantSlot `json:"tenants,omitempty" yaml:"tenants,omitempty"`
}

type tenantSlot struct {
	Name    string `json:"name" yaml:"name"`
	Slot    uint32 `json:"slot" yaml:"slot"`
	Slots   uint32 `json:"slots,omitempty" yaml:"slots,omitempty"`
	Standby bool   `json:"standby,omitempty" yaml:"standby,omitempty"`
}

func (s *placementSpec) load(o *pb.Object) {
	p := o.GetPlacement()
	*s = placementSpec{Generation: p.GetGeneration(), Cluster: p.GetCluster(), Namespace: p.GetNamespace(), Instance: p.GetInstance()}
	for _, t := range p.GetTenants() {
		s.Tenants = append(s.Tenants, tenantSlot{Name: t.GetName(), Slot: t.GetSlot(), Slots: t.GetSlots(), Standby: t.GetStandby()})
	}
}

func (s *placementSpec) store(o *pb.Object) {
	p := &pb.PlacementSpec{Generation: s.Generation, Cluster: s.Cluster, Namespace: s.Namespace, Instance: s.Instance}
	for _, t := range s.Tenants {
		p.Tenants = append(p.Tenants, &pb.TenantSlot{Name: t.Name, Slot: t.Slot, Slots: t.Slots, Standby: t.Standby})
	}
	o.Spec = &pb.Object_Placement{Placement: p}
}
