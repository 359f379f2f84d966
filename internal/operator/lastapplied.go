package operator

import (
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// A client-side "kubectl apply" leaves a blank field out of its request, so no rule of a CRD can see
// a blank scope. It does record the manifest as it was written, in an annotation. That also shows
// what an outdated CRD has pruned.

func lastApplied(u metav1.Object) string {
	return u.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
}

// decodeApplied is decode, but refuses an object that has lost a limit on its way into Kubernetes.
func decodeApplied(u *unstructured.Unstructured) (*pb.Object, error) {
	stored, err := decode(u)
	var applied map[string]any
	if err != nil || json.Unmarshal([]byte(lastApplied(u)), &applied) != nil {
		return stored, err
	}
	delete(applied, "metadata")
	delete(applied, "status")
	written, err := decode(&unstructured.Unstructured{Object: restoreFields(u.Object, applied)})
	if err != nil {
		return nil, fmt.Errorf("in the manifest that was last applied: %w", err)
	}
	if !sameLimits(stored, written) {
		return nil, errors.New("the manifest that was last applied has a limit or a pool that this object lacks; " +
			"upgrade the CRDs if they are old, and apply the manifest as it should be")
	}
	return stored, nil
}

// restoreFields returns live with the fields, at any depth, that only applied has.
func restoreFields(live, applied map[string]any) map[string]any {
	restored := map[string]any{}
	maps.Copy(restored, applied)
	for name, value := range live {
		restored[name] = restoreValue(value, applied[name])
	}
	return restored
}

func restoreValue(live, applied any) any {
	switch live := live.(type) {
	case map[string]any:
		if fields, ok := applied.(map[string]any); ok {
			return restoreFields(live, fields)
		}
	case []any:
		if items, ok := applied.([]any); ok && len(items) == len(live) {
			restored := make([]any, len(live))
			for i := range live {
				restored[i] = restoreValue(live[i], items[i])
			}
			return restored
		}
	}
	return live
}

// sameLimits reports whether two versions of an object agree on their scopes or policies, if they have any.
func sameLimits(a, b *pb.Object) bool {
	limits := func(o *pb.Object) *pb.Object {
		if v := o.GetVarroaRoleBinding(); v != nil {
			spec := &pb.VarroaRoleBindingSpec{Controllers: v.Controllers, Tenants: v.Tenants}
			return &pb.Object{Spec: &pb.Object_VarroaRoleBinding{VarroaRoleBinding: spec}}
		}
		if rules := o.GetTeam().GetLocks(); rules != nil {
			// Pools count only by being there, since an outdated CRD prunes all of them or none.
			spec := &pb.TeamSpec{Locks: &pb.LockRules{Policies: rules.Policies}}
			return &pb.Object{Spec: &pb.Object_Team{Team: spec}}
		}
		j := o.GetJenkinsRoleBinding()
		spec := &pb.JenkinsRoleBindingSpec{Controllers: j.GetControllers(), JenkinsScope: j.GetJenkinsScope()}
		return &pb.Object{Spec: &pb.Object_JenkinsRoleBinding{JenkinsRoleBinding: spec}}
	}
	return sameSpec(limits(a), limits(b))
}
