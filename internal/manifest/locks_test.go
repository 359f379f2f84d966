package manifest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/manifest"
)

func poolsText(t testing.TB) string {
	text, err := os.ReadFile("../../examples/pools.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func withPools(pools string) string { return team + "spec: {locks: {pools: [" + pools + "]}}" }

func withPolicies(policies string) string {
	return team + "spec: {locks: {policies: [" + policies + "]}}"
}

// repeated joins n items of a list, with the item's number in the place of each #.
func repeated(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ", ")
}

func TestPoolsAndPoliciesLoadAgain(t *testing.T) {
	objects, err := load(poolsText(t))
	must(t, err)
	roundTrip(t, objects, objects)
	rules := objects[0].GetTeam().GetLocks()
	loose, strict := rules.Policies[0], rules.Policies[1]
	if loose.MaxPriority != nil || loose.FreeOnExpiry != nil || loose.MaxHoldMs != 7*86_400_000 {
		t.Errorf("got %v", loose)
	}
	if strict.MaxPriority == nil || strict.FreeOnExpiry == nil || strict.WarnAfterMs != 45*60_000 {
		t.Errorf("got %v", strict)
	}
	if radio := rules.Pools[0].Members[2]; radio.Labels["radio"] != "true" || radio.Properties["baud"] != "9600" {
		t.Errorf("got %v", radio)
	}
}

func TestSpellingOfAPolicy(t *testing.T) {
	for given, want := range map[string]string{
		"maxHold: 30m": `"maxHold":"30m"`, "maxHold: 240m": `"maxHold":"4h"`, "maxHold: 168h": `"maxHold":"7d"`,
		"maxHold: 1d12h": `"maxHold":"36h"`, "maxHold: 1.5d": `"maxHold":"36h"`, "maxHold: 90s": `"maxHold":"1m30s"`,
		"maxHold: 1500ms": `"maxHold":"1.5s"`, "maxHold: 365d": `"maxHold":"365d"`, "maxHold: 70m": `"maxHold":"1h10m"`,
		"maxPriority: 0": `"maxPriority":0`, "maxPriority: -2147483648": `"maxPriority":-2147483648`,
		"freeOnExpiry: no": `"freeOnExpiry":false`, "modes: [counted, shared]": `"modes":["counted","shared"]`,
	} {
		objects, err := load(withPolicies("{locks: [a], " + given + "}"))
		must(t, err)
		roundTrip(t, objects, objects)
		got, err := json.Marshal(manifest.FromObject(objects[0]).Spec)
		must(t, err)
		if want := `{"locks":{"policies":[{"locks":["a"],` + want + `}]}}`; string(got) != want {
			t.Errorf("%s\n got %s\nwant %s", given, got, want)
		}
	}
}

func TestEmptyLockRulesAreNotStored(t *testing.T) {
	objects, err := load(withPools(""))
	must(t, err)
	if rules := objects[0].GetTeam().Locks; rules != nil {
		t.Errorf("got %v", rules)
	}
}

func TestPoolsAreRefused(t *testing.T) {
	member := func(fields string) string { return "{name: p, members: [{name: a, " + fields + "}]}" }
	long := strings.Repeat("n", 251)
	for _, c := range [][2]string{
		{"{size: 1}", "[0].name: the pool name is empty"},
		{"{name: a/b, size: 1}", `[0].name: the lock name "a/b" has a slash`},
		{"{name: 'a,b', size: 1}", `[0].name: the pool name "a,b" has a comma`},
		{"{name: p, members: [{name: 'a*'}]}", `[0].members[0].name: the member name "a*" has a * or a ?`},
		{"{name: p, members: [{name: 'a '}]}", `[0].members[0].name: the member name "a " begins or ends with a space`},
		{"{name: p, members: [a]}", "[0].members[0]: expected a mapping with the fields name,"},
		{"{name: p, size: 0}", "[0].members: the pool is empty"},
		{"{name: p, size: -1}", "[0].size: expected a whole number from 0"},
		{"{name: p, size: 1, members: [{name: a}]}", "[0].size: the pool has members too"},
		{"{name: p, size: 1}, {name: p, members: [{name: a}]}", `[1].name: the pool "p" is listed twice`},
		{"{name: p, members: [{name: a}, {name: a}]}", `[0].members[1].name: the member "a" is listed twice`},
		{member("") + ", {name: q, members: [{name: a}]}", `[1].members[0].name: the member "a" is in the pool "p" too`},
		{"{name: p, size: 2}, {name: q, members: [{name: p-2}]}", `[1].members[0].name: the member "p-2" is one of those`},
		{"{name: q, members: [{name: p-2}]}, {name: p, size: 2}", `[1].size: the member "p-2" is in the pool "q" too`},
		{"{name: " + long + ", size: 10}", `[0].size: the member "` + long + `-10" has 254 bytes`},
		{member("labels: {gpu: true}"), "[0].members[0].labels.gpu: expected text, but found the boolean true; put it in quotes"},
		{member("properties: {port: 8080}"), "[0].members[0].properties.port: expected text, but found the number 8080; put it"},
		{member("labels: {a b: c}"), `[0].members[0].labels.a b: a selector could not name the label key "a b"`},
		{member("labels: {a: b=c}"), `[0].members[0].labels.a: a selector could not name the label value "b=c"`},
		{member(`labels: {a: "b\u00a0"}`), `[0].members[0].labels.a: the label value "b\u00a0" begins or ends with a space`},
		{member("labels: {a: " + long + "nnn}"), "[0].members[0].labels.a: the label value has 254 bytes"},
		{member("properties: {'': b}"), "[0].members[0].properties: the property name is empty"},
		{member(`properties: {a: "\0"}`), `[0].members[0].properties.a: the property value "\x00" has a control character`},
		{member(`description: "\e"`), `[0].members[0].description: the description "\x1b" has a control character`},
		{member("description: " + strings.Repeat("d", 4096)), "[0].members[0]: the member has 4102 bytes"},
		{"{name: p, size: 4294967295}", "[0].size: 4294967295 is too many"},
		{"{name: p, members: [" + repeated(1001, "{name: m#}") + "]}", "[0].members: there are 1001 members"},
		{repeated(5, "{name: p#, size: 1000}") + ", {name: q, size: 1}", "[5].size: the Team's pools pass the limit of 5000"},
		{repeated(101, "{name: p#, size: 1}"), ": there are 101 pools"},
	} {
		if _, err := load(withPools(c[0])); !strings.Contains(fmt.Sprint(err), "line 4: spec.locks.pools"+c[1]) {
			t.Errorf("%.200s\n got %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestPoliciesAreRefused(t *testing.T) {
	const unit = "[0].maxHold: expected a duration with a unit"
	tangle := func(letter string) string { return "'" + strings.Repeat("*"+letter, 250) + "*'" }
	for _, c := range [][2]string{
		{"{maxHold: 1h}", "[0].locks: name at least one lock"},
		{"{locks: [a/b]}", `[0].locks[0]: the glob "a/b" has a slash`},
		{"{locks: ['a, b']}", `[0].locks[0]: the glob "a, b" has a comma`},
		{"{locks: [a], modes: [Shared]}", `[0].modes[0]: unknown value "Shared" (did you mean "shared"?)`},
		{"{locks: [a], modes: ['']}", "[0].modes[0]: it is missing or unknown"},
		{"{locks: [a], modes: []}", "[0].modes: it is empty, which would set no limit"},
		{"{locks: [a], freeOnExpiry: }", "[0].freeOnExpiry: it is empty, which would set no limit"},
		{"{locks: [a], maxHold: }", "[0].maxHold: it is empty, which would set no limit"},
		{"{locks: [a], maxPriority: 2147483648}", "[0].maxPriority: expected a whole number from -2147483648 to 2147483647"},
		{"{locks: [a], maxHold: 30}", unit},
		{"{locks: [a], maxHold: '30'}", unit},
		{"{locks: [a], maxHold: 4 hours}", unit},
		{"{locks: [a], maxHold: 1d12}", unit},
		{"{locks: [a], maxHold: 1d0}", unit},
		{"{locks: [a], maxHold: 1d-1h}", unit},
		{"{locks: [a], maxHold: 213504d}", unit},
		{"{locks: [a], maxHold: 0s}", "[0].maxHold: 0s is not a whole number of milliseconds above 0"},
		{"{locks: [a], maxHold: 999ms}", "[0].maxHold: it must be from 1s to 365d"},
		{"{locks: [a], warnAfter: 366d}", "[0].warnAfter: it must be from 1s to 365d"},
		{"{locks: [a], warnAfter: 60m, maxHold: 1h}", "[0].warnAfter: it must be below maxHold"},
		{"{locks: ['a*'], maxHold: 1h}, {locks: [b, 'a*'], maxHold: 2h}", `[1].maxHold: it contradicts policies[0], which gives "a*"`},
		{"{locks: [a], warnAfter: 1h}, {locks: [a], warnAfter: 2h}", "[1].warnAfter: it contradicts policies[0]"},
		{"{locks: [a], maxPriority: 0}, {locks: [a], maxPriority: 1}", "[1].maxPriority: it contradicts policies[0]"},
		{"{locks: [a], modes: [shared]}, {locks: [a], modes: [shared, counted]}", "[1].modes: it contradicts policies[0]"},
		{"{locks: ['db-*'], modes: [shared]}, {locks: [z, '*-eu'], modes: [exclusive]}",
			`[1].modes: it contradicts policies[0]: for a lock such as "db-eu" they have no mode in common`},
		{"{locks: ['*'], freeOnExpiry: false}, {locks: [a], freeOnExpiry: true}", "[1].freeOnExpiry: it contradicts policies[0]"},
		{"{locks: ['*'], freeOnExpiry: true}, {locks: [a], freeOnExpiry: false}", "[1].freeOnExpiry: it contradicts policies[0]"},
		{"{locks: ['a*'], modes: [shared, counted]}, {locks: ['*b*'], modes: [exclusive, counted]}, " +
			"{locks: ['*c'], modes: [exclusive, shared]}", `[2].modes: it contradicts policies[0] and policies[1]: for a lock such as "abc"`},
		{"{locks: [" + tangle("a") + "], modes: [shared]}, {locks: [" + tangle("b") + "], modes: [counted]}",
			"[1].locks: the policies that differ in modes have too many globs"},
		{repeated(101, "{locks: [a]}"), ": there are 101 policies"},
	} {
		if _, err := load(withPolicies(c[0])); !strings.Contains(fmt.Sprint(err), "line 4: spec.locks.policies"+c[1]) {
			t.Errorf("%.200s\n got %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestPoliciesThatAgree(t *testing.T) {
	for _, policies := range []string{
		"{locks: ['*'], maxHold: 1h, maxPriority: 1}, {locks: ['a*'], warnAfter: 2h, maxHold: 3h, maxPriority: 2}",
		"{locks: [a], maxHold: 1h, modes: [shared, counted]}, {locks: [a], maxHold: 60m, modes: [counted, shared]}",
		"{locks: [a], maxHold: 1h}, {locks: [a], maxPriority: 0, freeOnExpiry: true}",
		"{locks: ['a*'], modes: [shared], freeOnExpiry: true}, {locks: ['b*', '?'], modes: [shared], maxHold: 1s}",
		"{locks: ['a?*'], modes: [shared], freeOnExpiry: true}, {locks: ['b*', '?'], modes: [counted], freeOnExpiry: false}",
		// Any two of them share a lock, but not all three.
		"{locks: ['a*', 'b*'], modes: [shared, counted]}, {locks: [b, c], modes: [exclusive, counted]}, " +
			"{locks: [a, 'c*'], modes: [exclusive, shared]}",
		repeated(50, "{locks: ['app#-*', 'app#'], modes: [shared]}, {locks: ['deploy#-*'], modes: [exclusive]}"),
	} {
		if _, err := load(withPolicies(policies)); err != nil {
			t.Errorf("%.200s: %v", policies, err)
		}
	}
}

func TestPoolsAgainstGlobs(t *testing.T) {
	text := func(exported, policy string) string {
		return team + "spec:\n  pipelines: {exports: [{callers: [b], locks: [" + exported + "]}]}\n" +
			"  locks: {pools: [" + repeated(4, "{name: p#, size: 1000}") + "], policies: [{locks: [z]}, " + policy + "]}"
	}
	// 4,000 members leave room for 1,048 bytes.
	half := "'" + strings.Repeat("g", 523) + "*'"
	for _, c := range [][3]string{
		{half + ", literal", "{locks: [" + half + "]}", "<nil>"},
		{half + ", '*'", "{locks: [" + half + "]}", "spec.locks.pools: the pools have 4000 members, and the lock globs"},
		{"a", "{locks: ['p?-1001'], modes: [shared]}", "<nil>"},
		{"a", "{locks: ['p3-1?00'], modes: [shared, counted]}", `policies[1].modes: "p3-1?00" matches the member "p3-1000"`},
	} {
		if _, err := load(text(c[0], c[1])); !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("got %v, want %s", err, c[2])
		}
	}
}

func TestTheWorkOfOneApplyIsBounded(t *testing.T) {
	var text string
	for i := range 8 {
		text += "---\n" + named(fmt.Sprint("t", i)) + "spec: {locks: {pools: [" + repeated(4, "{name: p#, size: 1000}") +
			"], policies: [{locks: ['" + strings.Repeat("g", 1000) + "*']}]}}\n"
	}
	if _, err := load(text); !strings.Contains(fmt.Sprint(err), "than one apply can check") {
		t.Errorf("got %v", err)
	}
}
