package operator

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestALimitThatWasLostOnTheWayIsRefused(t *testing.T) {
	binding := func(fields string) string {
		return `{"apiVersion": "varroa.dev/v1alpha1", "kind": "VarroaRoleBinding", "metadata": {"name": "a"},
			"spec": {"roleRef": "admin"` + fields + `}}`
	}
	const tenant = `, "scope": {"tenants": [{"name": "a"}]}`
	for name, c := range map[string]struct{ applied, live, want string }{
		"as it was written":          {tenant, tenant, ""},
		"a blank scope":              {`, "scope": null`, "", "spec.scope"},
		"and then patched in":        {`, "scope": null`, tenant, ""},
		"blank subjects":             {`, "subjects": null`, "", ""},
		"subjects patched away":      {`, "subjects": [{"kind": "User", "name": "ann"}]`, "", ""},
		"misspelt, under an old CRD": {`, "scoep": {}`, "", "scoep"},
		"newer than the CRD":         {`, "scope": {"tenants": [{"name": "a", "locks": ["b"]}]}`, tenant, "upgrade the CRDs"},
	} {
		var u unstructured.Unstructured
		if err := u.UnmarshalJSON([]byte(binding(c.live))); err != nil {
			t.Fatal(err)
		}
		u.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: binding(c.applied)})
		if _, err := decodeApplied(&u); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestLockRulesThatWereLostOnTheWayAreRefused(t *testing.T) {
	team := func(spec string) string {
		return `{"apiVersion": "varroa.dev/v1alpha1", "kind": "Team", "metadata": {"name": "a"}, "spec": {` + spec + `}}`
	}
	policy := func(fields string) string { return `"locks": {"policies": [{"locks": ["a"]` + fields + `}]}` }
	pool := func(fields string) string {
		return `"locks": {"pools": [{"name": "p", "members": [{"name": "a"` + fields + `}]}]}`
	}
	for name, c := range map[string]struct{ applied, live, want string }{
		"as it was written":       {policy(`, "maxPriority": 0`), policy(`, "maxPriority": 0`), ""},
		"a lost limit of 0":       {policy(`, "maxPriority": 0`), policy(""), "upgrade the CRDs"},
		"a blank limit":           {policy(`, "maxHold": null`), policy(""), "policies[0].maxHold"},
		"pools, under an old CRD": {pool(""), "", "upgrade the CRDs"},
		"a label patched away":    {pool(`, "labels": {"b": "c"}`), pool(""), ""},
	} {
		var u unstructured.Unstructured
		if err := u.UnmarshalJSON([]byte(team(c.live))); err != nil {
			t.Fatal(err)
		}
		u.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: team(c.applied)})
		if _, err := decodeApplied(&u); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
