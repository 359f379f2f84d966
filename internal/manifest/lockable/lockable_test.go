package lockable_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/manifest/lockable"
	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/object/selector"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func importText(text string) (lockable.Result, error) {
	documents, err := manifest.Values("jenkins.yaml", []byte(text))
	if err != nil {
		return lockable.Result{}, err
	}
	return lockable.Import(documents)
}

func validate(result lockable.Result) error {
	spec := &pb.TeamSpec{Locks: &pb.LockRules{Pools: result.Pools}}
	return object.Validate(&pb.Object{Name: "t", Spec: &pb.Object_Team{Team: spec}})
}

func declared(resources string) string {
	return "unclassified: {lockableResourcesManager: {declaredResources: [" + resources + "]}}\n"
}

// outline writes pools as: pool(member#label.property=value"description" ...).
func outline(pools []*pb.Pool) string {
	var text string
	for _, pool := range pools {
		var members []string
		for _, m := range pool.Members {
			member := strings.Join(append([]string{m.Name}, slices.Sorted(maps.Keys(m.Labels))...), "#")
			for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
				member += "." + name + "=" + m.Properties[name]
			}
			if m.Description != "" {
				member += fmt.Sprintf("%q", m.Description)
			}
			members = append(members, member)
		}
		text += pool.Name + "(" + strings.Join(members, " ") + ")"
	}
	return text
}

var imports = []struct {
	text, want string
	warnings   []string
}{
	{declared("{name: a, labels: ' x\ty x '}, {name: b}, {name: c, labels: y}"), "y(a#x#y c#y)unlabelled(b)", nil},
	{declared("{name: a, labels: x}, {name: b, labels: y}, {name: c, labels: y x}"), "x-pool(a#x b#y c#x#y)", nil},
	{declared("{name: a, labels: a}, {name: unlabelled}"), "a-pool(a#a)unlabelled-2(unlabelled)", nil},
	{declared("{name: 007, labels: [true, 1.10], properties: [{name: port, value: 8080}, {name: e}]}"),
		"true(007#1.10#true.e=.port=8080)", nil},
	{"UNCLASSIFIED: {lockableresourcesmanager: {Resources: [{Name: a, labelsAsList: [x]}]}}", "x(a#x)", nil},
	{"x-rig: &rig {labels: x, description: \"one\\r\\ntwo\\n\"}\njenkins: {numExecutors: 0}\n" +
		declared("{<<: *rig, name: a}") + "---\n---\n" + declared("{<<: *rig, name: b, description: }"),
		`x(a#x"one\ntwo" b#x)`, nil},
	{"jenkins:\n controller:\n  JCasC:\n   configScripts:\n    other: '{{ not: yaml'\n    locks: |\n     " +
		declared("{name: a}"), "unlabelled(a)", nil},
	{"kind: List\nitems:\n- kind: ConfigMap\n  data:\n    locks.yaml: |\n      " + declared("{name: '{{a}}'}"),
		"unlabelled({{a}})", nil},

	{declared("{name: a/b, labels: 'os=linux, os-linux'}, {name: a-b}, {name: 'c '}, {name: '*'}"),
		"os=linux(a-b-2#os-linux#os-linux-2)unlabelled(a-b c unnamed)",
		[]string{`"a/b" is renamed "a-b-2"`, `"c " is renamed "c"`, `"*" is renamed`, `"os=linux," is renamed "os-linux-2"`}},
	{declared("{name: a, labels: x}, {name: a, labels: y}"), "x(a#x)", []string{`the second resource named "a"`}},
	{declared("{name: a, lables: x, note: broken, reservedBy: ' '}"), "unlabelled(a)",
		[]string{`the field "lables" of "a"`, `the note "broken" of "a"`}},
	{declared("{name: a, description: " + strings.Repeat("d", 4096) +
		`, properties: [{name: p, value: "\e"}, {name: q, value: 1}, {name: q, value: 2}]}`), "unlabelled(a.q=2)",
		[]string{`the property "p" of "a" is left out`, `the earlier property "q"`, `the description of "a" is left out`}},
	{declared(`{name: "${RIG}"}, {name: "r-${N:-1}", labels: "x ${MORE} ^${KEPT}", description: "at ${SITE}", properties: ` +
		`[{name: key, value: "${base64:${KEY:-k}}"}, {name: home, value: "^${HOME}"}]}`),
		`x(r-1#${KEPT}#x.home=${HOME}"at ${SITE}")`,
		[]string{`"${N:-1}" is taken to have its default`, `the resource "${RIG}" is left out`, `the label "${MORE}" of "r-1"`,
			`the property "key" of "r-1"`, `the description of "r-1" keeps`}},
	{"unclassified: {lockableResourcesManager: {allowEphemeralResources: false, remoteApiEnabled: false, " +
		"remotes: [{serverId: s}], declaredResources: [{name: a}]}}", "unlabelled(a)",
		[]string{"allowEphemeralResources is left out", `"remotes" is left out`}},
}

func TestImport(t *testing.T) {
	for _, c := range imports {
		result, err := importText(c.text)
		if err != nil {
			t.Errorf("%.300s: %v", c.text, err)
			continue
		}
		if got, err := outline(result.Pools), validate(result); got != c.want || err != nil {
			t.Errorf("%.300s\n got %s, %v\nwant %s", c.text, got, err, c.want)
		}
		if !slices.EqualFunc(result.Warnings, c.warnings, strings.Contains) {
			t.Errorf("%.300s\n got %q\nwant %q", c.text, result.Warnings, c.warnings)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"jenkins: {}": "it has no unclassified.lockableResourcesManager",
		"unclassified: {lockableResourcesManager: }":                        "declares no resources",
		"unclassified: {lockableResourcesManager: [{name: a}]}":             "expected a mapping with declaredResources",
		declared("{name: '${A}'}"):                                          "the name of each resource has a ${VARIABLE}",
		declared("{name: a}, {labels: x}"):                                  "line 1: unclassified.lockableResourcesManager.declaredResources[1]: the resource has no name",
		declared("{name: a, labels: {x: y}}"):                               "[0].labels: expected text",
		declared("{name: a, properties: {x: y}}"):                           "[0].properties: expected a list",
		declared("{name: a, properties: [{x: y}]}"):                         "[0].properties[0].x: a property has only a name and a value",
		declared(`{name: "a\0"}`):                                           "it has a NUL character",
		"configScripts:\n s: |\n  " + declared("{name: '{{ .Values.a }}'}"): `the text of configScripts.s, document 1, line 1: `,
	} {
		if _, err := importText(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}

// selected returns the members that the equal of a label gives.
func selected(t *testing.T, result lockable.Result, label lockable.Label) (names []string) {
	terms, err := selector.Parse(label.Selector)
	if err != nil || len(terms) > 1 {
		t.Fatalf("the selector %q: %v, %v", label.Selector, terms, err)
	}
	pool := result.Pools[slices.IndexFunc(result.Pools, func(p *pb.Pool) bool { return p.Name == label.Pool })]
	for _, m := range pool.Members {
		if len(terms) == 0 || (m.Labels[terms[0].Key] != "") != terms[0].Not {
			names = append(names, m.Name)
		}
	}
	return names
}

func TestEachLabelGivesTheSameResourcesInTheSameOrder(t *testing.T) {
	t.Parallel()
	random, mostPools := rand.New(rand.NewPCG(3, 4)), 0
	for range 40 {
		var resources []string
		want, spread := make(map[string][]string), 1+random.IntN(600)
		for i := range 1 + random.IntN(250) {
			name, labels := fmt.Sprint("r", i), make(map[string]bool)
			for range random.IntN(4) {
				// These forms all come to the same key or pool, unless they are kept apart.
				labels[fmt.Sprint([]string{"l-", "l=", "l/", "!l-"}[random.IntN(4)], random.IntN(spread))] = true
			}
			for label := range labels {
				want[label] = append(want[label], name)
			}
			resources = append(resources, fmt.Sprintf("{name: %s, labels: %q}", name, strings.Join(slices.Sorted(maps.Keys(labels)), " ")))
		}
		result, err := importText(declared(strings.Join(resources, ", ")))
		if err != nil || validate(result) != nil || len(result.Labels) != len(want) {
			t.Fatalf("%v: %v, %v, %d labels", resources, err, validate(result), len(result.Labels))
		}
		for _, label := range result.Labels {
			if got := selected(t, result, label); !slices.Equal(got, want[label.Name]) {
				t.Fatalf("%+v gives %v, want %v", label, got, want[label.Name])
			}
		}
		mostPools = max(mostPools, len(result.Pools))
	}
	if mostPools != 100 {
		t.Errorf("no round reached the limit on pools, but only %d", mostPools)
	}
}

func FuzzImport(f *testing.F) {
	for _, c := range imports {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		result, err := importText(text)
		if err != nil {
			return
		}
		if err := validate(result); err != nil && !strings.Contains(err.Error(), "; the limit ") {
			t.Fatal(err)
		}
		for _, label := range result.Labels {
			if len(selected(t, result, label)) == 0 {
				t.Fatalf("%+v gives nothing", label)
			}
		}
	})
}
