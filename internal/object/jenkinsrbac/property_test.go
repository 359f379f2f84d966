package jenkinsrbac_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// The words are few, so that they meet, and awkward to YAML, JCasC or a regular expression.
var (
	objectNames = []string{"a", "b", "a:b", "b:path", "@Folder", "${X}", "secret", "varroa", "overall-read", "varroarole:a", "varroa-mite"}
	people      = []string{"dev", "Dev", "ops", "${X}", "^${X}", "secret", `"a": #b\`, "007", "anonymous", "authenticated", "role_everyone"}
	segments    = []string{"a", "a.b", "axb", "ab", "c++ (é)", "a|b"}
	patterns    = []string{".*", "a", "a/.*", "a.b(/.*)?", "a|ab", "(?i)A[^/]*", `.*\.b`, `[a${X}]`}
	ids         = []string{
		"Hudson.Administer", "Hudson.Read", "Hudson.Read", "Hudson.RunScripts", "Item.Read", "Item.Read", "Item.Read", "Item.Discover", "Item.Build",
		"Item.Configure", "Item.WipeOut", "Run.Update", "View.Read", "Computer.Disconnect", "Computer.Configure", "Computer.Create", "Item.Unheard",
	}
	askable = slices.DeleteFunc(slices.Sorted(maps.Keys(impliedBy)), func(name string) bool { return !strings.Contains(name, "/") })
)

type dice struct{ *rand.Rand }

func roll(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 7))} }

func (d dice) one(words []string) string { return words[d.IntN(len(words))] }

func (d dice) some(words []string, most int, prefix string) (picked []string) {
	for range d.IntN(most + 1) {
		picked = append(picked, prefix+d.one(words))
	}
	return picked
}

func (d dice) path() string {
	return strings.Join(append(d.some(segments, 2, ""), d.one(segments)), "/")
}

func (d dice) subjects() (subjects []*pb.Subject) {
	for _, name := range d.some(people, 3, "") {
		subjects = append(subjects, &pb.Subject{Kind: pb.SubjectKind(1 + d.Int32N(2)), Name: name})
	}
	return subjects
}

func (d dice) controllers() *pb.ControllerScope {
	return []*pb.ControllerScope{nil, nil, {Namespaces: []string{"here"}}, {Namespaces: []string{"there"}}}[d.IntN(4)]
}

func (d dice) objects() (objects []*pb.Object) {
	jenkinsRoles := append([]string{"varroa-viewer", "varroa-developer", "varroa-admin"}, objectNames...)
	for _, name := range objectNames {
		scope := []*pb.JenkinsScope{
			nil,
			{Type: pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_FOLDER, Folder: d.path(), Propagate: pb.Propagation(d.Int32N(4))},
			{Type: pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_PATTERN, Pattern: d.one(patterns)},
		}[d.IntN(3)]
		varroaRole := []*pb.VarroaRoleSpec{{JenkinsRoleRef: d.one(jenkinsRoles)}, {JenkinsPermissions: d.some(ids, 3, "hudson.model.")}}[d.IntN(2)]
		for _, o := range []*pb.Object{
			{Spec: &pb.Object_JenkinsRole{JenkinsRole: &pb.JenkinsRoleSpec{RoleType: pb.JenkinsRoleType(d.Int32N(4)), Permissions: d.some(ids, 5, "hudson.model.")}}},
			{Spec: &pb.Object_JenkinsRoleBinding{JenkinsRoleBinding: &pb.JenkinsRoleBindingSpec{
				RoleRef: d.one(jenkinsRoles), Subjects: d.subjects(), Controllers: d.controllers(), JenkinsScope: scope,
			}}},
			{Spec: &pb.Object_VarroaRole{VarroaRole: varroaRole}},
			{Spec: &pb.Object_VarroaRoleBinding{VarroaRoleBinding: &pb.VarroaRoleBindingSpec{
				RoleRef: d.one(append([]string{"viewer"}, objectNames...)), Subjects: d.subjects(), Controllers: d.controllers(),
			}}},
		} {
			if o.Name = name; d.IntN(4) > 0 {
				objects = append(objects, o)
			}
		}
	}
	return objects
}

func (d dice) question() jenkinsrbac.Question {
	q := jenkinsrbac.Question{Permission: d.one(askable), User: d.one(people), Groups: d.some(people, 3, "")}
	if d.IntN(2) == 0 {
		q.Permission = d.one([]string{"Job/Read", "Job/Build", "Job/Discover"})
	}
	switch d.IntN(5) {
	case 0:
	case 1:
		q.Agent = d.one(segments)
	default:
		q.Item = d.path()
	}
	return q
}

func (j jenkins) answers(q jenkinsrbac.Question) bool {
	return j.allows(q.User, q.Groups, q.Permission, q.Item, q.Agent)
}

func loaded(t *testing.T, text []byte) jenkins {
	t.Helper()
	j, err := loadJenkins(text)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return j
}

func TestCanAgreesWithAReadingOfTheRenderedFile(t *testing.T) {
	outcomes := make(map[jenkinsrbac.Check]int)
	for seed := range uint64(200) {
		d := roll(seed)
		objects := d.objects()
		must(t, object.ValidateAll(objects))
		policy := policyOf(objects)
		text := policy.Config().YAML()
		j := loaded(t, text)
		for range 60 {
			q := d.question()
			answer, err := policy.Can(q)
			if err != nil || answer.Allowed != j.answers(q) || answer.Allowed != (answer.Failed == "") || answer.Reason == "" {
				t.Fatalf("seed %d: %+v\ngot %+v, %v under:\n%s", seed, q, answer, err, text)
			}
			outcomes[answer.Failed]++
		}

		for _, needed := range []string{"Overall/Manage", "Job/Read", "Job/Build", "Job/Cancel", "Run/Artifacts"} {
			if !j.allows(jenkinsrbac.DefaultMiteUser, nil, needed, d.path(), "") {
				t.Fatalf("seed %d: the mite lacks %s under:\n%s", seed, needed, text)
			}
		}
		d.Shuffle(len(objects), func(a, b int) { objects[a], objects[b] = objects[b], objects[a] })
		if !bytes.Equal(policyOf(objects).Config().YAML(), text) {
			t.Fatalf("seed %d: the order of the objects matters", seed)
		}
	}
	for _, outcome := range []jenkinsrbac.Check{"", "subject", "scope", "role", "permission"} {
		if outcomes[outcome] < 100 {
			t.Errorf("too few questions end in %q: %v", outcome, outcomes)
		}
	}
}

func TestAFolderBindingWorksAloneAndGivesNothingBeside(t *testing.T) {
	for seed := range uint64(200) {
		d := roll(seed)
		folder, propagate := d.path(), pb.Propagation(d.Int32N(4))
		j := loaded(t, policyOf([]*pb.Object{{Name: "b", Spec: &pb.Object_JenkinsRoleBinding{JenkinsRoleBinding: &pb.JenkinsRoleBindingSpec{
			RoleRef: d.one([]string{"varroa-developer", "varroa-admin"}), Subjects: []*pb.Subject{{Kind: pb.SubjectKind_SUBJECT_KIND_USER, Name: "dev"}},
			JenkinsScope: &pb.JenkinsScope{Type: pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_FOLDER, Folder: folder, Propagate: propagate},
		}}}}).Config().YAML())
		for range 40 {
			item := d.one([]string{d.path(), folder, folder + "/" + d.path(), folder + d.path(), d.path() + "/" + folder})
			rest, below := strings.CutPrefix(item, folder+"/")
			within := item == folder || below && propagate == pb.Propagation_PROPAGATION_SUBTREE ||
				below && propagate == pb.Propagation_PROPAGATION_CHILDREN && !strings.Contains(rest, "/")
			above := strings.HasPrefix(folder, item+"/")
			if j.allows("dev", nil, "Job/Build", item, "") != within || j.allows("dev", nil, "Job/Read", item, "") != (within || above) ||
				j.allows("dev", nil, "Overall/Administer", item, "") || j.allows("ops", nil, "Overall/Read", "", "") {
				t.Fatalf("seed %d: wrong on %q, given %q with %v", seed, item, folder, propagate)
			}
		}
	}
}

// strategy returns JCasC, as JSON, in which each role has only what its section offers.
func (d dice) strategy(t *testing.T) []byte {
	t.Helper()
	type role struct {
		Name        string              `json:"name"`
		Pattern     string              `json:"pattern,omitempty"`
		Permissions []string            `json:"permissions"`
		Entries     []map[string]string `json:"entries"`
	}
	escape := strings.NewReplacer("${", "^${").Replace
	roles := make(map[string][]role)
	for _, section := range []string{"global", "items", "agents"} {
		offered := map[string][]string{
			"global": {"Overall/Read", "Overall/Read", "Overall/Administer", "Job/Read", "Agent/Create", "hudson.model.Item.Build"},
			"items":  {"Job/Read", "Job/Read", "Job/Build", "Job/Configure", "Job/Discover", "Run/Update"},
			"agents": {"Agent/Disconnect", "Agent/Configure", "Agent/Build"},
		}[section]
		for _, name := range []string{"admin", "Admin", "a b", "a-b", "é"} {
			r := role{Name: name, Pattern: escape(d.one(append([]string{""}, patterns...))), Permissions: d.some(offered, 3, "")}
			for _, who := range d.some(people, 2, "") {
				r.Entries = append(r.Entries, map[string]string{d.one([]string{"user", "group", "either"}): escape(who)})
			}
			roles[section] = append(roles[section], r)
		}
	}
	text, err := json.Marshal(roles)
	must(t, err)
	return []byte(`{"jenkins": {"authorizationStrategy": {"roleBased": {"roles": ` + string(text) + `}}}}`)
}

func TestImportKeepsTheAccess(t *testing.T) {
	allowed := 0
	for seed := range uint64(100) {
		d := roll(seed)
		original := d.strategy(t)
		objects, _, err := importText(string(original), "here")
		must(t, err)
		must(t, object.ValidateAll(objects))
		before, after := loaded(t, original), loaded(t, policyOf(objects).Config().YAML())
		for range 100 {
			q := d.question()
			if before.answers(q) != after.answers(q) {
				t.Fatalf("seed %d: %+v was %t under %s", seed, q, before.answers(q), original)
			}
			if after.answers(q) {
				allowed++
			}
		}
	}
	if allowed < 1000 || allowed > 9000 {
		t.Errorf("%d of 10000 questions were allowed, which shows little", allowed)
	}
}
