package federation

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	roles    = pb.Kind_KIND_JENKINS_ROLE
	bindings = pb.Kind_KIND_JENKINS_ROLE_BINDING
)

func copyName(core ...*pb.Object) string {
	return slices.Collect(maps.Keys(Project(core).bindings))[0]
}

func TestSkips(t *testing.T) {
	core := []*pb.Object{
		jenkinsRole("global", 0, "p"), jenkinsRole("item", pb.JenkinsRoleType_JENKINS_ROLE_TYPE_ITEM, "p"),
		jenkinsRole("agent", pb.JenkinsRoleType_JENKINS_ROLE_TYPE_AGENT), jenkinsRole("varroa-system-mite", 0), jenkinsRole("system-x", 0),
		role("good", "global"), role("api", ""), role("dangling", "nothing"), role("item", "item"), role("agent", "agent"),
		role("mite", "varroa-system-mite"), role("x", "system-x"), role("system-inline", "", "p"), role("system-by-ref", "global"),
	}
	for _, c := range []struct {
		binding *pb.Object
		want    Reason
	}{
		{scoped(binding("b", "nothing"), nil, "search"), NoSubjects},
		{scoped(binding("b", "nothing", "ann"), nil, "search"), TenantScope},
		{binding("b", "nothing", "ann"), RoleNotFound},
		{binding("b", "api", "ann"), NoJenkinsProjection},
		{binding("b", "dangling", "ann"), JenkinsRoleNotFound},
		{binding("b", "item", "ann"), NonGlobalJenkinsRole},
		{binding("b", "agent", "ann"), NonGlobalJenkinsRole},
		{binding("b", "mite", "ann"), ReservedRole},
		{binding("b", "x", "ann"), ReservedRole},
		{binding("b", "system-inline", "ann"), ReservedRole},
		{binding("b", "system-by-ref", "ann"), Federated},
	} {
		w := newWorld(t)
		w.pass(append(core, binding("b", "good", "ann"))...)
		got := w.pass(append(core, c.binding)...).Bindings["b"]
		if copies := len(w.Roles) + len(w.Bindings); got.Reason != c.want || (copies == 0) == (c.want == Federated) {
			t.Errorf("%v: %v with %d copies, want %s", c.binding, got, copies, c.want)
		}
		down := Project(append(core, c.binding)).Unavailable(errors.New("down")).Bindings["b"]
		if c.want == Federated {
			got = Outcome{HiveUnavailable, "down"}
		}
		if down != got {
			t.Errorf("%v: %v on a hive that is down, want %v", c.binding, down, got)
		}
	}
}

func TestFaults(t *testing.T) {
	const roleCopy = "varroa-fed-varroarole-r"
	r, ann, bob := role("r", "", "p"), binding("b", "r", "ann"), binding("b", "r", "bob")
	annCopy := copyName(r, ann)
	refuse := func(kind pb.Kind, verbs ...Verb) func(*world) {
		return func(w *world) { w.refuse = refusing(kind, verbs...) }
	}
	unannotated := func(kind pb.Kind) func(*world) {
		return func(w *world) {
			w.Roles[roleCopy], w.Bindings[annCopy] = Copy{Object: w.Roles[roleCopy].Object}, Copy{Object: w.Bindings[annCopy].Object}
			w.refuse = refusing(kind, Delete)
		}
	}
	type core = []*pb.Object
	type reasons = map[string]Reason
	// Each case starts from a hive that holds the copies of r and ann.
	for name, c := range map[string]struct {
		fault           func(*world)
		core            core
		bindings, roles reasons
		warning         string
		grants          []string
	}{
		"a foreign role takes the copy's place": {
			func(w *world) { w.Roles[roleCopy] = foreign(roleCopy) }, core{r, ann},
			reasons{"b": JenkinsRoleCollision}, nil, "JenkinsRole " + roleCopy + " exists", nil},
		"a foreign binding": {
			func(w *world) { w.Bindings[annCopy] = foreign(annCopy) }, core{r, ann},
			reasons{"b": JenkinsRoleBindingCollision}, nil, "JenkinsRoleBinding " + annCopy + " exists", nil},
		"a role that cannot be updated gets no new binding": {
			refuse(roles, Update), core{role("r", "", "q"), ann, binding("c", "r", "bob")},
			reasons{"b": JenkinsRoleWriteFailed, "c": JenkinsRoleWriteFailed}, nil, "update JenkinsRole " + roleCopy + ": forbidden", []string{"ann"}},
		"the earlier copy goes although the new one is refused": {
			refuse(bindings, Create), core{r, bob},
			reasons{"b": JenkinsRoleBindingWriteFailed}, nil, "create JenkinsRoleBinding", nil},
		"a stale binding": {
			refuse(bindings, Delete), core{r, bob, binding("c", "r", "cy")},
			reasons{"b": StaleJenkinsRoleBindingDeleteFailed, "c": Federated}, nil, "delete stale JenkinsRoleBinding " + annCopy, []string{"ann", "bob", "cy"}},
		"a stale binding outranks a skip": {
			refuse(bindings, Delete), core{r, binding("b", "r")},
			reasons{"b": StaleJenkinsRoleBindingDeleteFailed}, nil, "delete stale", []string{"ann"}},
		"a stale binding outranks a failed write": {
			refuse(bindings, Create, Delete), core{r, bob},
			reasons{"b": StaleJenkinsRoleBindingDeleteFailed}, nil, "create JenkinsRoleBinding", []string{"ann"}},
		"a stale binding with no annotation": {
			unannotated(bindings), core{r, role("s", "", "p"), binding("c", "r", "bob"), binding("d", "r"), binding("e", "s", "cy")},
			reasons{"c": StaleJenkinsRoleBindingDeleteFailed, "d": NoSubjects, "e": Federated}, nil, "delete stale", []string{"ann", "bob", "cy"}},
		"an orphaned binding": {
			refuse(bindings, Delete), core{r, binding("c", "r", "bob")},
			reasons{"c": Federated}, nil, "delete orphaned JenkinsRoleBinding " + annCopy, []string{"ann", "bob"}},
		"a role that is stale for a new ref": {
			refuse(roles, Delete), core{jenkinsRole("j", 0), role("r", "j"), ann},
			reasons{"b": Federated}, reasons{"r": StaleJenkinsRoleDeleteFailed}, "delete stale JenkinsRole " + roleCopy + ": forbidden", []string{"ann"}},
		"a stale role with no annotation": {
			unannotated(roles), core{r, role("s", "", "p")}, nil, reasons{"r": StaleJenkinsRoleDeleteFailed}, "delete stale", nil},
		"an orphaned role": {
			refuse(roles, Delete), core{ann}, reasons{"b": RoleNotFound}, nil, "delete orphaned JenkinsRole " + roleCopy, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pass(r, ann)
			c.fault(w)
			report := w.pass(c.core...)
			same := func(o Outcome, r Reason) bool { return o.Reason == r }
			if !maps.EqualFunc(report.Bindings, c.bindings, same) || !maps.EqualFunc(report.Roles, c.roles, same) {
				t.Errorf("got %v and %v, want %v and %v", report.Bindings, report.Roles, c.bindings, c.roles)
			}
			if !strings.Contains(strings.Join(report.Warnings, "\n"), c.warning) {
				t.Errorf("the warnings %q lack %q", report.Warnings, c.warning)
			}
			var grants []string
			for _, b := range w.Bindings {
				for _, subject := range b.Object.GetJenkinsRoleBinding().GetSubjects() {
					grants = append(grants, subject.Name)
				}
			}
			if !slices.Equal(set(grants), c.grants) {
				t.Errorf("the hive grants %q, want %q", grants, c.grants)
			}
		})
	}
}

func TestSharedCopies(t *testing.T) {
	w := newWorld(t)
	core := []*pb.Object{jenkinsRole("j", 0, "p"), role("s", "j"), role("r", "j"), binding("b", "r", "ann", "bob"), binding("c", "s", "ann")}
	shared := copyName(core[:4]...)
	w.pass(append(core, binding("a", "r", "bob", "ann", "bob"))...)
	if got := w.Roles["varroa-fed-jenkinsrole-j"]; got.Owners != "r,s" || got.Object.Labels[FromLabel] != "r" || w.Bindings[shared].Owners != "a,b" {
		t.Fatalf("the hive has %v", w.Hive)
	}
	if w.pass(core...); w.writes != 1 || w.Bindings[shared].Owners != "b" {
		t.Fatalf("%d writes left %v", w.writes, w.Hive)
	}
}

func TestBindingNames(t *testing.T) {
	name := func(b *pb.Object) string { return copyName(role("r", "", "p"), role("s", "", "p"), b) }
	in := func(scope *pb.ControllerScope) *pb.Object { return scoped(binding("b", "r", "ann"), scope) }
	matching := func(operator pb.LabelOperator, values ...string) *pb.Object {
		return in(&pb.ControllerScope{Selector: &pb.LabelSelector{MatchExpressions: []*pb.LabelRequirement{{Key: "k", Operator: operator, Values: values}}}})
	}
	group := binding("b", "r", "ann")
	group.GetVarroaRoleBinding().Subjects[0].Kind = pb.SubjectKind_SUBJECT_KIND_GROUP
	seen := map[string]bool{}
	for _, alike := range [][]*pb.Object{
		{in(nil), binding("other", "r", "ann", "ann")},
		{binding("b", "s", "ann")}, {group},
		{binding("b", "r", "ann", "bob"), binding("b", "r", "bob", "ann")}, {binding("b", "r", "ann,bob")},
		{in(&pb.ControllerScope{}), in(&pb.ControllerScope{Selector: &pb.LabelSelector{}})},
		{in(&pb.ControllerScope{Namespaces: []string{"x", "y"}}), in(&pb.ControllerScope{Namespaces: []string{"y", "x"}, Selector: &pb.LabelSelector{}})},
		{in(&pb.ControllerScope{Selector: &pb.LabelSelector{MatchLabels: map[string]string{"x": "y"}}})},
		{matching(pb.LabelOperator_LABEL_OPERATOR_IN, "x", "y"), matching(pb.LabelOperator_LABEL_OPERATOR_IN, "y", "x")},
		{matching(pb.LabelOperator_LABEL_OPERATOR_NOT_IN, "x", "y")}, {matching(pb.LabelOperator_LABEL_OPERATOR_IN, "x y")},
	} {
		if first, last := name(alike[0]), name(alike[len(alike)-1]); first != last || seen[first] {
			t.Errorf("%v: %s and %s, seen before: %t", alike, first, last, seen[first])
		}
		seen[name(alike[0])] = true
	}
	// The hash is a stored format. This is the SHA-256 of its two lines.
	if got, want := name(in(nil)), "varroa-fed-b422902ca38a1c5ea282ffe22d48ff94"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRoleNames(t *testing.T) {
	valid := regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
	dots := strings.Repeat("a.", 125)
	names := []string{"a", "varroarole-a", "jenkinsrole-a", dots + "a", dots + "b", "a" + dots + "a", strings.Repeat("a", 230)}
	names = append(names, roleCopyName("jenkinsrole", dots+"a")[len("varroa-fed-jenkinsrole."):])
	seen := map[string]bool{}
	for _, name := range names {
		for _, got := range []string{roleCopyName("jenkinsrole", name), roleCopyName("varroarole", name)} {
			if seen[got] || len(got) > maxName || !valid.MatchString(got) {
				t.Errorf("%s gives %s, which is taken or not valid", name, got)
			}
			seen[got] = true
		}
		if label := fromLabel(name); len(label) > maxLabel || !valid.MatchString(label) {
			t.Errorf("%s gives the label %s", name, label)
		}
	}
}
