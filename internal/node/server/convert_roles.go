package server

import (
	"maps"
	"slices"

	"github.com/varroa-fleet/recorder/fsm/runs"
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func storedLabels(labels map[string]string) []*stored.Label {
	return convertAll(slices.Sorted(maps.Keys(labels)), func(key string) *stored.Label { return &stored.Label{Key: key, Value: labels[key]} })
}

func publicLabels(labels []*stored.Label) map[string]string {
	out := make(map[string]string, len(labels))
	for _, label := range labels {
		out[label.Key] = label.Value
	}
	return out
}

// storeRoleSpec sets the spec of out, if o is a role or a binding.
func storeRoleSpec(out *stored.Object, o *pb.Object) {
	subject := func(s *pb.Subject) *stored.Subject {
		return &stored.Subject{Kind: stored.SubjectKind(s.Kind), Name: s.Name}
	}
	switch spec := o.Spec.(type) {
	case *pb.Object_VarroaRole:
		r := spec.VarroaRole
		out.Spec = &stored.Object_VarroaRole{VarroaRole: &stored.VarroaRole{
			JenkinsRoleRef: r.GetJenkinsRoleRef(), JenkinsPermissions: r.GetJenkinsPermissions(),
			ApiRules: convertAll(r.GetApiRules(), func(a *pb.ApiRule) *stored.ApiRule { return &stored.ApiRule{Resources: a.Resources, Verbs: a.Verbs} }),
		}}
	case *pb.Object_VarroaRoleBinding:
		b := spec.VarroaRoleBinding
		out.Spec = &stored.Object_VarroaRoleBinding{VarroaRoleBinding: &stored.VarroaRoleBinding{
			RoleRef: b.GetRoleRef(), Subjects: convertAll(b.GetSubjects(), subject), Controllers: storedControllers(b.GetControllers()),
			Tenants: convertAll(b.GetTenants(), func(t *pb.TenantScope) *stored.TenantScope { return &stored.TenantScope{Name: t.Name, Jobs: t.Jobs} }),
		}}
	case *pb.Object_JenkinsRole:
		r := spec.JenkinsRole
		out.Spec = &stored.Object_JenkinsRole{JenkinsRole: &stored.JenkinsRole{RoleType: stored.JenkinsRoleType(r.GetRoleType()), Permissions: r.GetPermissions()}}
	case *pb.Object_JenkinsRoleBinding:
		b := spec.JenkinsRoleBinding
		binding := &stored.JenkinsRoleBinding{RoleRef: b.GetRoleRef(), Subjects: convertAll(b.GetSubjects(), subject), Controllers: storedControllers(b.GetControllers())}
		if s := b.GetJenkinsScope(); s != nil {
			binding.JenkinsScope = &stored.JenkinsScope{Type: stored.JenkinsScopeType(s.Type), Folder: s.Folder, Propagate: stored.Propagation(s.Propagate), Pattern: s.Pattern}
		}
		out.Spec = &stored.Object_JenkinsRoleBinding{JenkinsRoleBinding: binding}
	}
}

// publishRoleSpec sets the spec of out, if o is a role or a binding.
func publishRoleSpec(out *pb.Object, o *stored.Object) {
	subject := func(s *stored.Subject) *pb.Subject { return &pb.Subject{Kind: pb.SubjectKind(s.Kind), Name: s.Name} }
	switch spec := o.Spec.(type) {
	case *stored.Object_VarroaRole:
		r := spec.VarroaRole
		out.Spec = &pb.Object_VarroaRole{VarroaRole: &pb.VarroaRoleSpec{
			JenkinsRoleRef: r.JenkinsRoleRef, JenkinsPermissions: r.JenkinsPermissions,
			ApiRules: convertAll(r.ApiRules, func(a *stored.ApiRule) *pb.ApiRule { return &pb.ApiRule{Resources: a.Resources, Verbs: a.Verbs} }),
		}}
	case *stored.Object_VarroaRoleBinding:
		b := spec.VarroaRoleBinding
		out.Spec = &pb.Object_VarroaRoleBinding{VarroaRoleBinding: &pb.VarroaRoleBindingSpec{
			RoleRef: b.RoleRef, Subjects: convertAll(b.Subjects, subject), Controllers: publicControllers(b.Controllers),
			Tenants: convertAll(b.Tenants, func(t *stored.TenantScope) *pb.TenantScope { return &pb.TenantScope{Name: t.Name, Jobs: t.Jobs} }),
		}}
	case *stored.Object_JenkinsRole:
		r := spec.JenkinsRole
		out.Spec = &pb.Object_JenkinsRole{JenkinsRole: &pb.JenkinsRoleSpec{RoleType: pb.JenkinsRoleType(r.RoleType), Permissions: r.Permissions}}
	case *stored.Object_JenkinsRoleBinding:
		b := spec.JenkinsRoleBinding
		binding := &pb.JenkinsRoleBindingSpec{RoleRef: b.RoleRef, Subjects: convertAll(b.Subjects, subject), Controllers: publicControllers(b.Controllers)}
		if s := b.JenkinsScope; s != nil {
			binding.JenkinsScope = &pb.JenkinsScope{Type: pb.JenkinsScopeType(s.Type), Folder: s.Folder, Propagate: pb.Propagation(s.Propagate), Pattern: s.Pattern}
		}
		out.Spec = &pb.Object_JenkinsRoleBinding{JenkinsRoleBinding: binding}
	}
}

func storedControllers(c *pb.ControllerScope) *stored.ControllerScope {
	if c == nil {
		return nil
	}
	out := &stored.ControllerScope{Namespaces: c.Namespaces}
	if s := c.Selector; s != nil {
		out.Selector = &stored.LabelSelector{
			MatchLabels: storedLabels(s.MatchLabels),
			MatchExpressions: convertAll(s.MatchExpressions, func(r *pb.LabelRequirement) *stored.LabelRequirement {
				return &stored.LabelRequirement{Key: r.Key, Operator: stored.LabelOperator(r.Operator), Values: r.Values}
			}),
		}
	}
	return out
}

func publicControllers(c *stored.ControllerScope) *pb.ControllerScope {
	if c == nil {
		return nil
	}
	out := &pb.ControllerScope{Namespaces: c.Namespaces}
	if s := c.Selector; s != nil {
		out.Selector = &pb.LabelSelector{
			MatchLabels: publicLabels(s.MatchLabels),
			MatchExpressions: convertAll(s.MatchExpressions, func(r *stored.LabelRequirement) *pb.LabelRequirement {
				return &pb.LabelRequirement{Key: r.Key, Operator: pb.LabelOperator(r.Operator), Values: r.Values}
			}),
		}
	}
	return out
}

func storedStatus(s *pb.ObjectStatus) *stored.ObjectStatus {
	if s == nil {
		return nil
	}
	return &stored.ObjectStatus{ObservedGeneration: s.ObservedGeneration, Federation: convertAll(s.Federation, func(h *pb.HiveStatus) *stored.HiveStatus {
		return &stored.HiveStatus{
			Cluster: h.Cluster, State: stored.FederationState(h.State), Reason: h.Reason, Message: h.Message,
			LastTransitionTime: h.LastTransitionTime.AsTime().UnixMicro(),
		}
	})}
}

func publicStatus(s *stored.ObjectStatus) *pb.ObjectStatus {
	if s == nil {
		return nil
	}
	return &pb.ObjectStatus{ObservedGeneration: s.ObservedGeneration, Federation: convertAll(s.Federation, func(h *stored.HiveStatus) *pb.HiveStatus {
		return &pb.HiveStatus{
			Cluster: h.Cluster, State: pb.FederationState(h.State), Reason: h.Reason, Message: h.Message,
			LastTransitionTime: runs.OptionalTime(h.LastTransitionTime),
		}
	})}
}
