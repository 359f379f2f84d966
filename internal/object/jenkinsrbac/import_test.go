package jenkinsrbac_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/manifest/rolestrategy"
	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func importText(text, namespace string) ([]*pb.Object, []string, error) {
	documents, err := manifest.ReadValues("-", strings.NewReader(text))
	if err != nil {
		return nil, nil, err
	}
	return rolestrategy.Import(documents, rolestrategy.Options{Namespace: namespace})
}

const exported = `
x-readers: &readers {permissions: [Overall/Read, hudson.model.Hudson.Administer]}
jenkins:
  systemMessage: ${GREETING}
  authorizationStrategy:
    roleBased:
      permissionTemplates:
        - {name: build, permissions: [Job/Read, Job/Build, Job/Release]}
      roles:
        global:
          - {<<: *readers, name: Read only, description: all, assignments: [authenticated]}
        items:
          - {name: pay, pattern: "pay(/.*)?", templateName: build, entries: [{user: 1001}]}
`

func TestImportReadsOldAndNewForms(t *testing.T) {
	objects, warnings, err := importText("\ufeff"+strings.ReplaceAll(exported, "\n", "\r\n"), "here")
	must(t, err)
	if got, want := objects[2].GetJenkinsRole().GetPermissions(), []string{"Job/Release", "hudson.model.Item.Build", "hudson.model.Item.Read"}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if !slices.EqualFunc(warnings, []string{`"hudson.model.Hudson.Administer" is left out`, `"Job/Release" is not known`}, strings.Contains) {
		t.Errorf("got %q", warnings)
	}
	j := loaded(t, policyOf(objects).Config().YAML())
	if !j.allows("1001", nil, "Job/Build", "pay/api", "") || j.allows("1001", nil, "Job/Build", "payroll", "") {
		t.Errorf("got %v", objects)
	}

	elsewhere, _, err := importText(exported, "there")
	must(t, err)
	must(t, object.ValidateAll(append(elsewhere, objects...)))
	if loaded(t, policyOf(elsewhere).Config().YAML()).allows("1001", nil, "Overall/Read", "", "") {
		t.Error("another namespace's roles apply here")
	}
}

func withItems(roles string) string {
	return "jenkins: {authorizationStrategy: {roleBased: {roles: {items: [" + roles + "]}}}}"
}

var unimportable = [][2]string{
	{"", "expected one jenkins.authorizationStrategy, but found 0"},
	{exported + "---" + exported, "but found 2"},
	{"jenkins: {authorizationStrategy: unsecured}", `is "unsecured"`},
	{"jenkins: {authorizationStrategy: {globalMatrix: {}}}", `is "globalMatrix"`},
	{"jenkins: {authorizationStrategy: {roleBased: {roles: {item: []}}}}", `unknown field "item" near line 1; the choices are global, items, agents`},
	{"jenkins: &a {x: *a}", "inside its own anchor"},
	{withItems(""), "has no roles"},
	{withItems("{name: a, patern: b}"), `roles.items[0] ("a"): unknown field "patern"`},
	{withItems("{name: a, permissions: Job/Read}"), "line 1: found !!str `Job/Read`"},
	{withItems("{name: a}, {name: a}"), `roles.items[1] ("a"): an earlier role has the same name`},
	{withItems("{pattern: a}"), "it has no name"},
	{withItems("{name: '@Folder(a)'}"), "it is a macro"},
	{withItems("{name: a, pattern: '(?!x).*'}"), "both Go and Java"},
	{withItems("{name: a, pattern: '${TEAM}/.*'}"), "has a variable"},
	{withItems("{name: a, entries: [{group: '${ADMINS}'}]}"), "has a variable"},
	{withItems("{name: a, entries: [{user: b, group: c}]}"), "exactly one of user, group and either"},
	{withItems("{name: a, entries: [{user: b}], assignments: [c]}"), "entries and assignments"},
	{withItems("{name: a, templateName: b}"), `no template "b"`},
}

func TestImportRefusesWhatItCannotKeep(t *testing.T) {
	for _, c := range unimportable {
		if objects, _, err := importText(c[0], "here"); objects != nil || !strings.Contains(fmt.Sprint(err), c[1]) {
			t.Errorf("%s\n got %v\nwant %s", c[0], err, c[1])
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add("controller: {JCasC: {configScripts: {a: " + strconv.Quote(exported) + "}}}")
	f.Add(withItems("{name: a, pattern: '(?i)a(?-i)${B:-${C:-b}}'}"))
	f.Add(exported)
	for _, c := range unimportable {
		f.Add(c[0])
	}
	name := regexp.MustCompile(`^here\.(global|items|agents)\.[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	f.Fuzz(func(t *testing.T, text string) {
		objects, _, err := importText(text, "here")
		if err != nil {
			return
		}
		must(t, object.ValidateAll(objects))
		if i := slices.IndexFunc(objects, func(o *pb.Object) bool { return !name.MatchString(o.Name) }); i >= 0 {
			t.Errorf("Kubernetes would refuse the name %q", objects[i].Name)
		}
		loaded(t, policyOf(objects).Config().YAML())
	})
}
