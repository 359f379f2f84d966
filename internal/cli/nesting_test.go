package cli

import (
	"encoding/json"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

func testOppositeNestingIsADeadlock(u *user) {
	const script = `until [ -e go ]; do sleep 0.02; done; exec varroactl locks run db -- true`
	second := u.start("locks run cache --run b -- sh -c", script)
	u.awaitClaims("b held")
	first := u.start("locks run db --run a -- varroactl locks run cache -- echo both")
	u.await(first.stderr, "position 1")
	u.create("go")
	second.wantExit(125, "DEADLOCK", "run b wants deadlock/db, held by run a, which waits for deadlock/cache, held by run b")
	first.wantExit(0)
	u.await(first.stdout, "both")
	u.wantClaims("")
}

func testWatchPrintsEachChangeAtOnce(u *user) {
	lock, err := u.client.Acquire(u.Context(), "db", client.Run("a"), client.Note("first"))
	u.check(err)
	const watch = "locks list --watch --owner watch"
	lines, people, documents := u.start(watch+" -o json"), u.start(watch), u.start(watch+" -o yaml")
	blocked := u.prepare(watch)
	blocked.Stdout = u.fullPipe()
	blocked.start()
	for _, p := range []*process{lines, people, documents} {
		u.await(p.stdout, "listed")
	}
	next := u.start("locks run db --run b -- true")
	u.await(lines.stdout, "queued")
	u.check(lock.Release(u.Context()))
	next.wantExit(0)
	u.start("locks freeze watch/db --reason why").wantExit(0)
	u.start("locks thaw watch/db").wantExit(0)
	for _, p := range []*process{lines, people, documents} {
		u.await(p.stdout, "thawed")
		p.signal(syscall.SIGINT)
		if said := u.read(p.wantExit(0).stderr); said != "" {
			u.Errorf("Ctrl-C gave %q", said)
		}
	}
	blocked.signal(syscall.SIGINT)
	<-blocked.exited

	var got []string
	for line := range strings.Lines(u.read(lines.stdout)) {
		var v view.LockEvent
		u.check(json.Unmarshal([]byte(line), &v))
		got = append(got, strings.Join(strings.Fields(v.Event+" "+v.Run+" "+v.State+" "+v.Ending+" "+v.Note), " "))
	}
	want := []string{"listed a held first", "queued b waiting", "ended a released first", "granted b held", "ended b released", "frozen frozen why", "thawed"}
	if !reflect.DeepEqual(got, want) {
		u.Errorf("got %q, want %q", got, want)
	}
	if rows, marks := strings.Count(u.read(people.stdout), "\n"), strings.Count(u.read(documents.stdout), "---\n"); rows != len(want)+1 || marks != len(want) {
		u.Errorf("got %d lines of a table, and %d documents", rows, marks)
	}
}

func TestInnerCommandInheritsOnlyWhatFits(t *testing.T) {
	outer := map[string]string{outerEndpoints: "far:1", outerInsecure: "true", outerTenant: "t", outerCell: "c", outerInstance: "i"}
	type caller struct {
		endpoints, tenant, cell, instance string
		insecure                          bool
	}
	for line, want := range map[string]caller{
		"locks run":                     {"far:1", "t", "c", "i", true},
		"locks run --tenant t":          {"far:1", "t", "c", "i", true},
		"locks run --tenant u":          {"far:1", "u", "", "", true},
		"locks run --cell d":            {"far:1", "t", "d", "", true},
		"locks run --endpoints other:1": {"other:1", "t", "c", "i", false},
		"locks list":                    {"far:1", "", "", "", true},
	} {
		a := &app{getenv: func(name string) string { return outer[name] }}
		cmd, flags, err := a.root().Find(strings.Fields(line))
		if err != nil || cmd.ParseFlags(flags) != nil || a.applyEnv(cmd) != nil {
			t.Fatalf("%s was refused", line)
		}
		if got := (caller{a.endpoints, a.tenant, a.cell, a.instance, a.insecure}); got != want {
			t.Errorf("%s: got %+v, want %+v", line, got, want)
		}
	}
}

func FuzzHolds(f *testing.F) {
	for _, seed := range []string{"", "null", "[]", "[null]", `[{"tenant":"t","owner":"o","name":"a,\"b","run":"r","token":9007199254740991}]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, modes, err := parseHolds(text)
		if err != nil {
			return
		}
		second, again, err := parseHolds(formatHolds(first, modes))
		if err != nil || !reflect.DeepEqual(first, second) || !reflect.DeepEqual(modes, again) {
			t.Errorf("%q gave %v, and that gave %v, %v", text, first, second, err)
		}
	})
}
