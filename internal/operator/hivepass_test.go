package operator

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/varroa-fleet/recorder/internal/operator/federation"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// listOfCopies is a hive's answer to a list of n bindings.
func listOfCopies(n int) []byte {
	text := []byte(`{"apiVersion": "varroa.dev/v1alpha1", "kind": "JenkinsRoleBindingList", "items": [`)
	for i := range n {
		text = fmt.Appendf(text, `{"apiVersion": "varroa.dev/v1alpha1", "kind": "JenkinsRoleBinding",
			"metadata": {"name": "varroa-fed-%[1]d", "uid": "%[1]d", "resourceVersion": "1", "labels": {%[2]q: "role"}},
			"spec": {"roleRef": "role", "subjects": [{"kind": "User", "name": "ann"}], "jenkinsScope": {"type": "Global"}}},`, i, federation.FromLabel)
	}
	return append(text[:len(text)-1], "]}"...)
}

func parseList(t testing.TB, last parsedCopies, text []byte) (parsedCopies, []unstructured.Unstructured) {
	var list unstructured.UnstructuredList
	if err := list.UnmarshalJSON(text); err != nil {
		t.Fatal(err)
	}
	return last.next(pb.Kind_KIND_JENKINS_ROLE_BINDING, list.Items), list.Items
}

func TestACopyIsParsedAgainOnlyWhenItChanges(t *testing.T) {
	before, list := parseList(t, nil, listOfCopies(3))
	kept, edited := &list[0], &list[1]
	edited.SetResourceVersion("2")
	edited.Object["spec"] = map[string]any{"roleRef": "other"}
	after := before.next(pb.Kind_KIND_JENKINS_ROLE_BINDING, list[:2])
	if len(after) != 2 || after[versionOf(kept)] != before[versionOf(kept)] {
		t.Errorf("got %v from %v", after, before)
	}
	if got := after[versionOf(edited)].Object.GetJenkinsRoleBinding().GetRoleRef(); got != "other" {
		t.Errorf("the edited copy has the role %q", got)
	}
}

func BenchmarkReadThousandCopies(b *testing.B) {
	text := listOfCopies(1000)
	known, _ := parseList(b, nil, text)
	for name, last := range map[string]parsedCopies{"new": nil, "unchanged": known} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				parseList(b, last, text)
			}
		})
	}
}
