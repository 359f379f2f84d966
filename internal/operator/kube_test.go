//go:build kube

package operator

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// The stories share one rig, since API servers are slow to start. Each leaves it in working order.
func TestOperator(t *testing.T) {
	r := newRig(t)
	for _, story := range []struct {
		name string
		tell func(*testing.T, rig)
	}{
		{"built-in roles", builtInRoles}, {"examples", examples}, {"lock rules", lockRules},
		{"refusals", refusals}, {"ownership", ownership},
		{"copies", copies}, {"skips", skips}, {"collisions", collisions}, {"refused writes", refusedWrites},
		{"stale bindings", staleBindings}, {"stale roles", staleRoles}, {"invalid edits", invalidEdits},
		{"joining and leaving", joiningAndLeaving}, {"pods", pods}, {"a stopped hive", stoppedHive},
		{"slipped limits", slippedLimits}, {"fencing", fencing}, {"objects in use", objectsInUse}, {"another core", anotherCore},
		{"a stopped recorder", stoppedRecorder}, {"a stopped operator", stoppedOperator}, {"rest", atRest}, {"election", election},
		{"no polling", noPolling},
	} {
		t.Run(story.name, func(t *testing.T) { story.tell(t, r.within(t)) })
	}
}

func builtInRoles(t *testing.T, r rig) {
	restored := func() {
		for _, role := range object.BuiltIns() {
			r.eventually(func() error {
				u, err := r.core.get(object.KindOf(role), role.Name)
				got, flaw := decode(u)
				return errors.Join(err, flaw, expect(sameSpec(got, role), true))
			})
			r.awaitReady(object.KindOf(role), role.Name, "True Applied", "")
		}
	}
	restored()
	// The servers may not have known of the operator's rights when it began.
	before := len(r.operator.Log())
	r.core.patch(roles, "viewer", `{"spec": {"jenkinsRoleRef": "varroa-admin"}}`)
	r.core.patch(roles, "admin", `{"spec": {"jenkinsPermissions": ["not valid beside a ref"]}}`)
	r.core.patch(jenkinsRoles, "varroa-system-mite", `{"spec": null}`)
	r.core.remove(jenkinsRoles, "varroa-developer")
	restored()
	if log := r.operator.Log()[before:]; strings.Contains(log, "forbidden") {
		t.Errorf("the operator lacks a right:\n%s", log)
	}
	r.must(contains(r.core.MustKubectl("", "get", "events", "-n", namespace), "became leader"))
}

func examples(t *testing.T, r rig) {
	files := []string{"testdata/examples.yaml", "../../examples/fleet.yaml", "../../examples/rbac.yaml", "../../examples/pools.yaml"}
	r.core.MustKubectl("", "apply", "-f", strings.Join(files, ","))
	applied := time.Now()
	want, err := manifest.Load(files, nil)
	r.must(err)
	for _, o := range want {
		r.eventually(func() error {
			held, err := r.admin.Object(t.Context(), object.KindOf(o), o.Name)
			return errors.Join(err, expect(held.GetManager(), "kubernetes"))
		})
	}
	t.Logf("%d objects were in the recorder %s after kubectl returned", len(want), time.Since(applied))
	for _, o := range want {
		r.awaitReady(object.KindOf(o), o.Name, "True Applied", "")
	}
	// Applied by hand, the same files change nothing.
	changes, err := r.admin.Apply(t.Context(), want...)
	if err != nil || slices.ContainsFunc(changes, func(c pb.Change) bool { return c != pb.Change_CHANGE_UNCHANGED }) {
		t.Errorf("got %v, %v", changes, err)
	}
	misspelt := "{apiVersion: varroa.dev/v1alpha1, kind: VarroaRoleBinding, metadata: {name: x}, spec: {roleRef: admin, scop: {}}}"
	if _, err := r.core.Kubectl("---\n"+misspelt, "apply", "-f", "-"); err == nil || !strings.Contains(err.Error(), "spec.scop") {
		t.Errorf("a misspelt field: %v", err)
	}
}

func refusals(t *testing.T, r rig) {
	r.core.put(teams, "flawed", "{pipelines: {exports: [{job: a, callers: []}]}}")
	r.awaitReady(teams, "flawed", "False InvalidArgument", "spec.pipelines.exports[0].callers")
	r.core.put(teams, "flawed", "{pipelines: {exports: [{job: a, callers: [b]}]}}")
	r.awaitReady(teams, "flawed", "True Applied", "")

	// Only the recorder can refuse these, and they reach it in one batch with the good ones.
	r.core.put(placements, "rewound", "{generation: 5}")
	r.awaitReady(placements, "rewound", "True Applied", "")
	r.must(expect(r.operator.Stop(), 0))
	r.core.put(placements, "rewound", "{generation: 4}")
	for i := range 9 {
		r.core.put(placements, "standby-"+strconv.Itoa(i), "{tenants: [{name: crowded, standby: true}]}")
	}
	r.core.put(teams, "bystander", "{}")
	r.operator.Start()
	r.awaitReady(placements, "rewound", "False InvalidArgument", "lower than the stored generation 5")
	r.awaitReady(placements, "standby-8", "False InvalidArgument", "8 standbys")
	r.awaitReady(placements, "standby-7", "True Applied", "")
	r.awaitReady(teams, "bystander", "True Applied", "")

	r.core.remove(placements, "standby-0")
	r.core.put(placements, "rewound", "{generation: 6}")
	r.awaitReady(placements, "standby-8", "True Applied", "")
	r.awaitReady(placements, "rewound", "True Applied", "")
	held, err := r.admin.Object(t.Context(), placements, "rewound")
	r.must(errors.Join(err, expect(held.GetPlacement().GetGeneration(), 6)))
}

func lockRules(t *testing.T, r rig) {
	expectPolicy := func(want *pb.LockPolicy) {
		t.Helper()
		r.awaitReady(teams, "ruled", "True Applied", "")
		held, err := r.admin.Object(t.Context(), teams, "ruled")
		r.must(err)
		if got := held.GetTeam().GetLocks(); !proto.Equal(got, &pb.LockRules{Policies: []*pb.LockPolicy{want}}) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	// Each edit differs from the last only in whether a zero is there.
	for _, c := range []struct {
		fields string
		want   *pb.LockPolicy
	}{
		{"", &pb.LockPolicy{}},
		{"maxPriority: 0", &pb.LockPolicy{MaxPriority: new(int32)}},
		{"maxPriority: 0, freeOnExpiry: false", &pb.LockPolicy{MaxPriority: new(int32), FreeOnExpiry: new(bool)}},
		{"freeOnExpiry: false", &pb.LockPolicy{FreeOnExpiry: new(bool)}},
	} {
		r.core.MustKubectl(manifestOf(teams, "ruled", "{locks: {policies: [{locks: [a], "+c.fields+"}]}}"), "apply", "-f", "-")
		c.want.Locks = []string{"a"}
		expectPolicy(c.want)
	}
	r.core.put(teams, "ruled", "{locks: {pools: [{name: p, members: [{name: a}, {name: a}]}]}}")
	r.awaitReady(teams, "ruled", "False InvalidArgument", "spec.locks.pools[0].members[1].name")
	r.core.remove(teams, "ruled")
}

func emptyTeam(name string) *pb.Object {
	return &pb.Object{Name: name, Spec: &pb.Object_Team{Team: &pb.TeamSpec{}}}
}

func ownership(t *testing.T, r rig) {
	managed := func(name, manager string) error {
		held, err := r.admin.Object(t.Context(), teams, name)
		return errors.Join(err, expect(held.GetManager(), manager))
	}
	_, err := r.admin.Apply(t.Context(), emptyTeam("by-hand"), emptyTeam("adopted"))
	r.must(err)
	_, err = pb.NewRecorderServiceClient(r.admin.Conn()).Apply(t.Context(), &pb.ApplyRequest{
		Caller: &pb.Caller{}, Key: r.admin.NewKey(), Manager: "terraform", Objects: []*pb.Object{emptyTeam("theirs")},
	})
	r.must(err)
	r.core.put(teams, "adopted", "{}")
	r.core.put(teams, "theirs", "{}")
	r.awaitReady(teams, "theirs", "False Conflict", "kept by terraform")
	r.eventually(func() error { return managed("adopted", "kubernetes") })

	r.must(r.admin.Delete(t.Context(), teams, "adopted"))
	r.eventually(func() error { return managed("adopted", "kubernetes") })

	// The watch goes on, and tells of the deletion.
	restore := r.core.deny("list", resourceOf(teams))
	r.core.remove(teams, "theirs")
	r.core.remove(teams, "adopted")
	r.awaitLog("list teams: teams.varroa.dev is forbidden")
	r.must(managed("adopted", "kubernetes"))
	restore()
	r.awaitDeleted(teams, "adopted")
	r.must(errors.Join(managed("by-hand", ""), managed("theirs", "terraform")))
}

func stoppedRecorder(_ *testing.T, r rig) {
	r.core.put(teams, "early", "{}")
	r.awaitReady(teams, "early", "True Applied", "")
	r.recorder.Nodes[0].Stop()
	r.core.put(teams, "late", "{}")
	r.core.put(roles, "meanwhile", inline)
	r.core.put(bindings, "meanwhile", grant("meanwhile", "ann"))
	r.awaitCopies(r.eu, "meanwhile", "ann")
	r.awaitReady(teams, "late", "Unknown Unavailable", "UNAVAILABLE")
	r.awaitReady(teams, "early", "True Applied", "")
	r.recorder.Nodes[0].Start()
	r.awaitReady(teams, "late", "True Applied", "")
	r.awaitHives(bindings, "meanwhile", euFederated, usFederated)
}

func stoppedOperator(t *testing.T, r rig) {
	r.core.put(teams, "kept", "{}")
	r.core.put(teams, "dropped", "{}")
	r.federated("dropped")
	r.awaitReady(teams, "dropped", "True Applied", "")
	pod := r.holdingPod(r.eu, "unwatched")
	r.must(expect(r.operator.Stop(), 0))
	r.core.remove(teams, "dropped")
	r.core.remove(bindings, "dropped")
	r.must(r.eu.api.Delete(t.Context(), pod))

	// To an operator that cannot list the Teams, they might all seem to be gone.
	restore := r.core.deny("list", resourceOf(teams))
	before := len(r.operator.Log())
	r.operator.Start()
	r.eventually(func() error { return contains(r.operator.Log()[before:], "teams.varroa.dev is forbidden") })
	_, unready := fetch(http.DefaultClient, "http://"+r.operator.health+"/readyz")
	_, dead := fetch(http.DefaultClient, "http://"+r.operator.health+"/healthz")
	_, err := r.admin.Object(t.Context(), teams, "dropped")
	r.must(errors.Join(expect(unready != nil, true), dead, err))
	r.must(expect(r.operator.Stop(), 0))
	restore()
	r.operator.Start()

	r.awaitDeleted(teams, "dropped")
	r.awaitDeleted(bindings, "dropped")
	r.awaitCopies(r.us, "dropped")
	r.recorder.AwaitLock("unwatched", "deploy")
	_, err = r.admin.Object(t.Context(), teams, "kept")
	r.must(err)
}

// atRest covers a restart too, with all that the other stories have left behind.
func atRest(t *testing.T, r rig) {
	writes := func() [4]float64 {
		status, err := r.admin.Cluster().Status(t.Context())
		r.must(err)
		return [4]float64{r.core.writes(), r.eu.writes(), r.us.writes(), float64(status.Nodes[0].AppliedIndex)}
	}
	r.federated("resting")
	var before [4]float64
	r.eventually(func() error {
		before = writes()
		r.awaitPasses()
		return expect(writes(), before)
	})
	r.must(expect(r.operator.Stop(), 0))
	r.operator.Start()
	r.awaitPasses()
	after := writes()
	// The recorder has timers of its own, so only the wait above can hold it to its index.
	r.must(errors.Join(expect([3]float64(after[:3]), [3]float64(before[:3])), expect(slices.Min(before[:]) > 0, true)))
}

func election(t *testing.T, r rig) {
	standby := r.newOperator()
	standby.Start()
	r.eventually(func() error {
		_, err := fetch(http.DefaultClient, "http://"+standby.health+"/readyz")
		return errors.Join(err, contains(standby.Log(), "acquire leader lease"))
	})
	r.federated("first")
	if log := standby.Log(); strings.Contains(log, "Starting workers") {
		t.Fatalf("both operators work:\n%s", log)
	}
	r.must(expect(r.operator.Stop(), 0))
	r.federated("second")
	r.must(contains(standby.Log(), "Starting workers"))
	standby.Stop()
	r.operator.Start()
}

// noPolling shows that an edit waits for no timer, which the other stories' short --resync would hide.
func noPolling(_ *testing.T, r rig) {
	// Its status says nothing: the story before has only just started it, perhaps not as far as its signal handler.
	r.operator.Stop()
	usual := r.operator
	r.operator = r.newOperator("--resync", "24h")
	r.operator.Start()
	// The passes at the start may cover the first of these, and cannot cover the others.
	for _, name := range []string{"prompt-1", "prompt-2", "prompt-3"} {
		r.core.put(teams, name, "{}")
		r.awaitReady(teams, name, "True Applied", "")
		r.federated(name)
		r.core.remove(teams, name)
		r.awaitDeleted(teams, name)
		r.core.remove(bindings, name)
		r.awaitCopies(r.us, name)
	}
	r.must(expect(r.operator.Stop(), 0))
	usual.Start()
}

func (r rig) writeFile(text string) string {
	path := filepath.Join(r.t.TempDir(), "file")
	r.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}
