package federation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func pick(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }

// edit changes or deletes one object. The kinds share names, so that a confusion would show.
func edit(r *rand.Rand, core map[string]*pb.Object) {
	name := pick(r, "a", "b", "c")
	users := []string{pick(r, "ann", "bob"), pick(r, "ann", "bob")}[:min(r.IntN(6), 2)]
	o := []*pb.Object{
		jenkinsRole(name, pb.JenkinsRoleType(r.IntN(3)), pick(r, "p", "q")),
		role(name, pick(r, "a", "b", "c")), role(name, "", pick(r, "x", "y")),
		binding(name, pick(r, "a", "b", "c"), users...), binding(name+"2", pick(r, "a", "b"), users...),
		scoped(binding(name, "a", users...), &pb.ControllerScope{Namespaces: []string{pick(r, "m", "n")}}),
		scoped(binding(name, "a", users...), nil, "search"),
	}[r.IntN(7)]
	if core[object.Describe(o)] = o; r.IntN(8) == 0 {
		delete(core, object.Describe(o))
	}
}

func grants(subjects []*pb.Subject, scope *pb.ControllerScope, permissions []string) (lines []string) {
	for _, subject := range subjects {
		for _, permission := range permissions {
			lines = append(lines, fmt.Sprint(subject.Name, " ", permission, scope.GetNamespaces()))
		}
	}
	return lines
}

// meant says what a core binding grants in Jenkins, with no help from the planner.
func meant(core map[string]*pb.Object, b *pb.VarroaRoleBindingSpec) []string {
	role := core[`VarroaRole "`+b.GetRoleRef()+`"`].GetVarroaRole()
	target := core[`JenkinsRole "`+role.GetJenkinsRoleRef()+`"`].GetJenkinsRole()
	if len(b.GetTenants()) > 0 || target.GetRoleType() == pb.JenkinsRoleType_JENKINS_ROLE_TYPE_ITEM {
		return nil
	}
	return grants(b.GetSubjects(), b.GetControllers(), slices.Concat(role.GetJenkinsPermissions(), target.GetPermissions()))
}

func (w *world) granted() (lines []string) {
	for _, c := range w.Bindings {
		b := c.Object.GetJenkinsRoleBinding()
		lines = append(lines, grants(b.GetSubjects(), b.GetControllers(), w.Roles[b.GetRoleRef()].Object.GetJenkinsRole().GetPermissions())...)
	}
	return set(lines)
}

// The world checks each write. This checks that a report never claims too much, and that one pass
// with no fault leaves exactly the grants that the core means, after which nothing is written.
func TestAnyHistoryConverges(t *testing.T) {
	reasons := map[Reason]bool{}
	for seed := range uint64(200) {
		r, w, core := rand.New(rand.NewPCG(seed, 0)), newWorld(t), map[string]*pb.Object{}
		// The order of the objects differs each time, and must not matter.
		objects := func() []*pb.Object { return slices.Collect(maps.Values(core)) }
		w.refuse = func(Step) bool { return r.IntN(4) == 0 }
		for range 40 {
			edit(r, core)
			if held := []map[string]Copy{w.Roles, w.Bindings}[r.IntN(2)]; len(held) > 0 && r.IntN(10) == 0 {
				name := pick(r, slices.Sorted(maps.Keys(held))...)
				held[name] = foreign(name)
			}
			report := w.pass(objects()...)
			for name, outcome := range report.Bindings {
				reasons[outcome.Reason] = true
				for _, grant := range meant(core, core[`VarroaRoleBinding "`+name+`"`].GetVarroaRoleBinding()) {
					if outcome.Reason.State() != pb.FederationState_FEDERATION_STATE_FAILED && !slices.Contains(w.granted(), grant) {
						t.Fatalf("seed %d: %s reports %v, but the hive lacks %s", seed, name, outcome, grant)
					}
				}
			}
		}
		w.refuse = nil
		for _, held := range []map[string]Copy{w.Roles, w.Bindings} {
			maps.DeleteFunc(held, func(_ string, c Copy) bool { return !c.Owned() })
		}
		var want []string
		for _, o := range core {
			want = append(want, meant(core, o.GetVarroaRoleBinding())...)
		}
		if report := w.pass(objects()...); len(report.Warnings) > 0 || !slices.Equal(w.granted(), set(want)) {
			t.Fatalf("seed %d: the hive grants %q, want %q; warnings: %q", seed, w.granted(), set(want), report.Warnings)
		}
		if w.pass(objects()...); w.writes > 0 {
			t.Fatalf("seed %d: a second pass wrote %d times", seed, w.writes)
		}
		if w.pass(); len(w.Roles)+len(w.Bindings) > 0 {
			t.Fatalf("seed %d: an empty core leaves %v", seed, w.Hive)
		}
	}
	for _, reason := range []Reason{Federated, JenkinsRoleCollision, JenkinsRoleWriteFailed, JenkinsRoleBindingCollision, JenkinsRoleBindingWriteFailed, StaleJenkinsRoleBindingDeleteFailed} {
		if !reasons[reason] {
			t.Errorf("no history led to %s", reason)
		}
	}
}

func BenchmarkPlan(b *testing.B) {
	for _, n := range []int{1000, 10000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			var core []*pb.Object
			for i := range n {
				core = append(core, binding(strconv.Itoa(i), strconv.Itoa(i%50), strconv.Itoa(i)))
			}
			for i := range 50 {
				core = append(core, role(strconv.Itoa(i), "", "p"))
			}
			w := newWorld(b)
			w.pass(core...)
			for b.Loop() {
				w.pass(core...)
			}
		})
	}
}
