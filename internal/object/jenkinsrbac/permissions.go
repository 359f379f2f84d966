package jenkinsrbac

import (
	"regexp"
	"slices"
	"strings"
)

// permission is a Jenkins permission by its name in JCasC, such as Job/Read.
type permission string

const (
	administer  permission = "Overall/Administer"
	overallRead permission = "Overall/Read"
	jobRead     permission = "Job/Read"
	jobBuild    permission = "Job/Build"
	agentBuild  permission = "Agent/Build"
	jobCreate   permission = "Job/Create"
	jobDiscover permission = "Job/Discover"
)

// section is one of role-strategy's lists of roles, by its key in JCasC.
type section string

const (
	global section = "global"
	items  section = "items"
	agents section = "agents"
)

// fact is what the source of Jenkins, or of a plugin, says of a permission.
type fact struct {
	name permission
	// impliedBy skips Jenkins's generic permissions, which JCasC cannot grant.
	impliedBy permission
	// on is the kind of object that it can be limited to, or global.
	on section
	// property is the system property without which Jenkins has the permission switched off.
	property string
}

// owners holds the class behind each group. A permission's id is that class, a dot and its own name.
var owners = map[string]string{
	"Overall":     "hudson.model.Hudson",
	"Job":         "hudson.model.Item",
	"Run":         "hudson.model.Run",
	"View":        "hudson.model.View",
	"Agent":       "hudson.model.Computer",
	"SCM":         "hudson.scm.SCM",
	"Credentials": "com.cloudbees.plugins.credentials.CredentialsProvider",
}

var facts = []fact{
	{administer, "", global, ""},
	{overallRead, administer, global, ""},
	{"Overall/Manage", administer, global, ""},
	{"Overall/SystemRead", administer, global, "jenkins.security.SystemReadPermission"},
	{jobBuild, administer, items, ""},
	{"Job/Cancel", administer, items, ""},
	{"Job/Configure", administer, items, ""},
	{jobCreate, administer, items, ""},
	{"Job/Delete", administer, items, ""},
	{jobDiscover, jobRead, items, ""},
	{"Job/ExtendedRead", "Job/Configure", items, "hudson.security.ExtendedReadPermission"},
	{"Job/Move", administer, items, ""},
	{jobRead, administer, items, ""},
	{"Job/WipeOut", "", items, "hudson.security.WipeOutPermission"},
	{"Job/Workspace", administer, items, ""},
	{"Run/Artifacts", "", items, "hudson.security.ArtifactsPermission"},
	{"Run/Delete", administer, items, ""},
	{"Run/Replay", "Job/Configure", items, ""},
	{"Run/Update", administer, items, ""},
	{"View/Configure", administer, items, ""},
	{"View/Create", administer, items, ""},
	{"View/Delete", administer, items, ""},
	{"View/Read", administer, items, ""},
	{agentBuild, administer, agents, ""},
	{"Agent/Configure", administer, agents, ""},
	{"Agent/Connect", "Agent/Disconnect", agents, ""},
	{"Agent/Create", administer, global, ""},
	{"Agent/Delete", administer, agents, ""},
	{"Agent/Disconnect", administer, agents, ""},
	{"Agent/ExtendedRead", "Agent/Configure", agents, "hudson.security.ExtendedReadPermission"},
	{"Agent/Provision", administer, global, ""},
	{"SCM/Tag", administer, items, ""},
	{"Credentials/Create", administer, items, ""},
	{"Credentials/Delete", administer, items, ""},
	{"Credentials/ManageDomains", administer, items, ""},
	{"Credentials/Update", administer, items, ""},
	{"Credentials/UseItem", "Job/Configure", items, "com.cloudbees.plugins.credentials.UseItemPermission"},
	{"Credentials/UseOwn", administer, items, "com.cloudbees.plugins.credentials.UseOwnPermission"},
	{"Credentials/View", administer, items, ""},
}

// retired lists what role-strategy gives to administrators alone, whatever a role says.
var retired = []permission{"Overall/RunScripts", "Overall/UploadPlugins", "Overall/ConfigureUpdateCenter"}

// nameSyntax is the form of a name in JCasC.
var nameSyntax = regexp.MustCompile(`^[^/]+/[^/]+$`)

// fact returns what is known of p. Plugins all but always have Administer imply their permissions.
func (p permission) fact() (f fact, known bool) {
	if i := slices.IndexFunc(facts, func(f fact) bool { return f.name == p }); i >= 0 {
		return facts[i], true
	}
	return fact{name: p, impliedBy: administer}, slices.Contains(retired, p)
}

// id returns p as a manifest has it. One that is not known has only its name in JCasC.
func (p permission) id() string {
	if _, known := p.fact(); !known {
		return string(p)
	}
	group, name, _ := strings.Cut(string(p), "/")
	return owners[group] + "." + name
}

// parsePermission reads the id of a known permission, or any name in the form of JCasC.
func parsePermission(text string) (p permission, ok bool) {
	if nameSyntax.MatchString(text) {
		return permission(text), true
	}
	for group, owner := range owners {
		if name, found := strings.CutPrefix(text, owner+"."); found {
			p = permission(group + "/" + name)
			_, ok = p.fact()
		}
	}
	return p, ok
}

// grantedBy returns the one of held that is p or implies it, or "".
func (p permission) grantedBy(held []permission) permission {
	for p != "" && !slices.Contains(held, p) {
		f, _ := p.fact()
		p = f.impliedBy
	}
	return p
}

// Permissions returns the names in JCasC of the permissions that are known.
func Permissions() []string {
	names := make([]string, len(facts))
	for i, f := range facts {
		names[i] = string(f.name)
	}
	return names
}
