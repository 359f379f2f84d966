package jenkinsrbac_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// policyOf is for a cell in the namespace "here".
func policyOf(objects []*pb.Object) *jenkinsrbac.Policy {
	cell := &pb.Object{Name: "cell", Spec: &pb.Object_Placement{Placement: &pb.PlacementSpec{Namespace: "here"}}}
	return jenkinsrbac.New(cell, objects, jenkinsrbac.DefaultMiteUser)
}

// objectsOf reads lines of "KIND NAME SPEC". A binding names the user of its own name.
func objectsOf(t *testing.T, lines string) []*pb.Object {
	t.Helper()
	var text strings.Builder
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		parts := strings.SplitN(strings.TrimSpace(line), " ", 3)
		if strings.HasSuffix(parts[0], "Binding") {
			parts[2] += ", subjects: [{kind: User, name: " + parts[1] + "}]"
		}
		fmt.Fprintf(&text, "---\napiVersion: varroa.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", parts[0], parts[1], parts[2])
	}
	objects, err := manifest.Load([]string{"-"}, strings.NewReader(text.String()))
	must(t, err)
	return objects
}

const story = `
	JenkinsRole builder roleType: Item, permissions: [hudson.model.Item.Read, hudson.model.Item.Build]
	JenkinsRole blind roleType: Item, permissions: [hudson.model.Item.Build, hudson.model.Computer.Delete]
	JenkinsRole fixer roleType: Agent, permissions: [hudson.model.Computer.Disconnect]
	JenkinsRole plugins permissions: [hudson.model.Hudson.Read, org.example.Plugin.Use, Metrics/View, hudson.model.Hudson.RunScripts]
	VarroaRole inline jenkinsPermissions: [hudson.model.Hudson.Read]
	VarroaRole narrow jenkinsRoleRef: builder
	JenkinsRoleBinding folder roleRef: builder, jenkinsScope: {type: Folder, folder: a/b.c, propagate: Children}
	JenkinsRoleBinding blind roleRef: blind, jenkinsScope: {type: Folder, folder: a, propagate: Subtree}
	JenkinsRoleBinding pattern roleRef: builder, jenkinsScope: {type: Pattern, pattern: "a/.*"}
	JenkinsRoleBinding inline roleRef: builder, jenkinsScope: {type: Pattern, pattern: "a/.*"}
	JenkinsRoleBinding away roleRef: varroa-admin, controllerScope: {namespaces: [there]}
	JenkinsRoleBinding lost roleRef: missing
	JenkinsRoleBinding misplaced roleRef: fixer, jenkinsScope: {type: Folder, folder: a}
	JenkinsRoleBinding viewer roleRef: fixer, jenkinsScope: {type: Pattern, pattern: 'gpu-\d'}
	JenkinsRoleBinding plugins roleRef: plugins
	VarroaRoleBinding inline roleRef: inline
	VarroaRoleBinding narrow roleRef: narrow
	VarroaRoleBinding tenant roleRef: admin, scope: {tenants: [{name: a}]}
	VarroaRoleBinding viewer roleRef: viewer
	VarroaRoleBinding admin roleRef: admin`

func TestCanSaysWhy(t *testing.T) {
	policy := policyOf(objectsOf(t, story))
	for _, c := range []struct{ user, permission, item, agent, want string }{
		{"folder", "hudson.model.Item.Build", "a/b.c/job", "", `yes: JenkinsRoleBinding "folder" grants Job/Build through JenkinsRole "builder"`},
		{"folder", "job/read", "a", "", `yes: JenkinsRoleBinding "folder" grants Job/Read on the way to its folder`},
		{"folder", "Job/Build", "a/b.c/sub/job", "", `scope: JenkinsRoleBinding "folder" names them, but it covers the folder "a/b.c" and its children`},
		{"folder", "Job/Build", "", "", `not the controller as a whole`},
		{"folder", "Job/Cancel", "a/b.c/job", "", `permission: JenkinsRoleBinding "folder" names them, but JenkinsRole "builder" does not give Job/Cancel`},
		{"Folder", "Job/Build", "a/b.c/job", "", `subject: no binding for cell "cell" names the user "Folder" [JenkinsRoleBinding "folder" writes the name in another case`},
		{"blind", "Job/Build", "a/job", "", `permission: "blind" lacks Job/Read on the item`},
		{"pattern", "Job/Build", "a/job", "", `permission: "pattern" lacks Overall/Read`},
		{"pattern", "Job/Build", "a/job", "", `[a Folder binding for "a" with propagate: None opens the way there`},
		{"blind", "Job/Build", "a/job", "", `through JenkinsRole "blind" []`},
		{"inline", "Job/Build", "a/job", "", `permission: "inline" lacks Job/Read on the folder "a" above the item`},
		{"away", "Overall/Read", "", "", `scope: JenkinsRoleBinding "away" names them, but it does not select cell "cell"`},
		{"tenant", "Overall/Read", "", "", `scope: VarroaRoleBinding "tenant" names them, but a tenants scope gives no Jenkins role`},
		{"lost", "Overall/Read", "", "", `role: JenkinsRoleBinding "lost" names them, but the JenkinsRole "missing" does not exist`},
		{"narrow", "Job/Read", "a", "", `role: VarroaRoleBinding "narrow" names them, but the JenkinsRole "builder" is not Global`},
		{"viewer", "Agent/Connect", "", "gpu-1", `yes: JenkinsRoleBinding "viewer" grants Agent/Disconnect through JenkinsRole "fixer", which implies Agent/Connect`},
		{"viewer", "Agent/Connect", "", "gpu-12", `scope: JenkinsRoleBinding "viewer"`},
		{"plugins", "Metrics/View", "", "", `yes: JenkinsRoleBinding "plugins"`},
		{"plugins", "Overall/RunScripts", "", "", `permission: `},
		{"admin", "Overall/RunScripts", "", "", `yes: VarroaRoleBinding "admin" grants Overall/Administer`},
		{"admin", "Overall/SystemRead", "", "", `[this assumes that Jenkins runs with -Djenkins.security.SystemReadPermission=true`},
		{"varroa-mite", "Overall/Manage", "", "", `yes: the mite's own binding`},
		{"varroa-mite", "Overall/Administer", "", "", `permission: `},
		{"admin", "Job/Biuld", "", "", `the permission "Job/Biuld" is not known`},
		{"admin", "Job/Read", "a//b", "", `has a part that is empty`},
		{"admin", "Job/Read", "a", "b", `not both`},
	} {
		a, err := policy.Can(jenkinsrbac.Question{User: c.user, Permission: c.permission, Item: c.item, Agent: c.agent})
		if got := fmt.Sprintf("%s: %s %s %v", cmp.Or(a.Failed, "yes"), a.Reason, a.Notes, err); !strings.Contains(got, c.want) {
			t.Errorf("%s %s\n got %s\nwant %s", c.user, c.permission, got, c.want)
		}
	}
	if a, err := policy.Can(jenkinsrbac.Question{User: "ADMIN", Permission: "Job/Read", IgnoreCase: true}); !a.Allowed {
		t.Errorf("ignoring case: got %+v, %v", a, err)
	}
}

func TestWarningsNameWhatIsLeftOut(t *testing.T) {
	got := policyOf(objectsOf(t, story)).Warnings()
	want := []string{
		`VarroaRoleBinding "narrow" grants nothing in Jenkins: the JenkinsRole "builder" is not Global`,
		`JenkinsRoleBinding "blind" works only for subjects that get hudson.model.Item.Read`,
		`JenkinsRoleBinding "lost" grants nothing: the JenkinsRole "missing" does not exist`,
		`JenkinsRoleBinding "misplaced" grants nothing: JenkinsRole "fixer" is an Agent role`,
		`JenkinsRole "blind": the permission "hudson.model.Computer.Delete" does not apply to items`,
		`JenkinsRole "plugins": the permission "Metrics/View" is not known and is passed on`,
		`JenkinsRole "plugins": the permission "hudson.model.Hudson.RunScripts" is left out`,
		`JenkinsRole "plugins": the permission "org.example.Plugin.Use" has no known name in JCasC`,
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}

func TestAPermissionWithNoNameAffectsNothingElse(t *testing.T) {
	without := strings.Replace(story, "org.example.Plugin.Use, ", "", 1)
	if got, want := policyOf(objectsOf(t, story)).Config().YAML(), policyOf(objectsOf(t, without)).Config().YAML(); string(got) != string(want) {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestWhatThisVersionCannotReadGrantsNothing(t *testing.T) {
	objects := objectsOf(t, "JenkinsRoleBinding dev roleRef: varroa-admin\nJenkinsRoleBinding ops roleRef: odd\nJenkinsRole odd permissions: [Overall/Administer]")
	objects[0].GetJenkinsRoleBinding().JenkinsScope = &pb.JenkinsScope{Type: 9}
	objects[2].GetJenkinsRole().RoleType = 9
	policy := policyOf(objects)
	if got := policy.Config().YAML(); string(got) != string(policyOf(nil).Config().YAML()) || len(policy.Warnings()) != 2 {
		t.Errorf("got %q and:\n%s", policy.Warnings(), got)
	}
}

func TestADenialNamesTheCellsOwnBindingFirst(t *testing.T) {
	objects := objectsOf(t, `JenkinsRoleBinding away roleRef: varroa-viewer, controllerScope: {namespaces: [there]}
		JenkinsRoleBinding near roleRef: varroa-viewer, jenkinsScope: {type: Folder, folder: a}`)
	objects[0].GetJenkinsRoleBinding().Subjects[0].Name = "near"
	a, err := policyOf(objects).Can(jenkinsrbac.Question{User: "near", Permission: "Job/Read", Item: "b"})
	if err != nil || a.Binding != "near" || len(a.Notes) != 1 {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestBuiltInRoles(t *testing.T) {
	viewer := "Job/Read Overall/Read View/Read"
	developer := viewer + " Job/Build Job/Cancel Job/Configure Job/Create Job/Workspace Run/Update"
	want := map[string]string{
		"varroa-viewer": viewer, "varroa-developer": developer,
		"varroa-operator": developer + " Job/Delete Run/Delete View/Configure View/Create View/Delete",
		"varroa-admin":    "Overall/Administer", "varroa-system-operator": "Overall/Administer",
		"varroa-system-mite": "Job/Build Job/Cancel Job/Read Overall/Manage Overall/Read Run/Artifacts",
	}
	impostor := objectsOf(t, "JenkinsRole varroa-system-mite permissions: []")
	roles := loaded(t, policyOf(impostor).Config().YAML())["global"]
	for name, permissions := range want {
		if got := roles[name].permissions; !slices.Equal(got, slices.Sorted(strings.FieldsSeq(permissions))) || len(roles) != len(want) {
			t.Errorf("%s, one of %d, has %v", name, len(roles), got)
		}
	}
}

func TestJSONSaysWhatYAMLSays(t *testing.T) {
	config := policyOf(roll(1).objects()).Config()
	text, err := json.Marshal(config)
	must(t, err)
	if !reflect.DeepEqual(loaded(t, text), loaded(t, config.YAML())) {
		t.Errorf("%s\ndiffers from:\n%s", text, config.YAML())
	}
}

func TestCreatingDependsOnTheNamingStrategy(t *testing.T) {
	objects := objectsOf(t, `
		JenkinsRole maker roleType: Item, permissions: [Job/Read, Job/Create]
		JenkinsRoleBinding ann roleRef: maker, jenkinsScope: {type: Folder, folder: shop, propagate: Subtree}
		JenkinsRoleBinding locked-out roleRef: maker
		JenkinsRoleBinding bo roleRef: varroa-viewer`)
	for _, c := range []struct {
		naming, user, want string
		allowed            bool
	}{
		{"", "ann", "with the roleBased projectNamingStrategy, Jenkins allows it", false},
		{"roleBased", "ann", "only for a new item whose full name matches one of [`shop(/.+)?`]", true},
		{"roleBased", "locked-out", "not the controller as a whole", false},
		{"roleBased", "bo", "does not give Job/Create", false},
	} {
		cell := &pb.Object{Name: "cell", Labels: map[string]string{jenkinsrbac.NamingLabel: c.naming}}
		a, err := jenkinsrbac.New(cell, objects, jenkinsrbac.DefaultMiteUser).Can(jenkinsrbac.Question{Permission: "Job/Create", User: c.user})
		if err != nil || a.Allowed != c.allowed || !strings.Contains(fmt.Sprint(a.Reason, a.Notes), c.want) {
			t.Errorf("%+v: got %+v, %v", c, a, err)
		}
	}
}
