package manifest

import pb "github.com/varroa-fleet/recorder/rpc/recorderv1"

type lockRules struct {
	Pools    []pool   `json:"pools,omitempty" yaml:"pools,omitempty"`
	Policies []policy `json:"policies,omitempty" yaml:"policies,omitempty"`
}

type pool struct {
	Name    string   `json:"name" yaml:"name"`
	Members []member `json:"members,omitempty" yaml:"members,omitempty"`
	Size    uint32   `json:"size,omitempty" yaml:"size,omitempty"`
}

type member struct {
	Name        string            `json:"name" yaml:"name"`
	Description string            `json:"description,omitempty" yaml:"description,omitempty"`
	Labels      map[string]string `json:"labels,omitempty" yaml:"labels,omitempty"`
	Properties  map[string]string `json:"properties,omitempty" yaml:"properties,omitempty"`
}

type policy struct {
	Locks []string   `json:"locks" yaml:"locks"`
	Modes []lockMode `json:"modes,omitempty" yaml:"modes,omitempty"`
	// These are pointers because 0 and false set a limit, and their absence sets none.
	MaxPriority  *int32   `json:"maxPriority,omitempty" yaml:"maxPriority,omitempty"`
	FreeOnExpiry *bool    `json:"freeOnExpiry,omitempty" yaml:"freeOnExpiry,omitempty"`
	WarnAfter    duration `json:"warnAfter,omitempty" yaml:"warnAfter,omitempty"`
	MaxHold      duration `json:"maxHold,omitempty" yaml:"maxHold,omitempty"`
}

func loadLockRules(stored *pb.LockRules) lockRules {
	var rules lockRules
	for _, p := range stored.GetPools() {
		loaded := pool{Name: p.GetName(), Size: p.GetSize()}
		for _, m := range p.GetMembers() {
			loaded.Members = append(loaded.Members,
				member{Name: m.GetName(), Description: m.GetDescription(), Labels: m.GetLabels(), Properties: m.GetProperties()})
		}
		rules.Pools = append(rules.Pools, loaded)
	}
	for _, p := range stored.GetPolicies() {
		loaded := policy{
			Locks: p.Locks, MaxPriority: p.MaxPriority, FreeOnExpiry: p.FreeOnExpiry,
			WarnAfter: duration(p.WarnAfterMs), MaxHold: duration(p.MaxHoldMs),
		}
		for _, mode := range p.Modes {
			loaded.Modes = append(loaded.Modes, spell[lockMode](mode))
		}
		rules.Policies = append(rules.Policies, loaded)
	}
	return rules
}

// store returns nil for no rules, so that such a Team still suits a cluster of format 1.
func (r lockRules) store() *pb.LockRules {
	if len(r.Pools) == 0 && len(r.Policies) == 0 {
		return nil
	}
	rules := new(pb.LockRules)
	for _, p := range r.Pools {
		stored := &pb.Pool{Name: p.Name, Size: p.Size}
		for _, m := range p.Members {
			stored.Members = append(stored.Members,
				&pb.PoolMember{Name: m.Name, Description: m.Description, Labels: m.Labels, Properties: m.Properties})
		}
		rules.Pools = append(rules.Pools, stored)
	}
	for _, p := range r.Policies {
		stored := &pb.LockPolicy{
			Locks: p.Locks, MaxPriority: p.MaxPriority, FreeOnExpiry: p.FreeOnExpiry,
			WarnAfterMs: uint64(p.WarnAfter), MaxHoldMs: uint64(p.MaxHold),
		}
		for _, mode := range p.Modes {
			stored.Modes = append(stored.Modes, number[pb.LockMode](mode))
		}
		rules.Policies = append(rules.Policies, stored)
	}
	return rules
}
