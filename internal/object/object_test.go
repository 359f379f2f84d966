package object_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func team(name string, spec *pb.TeamSpec) *pb.Object {
	return &pb.Object{Name: name, Spec: &pb.Object_Team{Team: spec}}
}

// exporting returns a Team whose second export is the given one.
func exporting(export *pb.Export) *pb.Object {
	return team("a", &pb.TeamSpec{Exports: []*pb.Export{{Job: "release", Callers: []string{"b"}}, export}})
}

func placement(spec *pb.PlacementSpec) *pb.Object {
	return &pb.Object{Name: "a", Spec: &pb.Object_Placement{Placement: spec}}
}

func placing(tenants ...*pb.TenantSlot) *pb.Object {
	return placement(&pb.PlacementSpec{Tenants: tenants})
}

func labelled(labels map[string]string) *pb.Object {
	o := team("a", nil)
	o.Labels = labels
	return o
}

// sized returns a valid Team of exactly size bytes.
func sized(t *testing.T, name string, size int) *pb.Object {
	t.Helper()
	spec := &pb.TeamSpec{Namespaces: slices.Repeat([]string{strings.Repeat("n", 48)}, size/50-1)}
	o := team(name, spec)
	for o.SizeVT() < size {
		spec.Profile += "p"
	}
	if o.SizeVT() != size {
		t.Fatalf("made %d bytes, want %d", o.SizeVT(), size)
	}
	return o
}

func TestEveryKindOfTheAPIIsKnown(t *testing.T) {
	if got, want := len(object.Kinds()), len(pb.Kind_name)-1; got != want {
		t.Fatalf("Kinds has %d kinds, the API %d", got, want)
	}
	for _, kind := range object.Kinds() {
		name := object.KindName(kind)
		for _, word := range []string{name, strings.ToLower(name) + "s", strings.ToUpper(name)} {
			if got, err := object.ParseKind(word); got != kind || err != nil {
				t.Errorf("ParseKind(%q) = %v, %v; want %v", word, got, err, kind)
			}
		}
	}
	_, err := object.ParseKind("pods\x1b")
	if want := `unknown kind "pods\x1b"; the choices are Team, Placement, VarroaRole, VarroaRoleBinding, JenkinsRole, JenkinsRoleBinding`; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestValidateAccepts(t *testing.T) {
	stored := sized(t, "a", limits.Object)
	stored.Version = 7
	for label, o := range map[string]*pb.Object{
		"bare Team":         team("a", nil),
		"drained cell":      placing(),
		"longest name":      team(strings.Repeat("a", 253), nil),
		"longest glob":      exporting(&pb.Export{Job: strings.Repeat("*", 1024), Callers: []string{"b"}}),
		"controller caller": exporting(&pb.Export{Locks: []string{"*"}, Callers: []string{"team-pay/ci"}}),
		"controller tenant": placing(&pb.TenantSlot{Name: "team-pay/ci"}),
		"last slot":         placing(&pb.TenantSlot{Name: "b", Slot: 15, Slots: 16}),
		"empty label":       labelled(map[string]string{"varroa.dev/canary": ""}),
		"largest, as read":  stored,
	} {
		if err := object.Validate(o); err != nil {
			t.Errorf("%s: %v", label, err)
		}
	}
}

func TestValidateNamesTheField(t *testing.T) {
	b := []string{"b"}
	for _, c := range []struct {
		object        *pb.Object
		path, problem string
	}{
		{nil, "metadata.name", "is empty"},
		{&pb.Object{Name: "a"}, "spec", "missing"},
		{sized(t, "a", limits.Object+1), "", "256 KiB"},
		{team(strings.Repeat("é", 127), nil), "metadata.name", "the limit is 253"},
		{team("a\x1b[2J", nil), "metadata.name", "control character"},
		{team("a\xff", nil), "metadata.name", "not UTF-8"},
		{labelled(map[string]string{"": "x"}), "metadata.labels", "is empty"},
		{labelled(map[string]string{"z": "\n", "tier": "\n", "y": "\n"}), "metadata.labels.tier", "control character"},
		{team("a", &pb.TeamSpec{Namespaces: []string{"n", ""}}), "spec.namespaces[1]", "is empty"},
		{team("a", &pb.TeamSpec{Profile: "\n"}), "spec.pipelines.profile", "control character"},
		{team("a", &pb.TeamSpec{AgentNamespace: "\n"}), "spec.pipelines.agentNamespace", "control character"},
		{exporting(nil), "spec.pipelines.exports[1]", "either job or locks"},
		{exporting(&pb.Export{Job: "j", Locks: b, Callers: b}), "spec.pipelines.exports[1]", "both job and locks"},
		{exporting(&pb.Export{Job: "j"}), "spec.pipelines.exports[1].callers", "at least one"},
		{exporting(&pb.Export{Job: "j", Callers: []string{""}}), "spec.pipelines.exports[1].callers[0]", "is empty"},
		{exporting(&pb.Export{Job: strings.Repeat("j", 1025), Callers: b}), "spec.pipelines.exports[1].job", "the limit is 1024"},
		{exporting(&pb.Export{Locks: []string{""}, Callers: b}), "spec.pipelines.exports[1].locks[0]", "is empty"},
		{exporting(&pb.Export{Locks: []string{"x", "a/*"}, Callers: b}), "spec.pipelines.exports[1].locks[1]", "slash"},
		{exporting(&pb.Export{Job: "j", Callers: []string{"“b”"}}), "spec.pipelines.exports[1].callers[0]", "typographic quotes"},
		{placement(&pb.PlacementSpec{Cluster: "\n"}), "spec.cluster", "control character"},
		{placement(&pb.PlacementSpec{Namespace: "\n"}), "spec.namespace", "control character"},
		{placement(&pb.PlacementSpec{Instance: "\n"}), "spec.instance", "control character"},
		{placing(nil), "spec.tenants[0].name", "is empty"},
		{placing(&pb.TenantSlot{Name: "b", Slots: 17}), "spec.tenants[0].slots", "1 to 16"},
		{placing(&pb.TenantSlot{Name: "b", Slot: 1}), "spec.tenants[0].slot", "which is 1"},
		{placing(&pb.TenantSlot{Name: "b", Slot: 4, Slots: 4}), "spec.tenants[0].slot", "which is 4"},
		{placing(&pb.TenantSlot{Name: "b"}, &pb.TenantSlot{Name: "b", Standby: true}), "spec.tenants[1].name", "twice"},
	} {
		err := object.Validate(c.object)
		flaw, ok := errors.AsType[*object.FieldError](err)
		if !ok || flaw.Path != c.path || !strings.Contains(flaw.Problem, c.problem) {
			t.Errorf("got %v, want %q at %q", err, c.problem, c.path)
		} else if strings.ContainsAny(err.Error(), "\x1b\n") {
			t.Errorf("%q has a raw control character", err)
		}
	}
}

func TestValidateAll(t *testing.T) {
	var full []*pb.Object
	for i := range limits.Apply / limits.Object {
		full = append(full, sized(t, fmt.Sprint("t", i), limits.Object))
	}
	for _, c := range []struct {
		objects []*pb.Object
		want    string
	}{
		{[]*pb.Object{team("a", nil), placing()}, "<nil>"},
		{full, "<nil>"},
		{nil, "there are no objects to apply"},
		{[]*pb.Object{placing(), team("", nil)}, "Team: metadata.name: the name is empty"},
		{[]*pb.Object{team("a", nil), placing(), team("a", nil)}, `Team "a" is given twice, as objects 1 and 3; keep one`},
		{append(full, placing()), "the objects pass the limit of 8 MiB for one apply; apply them in parts"},
	} {
		if got := fmt.Sprint(object.ValidateAll(c.objects)); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
