package manifest_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/testing/alloc"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// The first three lines of a manifest.
const (
	team      = "apiVersion: varroa.dev/v1alpha1\nkind: Team\nmetadata: {name: a}\n"
	placement = "apiVersion: varroa.dev/v1alpha1\nkind: Placement\nmetadata: {name: a}\n"
	teamJSON  = `{"apiVersion": "varroa.dev/v1alpha1", "kind": "Team", "metadata": {"name": "a"}}`
)

func named(name string) string { return strings.Replace(team, "name: a", "name: "+name, 1) }

func load(text string) ([]*pb.Object, error) {
	return manifest.Load([]string{"-"}, strings.NewReader(text))
}

// fixtures returns the files in testdata, by name. Each of them means fleet().
func fixtures(tb testing.TB) map[string]string {
	tb.Helper()
	files := make(map[string]string)
	for _, name := range []string{"kubectl-get.yaml", "anchors.yaml", "stream.json"} {
		data, err := os.ReadFile(filepath.Join("testdata", name))
		if err != nil {
			tb.Fatal(err)
		}
		files[name] = string(data)
	}
	return files
}

// fleet sets every field of a Team and of a Placement.
func fleet() []*pb.Object {
	return []*pb.Object{
		{Name: "platform", Labels: map[string]string{"tier": "production"}, Spec: &pb.Object_Team{Team: &pb.TeamSpec{
			Namespaces: []string{"team-platform"}, Profile: "lts", AgentNamespace: "agents",
			Exports: []*pb.Export{
				{Locks: []string{"deploy-prod", "staging-*"}, Callers: []string{"payments"}},
				{Job: "images/**", Callers: []string{"payments", "team-pay/ci"}},
			},
		}}},
		{Name: "cell-a", Spec: &pb.Object_Placement{Placement: &pb.PlacementSpec{
			Generation: 1<<53 + 1, Cluster: "hive-eu", Namespace: "cells", Instance: "pod-1",
			Tenants: []*pb.TenantSlot{{Name: "platform", Slot: 1, Slots: 2}, {Name: "payments", Standby: true}},
		}}},
	}
}

func same(a, b []*pb.Object) bool {
	return slices.EqualFunc(a, b, func(x, y *pb.Object) bool { return proto.Equal(x, y) })
}

func names(objects []*pb.Object) string {
	var all []string
	for _, o := range objects {
		all = append(all, o.GetName())
	}
	return strings.Join(all, " ")
}

func TestEveryEncodingOfEveryFixture(t *testing.T) {
	encodings := []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	}
	for name, text := range fixtures(t) {
		for _, e := range encodings {
			for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
				data, err := e.NewEncoder().String(strings.ReplaceAll(text, "\n", lineEnd))
				must(t, err)
				if got, err := load(data); !same(got, fleet()) {
					t.Errorf("%s in %v, line end %q: got %v, %v", name, e, lineEnd, got, err)
				}
			}
		}
	}
}

func TestWhatPeopleWrite(t *testing.T) {
	otherJSON := strings.Replace(teamJSON, `"a"`, `"b"`, 1)
	for _, c := range []struct{ label, text, want string }{
		{"JSON back to back", teamJSON + otherJSON, "a b"},
		{"JSON between separators", teamJSON + "\n---\n" + otherJSON, "a b"},
		{"JSON, then YAML", teamJSON + "\n---\n" + named("b"), "a b"},
		{"flow YAML", "{apiVersion: varroa.dev/v1alpha1, kind: Team, metadata: {name: a},}", "a"},
		{"null and empty documents", "null\n---\n{}\n---\n" + team, "a"},
		{"empty list beside an object", "apiVersion: v1\nkind: List\nitems:\n---\n" + team, "a"},
		{"list in a list", "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: List, items: [" + teamJSON + "]}]}", "a"},
		{"null spec", team + "spec:\n", "a"},
		{"tab after a colon", strings.ReplaceAll(team, ": ", ":\t"), "a"},
		{"quoted number", named(`"007"`), "007"},
		{"word that YAML 1.1 takes for false", named("no"), "no"},
		{"date", named("2026-01-02"), "2026-01-02"},
		{"letters beyond ASCII", named("équipe-🐝"), "équipe-🐝"},
		{"one name in two kinds", team + "---\n" + placement, "a a"},
	} {
		if got, err := load(c.text); names(got) != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.label, names(got), err, c.want)
		}
	}
}

func TestExampleFleet(t *testing.T) {
	got, err := manifest.Load([]string{"../../examples/fleet.yaml", "../../examples/rbac.yaml"}, nil)
	if want := "platform payments search cell-a cell-b builder payments-builders rollbacks responder responders search-deployer jenkins-admins"; names(got) != want {
		t.Fatalf("got %q, %v; want %q", names(got), err, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, text := range map[string]string{
		"dir/2.yml": named("b"), "dir/1.JSON": teamJSON, "dir/3.yaml": "", "linked": named("c"),
		"dir/README.md": "[", "dir/._2.yml": "\x00\x05", "dir/sub.yaml/x.yaml": "[",
		"bare/notes.txt": "", "bad\x1b.yaml": "kind: x", "pipes/a.yaml": team,
	} {
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	must(t, os.Symlink("../linked", "dir/4.yaml"))
	must(t, syscall.Mkfifo("pipes/b.yaml", 0o600))

	for _, c := range []struct {
		paths []string
		want  string
	}{
		{[]string{"dir", "-"}, "a b c d"},
		{[]string{"-", "linked"}, "d c"},
		{nil, "no manifest was named"},
		{[]string{"-", "-"}, "standard input can be read only once"},
		{[]string{"dir", "gone.yaml"}, "cannot read gone.yaml: no such file or directory"},
		{[]string{"bare"}, "the directory bare has no .yaml, .yml or .json file"},
		{[]string{"pipes"}, "pipes/b.yaml is not a regular file"},
		{[]string{"dir/3.yaml"}, "there are no objects to apply in dir/3.yaml"},
		{[]string{"bad\x1b.yaml"}, `"bad\x1b.yaml", document 1, line 1: kind`},
		{[]string{"dir", "linked"}, `linked, document 1, line 3: Team "c" is already defined in dir/4.yaml, document 1, line 3`},
	} {
		objects, err := manifest.Load(c.paths, strings.NewReader(named("d")))
		if got := names(objects); got != c.want && (got != "" || !strings.HasPrefix(fmt.Sprint(err), c.want)) {
			t.Errorf("%q: got %q, %v; want %q", c.paths, got, err, c.want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte{' '}, len(p))), nil }

func TestLimits(t *testing.T) {
	const tooLarge = "the limit of 8 MiB for one apply, with aliases expanded"
	padded := func(size int) string { return teamJSON + strings.Repeat(" ", size-len(teamJSON)) }
	if _, err := load(padded(8 << 20)); err != nil {
		t.Errorf("at the limit: %v", err)
	}

	var laughs, merges strings.Builder
	for i := 1; i < 40; i++ {
		fmt.Fprintf(&laughs, "  l%d: &l%[1]d [*l%d, *l%[2]d]\n", i, i-1)
		fmt.Fprintf(&merges, "  l%d: &l%[1]d {<<: [*l%d, *l%[2]d]}\n", i, i-1)
	}
	for _, c := range []struct{ label, text, want string }{
		{"one byte more", padded(8<<20 + 1), tooLarge},
		{"nested aliases", team + "status:\n  l0: &l0 []\n" + laughs.String(), tooLarge},
		{"nested merges", team + "status:\n  l0: &l0 {}\n" + merges.String() + "spec: *l39\n", tooLarge},
		{"deep YAML", strings.Repeat("[", 20_000), "max depth"},
		{"deep JSON", strings.Repeat(`{"a":`, 20_000), "max depth"},
		{"large object", team + "spec: {namespaces: [&n " + strings.Repeat("n", 250) + strings.Repeat(", *n", 1100) + "]}", "the limit for one object is 256 KiB"},
	} {
		if _, err := load(c.text); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", c.label, err, c.want)
		}
	}
	if _, err := manifest.Load([]string{"-"}, endless{}); !strings.Contains(fmt.Sprint(err), tooLarge) {
		t.Errorf("endless input: got %v", err)
	}
}

func TestEveryKindIsInTheFixtures(t *testing.T) {
	for _, kind := range object.Kinds() {
		if !slices.ContainsFunc(append(fleet(), roles()...), func(o *pb.Object) bool { return object.KindOf(o) == kind }) {
			t.Errorf("add a %s to fleet or roles, and to their files in testdata", object.KindName(kind))
		}
	}
}

func TestTooManyValuesAreRefusedBeforeTheyAreParsed(t *testing.T) {
	const size = 8<<20 - 200
	fill := func(item string) string { return strings.Repeat(item, size/len(item)) }
	const items, values = "past the limit of 100000 items", "the limit is 1000000 in all"
	for _, c := range []struct{ label, text, want string }{
		{"a list in brackets", team + "spec: {namespaces: [" + fill("a,") + "a]}", items},
		{"a list of lines", team + "spec:\n  namespaces:\n" + fill("  - namespace\n"), items},
		{"a JSON list", `{"items":[` + fill("{},") + "{}]}", items},
		{"JSON objects", fill("{}"), values},
		{"documents", fill("---\n"), "past the limit of 100000 documents"},
		{"many short lists", fill("- [a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a]\n"), values},
		{"brackets in quotes", "[" + fill(`"]",`) + "a]", values},
	} {
		for reader, read := range map[string]func() error{
			"Load":       func() error { _, err := load(c.text); return err },
			"ReadValues": func() error { _, err := manifest.ReadValues("-", strings.NewReader(c.text)); return err },
		} {
			var err error
			if used := alloc.Bytes(func() { err = read() }); used > 5*size || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%s of %s took %d bytes, and gave %.200v", reader, c.label, used, err)
			}
		}
	}
	if _, err := manifest.ParseYAML("[" + fill("a,") + "a]"); !strings.Contains(fmt.Sprint(err), "too many") {
		t.Errorf("ParseYAML gave %v", err)
	}
}

func TestAListAtItsLimitIsRead(t *testing.T) {
	var text strings.Builder
	text.WriteString("apiVersion: v1\nkind: TeamList\nitems:\n")
	for i := range limits.Items {
		fmt.Fprintf(&text, "- metadata: {name: t%d}\n", i)
	}
	if objects, err := load(text.String()); len(objects) != limits.Items {
		t.Errorf("%d bytes: %v", text.Len(), err)
	}
}
