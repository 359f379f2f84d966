package jenkinsrbac

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// buildRolePrefix begins the name of each item role whose one user runs the builds of the jobs that it covers.
// The example cell's hook looks for it. No binding can make such a name, since grant escapes a slash.
const buildRolePrefix = "varroa:builds/"

// CheckBuildUser refuses a name from which ConfineBuilds could not make users of its own.
func CheckBuildUser(name, miteUser string) error {
	if r := limits.CheckLine("builds' Jenkins user", name, limits.Name); r != nil {
		return errors.New(r.GetMessage())
	}
	switch folded := foldCase(name); {
	case slices.Contains([]string{anonymous, "system", "unknown"}, folded):
		return fmt.Errorf("Jenkins reserves the name %s", folded) //nolint:staticcheck // It begins with a proper name.
	case strings.HasPrefix(foldCase(miteUser)+"-", folded+"-"):
		return fmt.Errorf("builds could then run as the mite's user %q; choose another name", miteUser)
	}
	return nil
}

// ConfineBuilds adds the roles of the users that builds run as. A Team's are run by user-TEAM, who may read
// and start only the jobs in its folder. The others are run by user, who may not reach into a Team's folder.
// Those are the controller tenant's jobs, or on a cell without one, only the jobs that are in no folder.
func (p *Policy) ConfineBuilds(user string) {
	var teams []string
	controllers := 0
	for _, tenant := range p.placement.GetPlacement().GetTenants() {
		if strings.Contains(tenant.GetName(), "/") {
			controllers++
		} else {
			teams = append(teams, tenant.GetName())
		}
	}
	slices.Sort(teams)
	for _, team := range teams {
		folder := reach{section: items, pattern: regexp.QuoteMeta(team) + "(/.+)?"}
		p.addBuildUser(user+"-"+team, "team/"+team, folder, fmt.Sprintf("the folder %q and all below it", team))
	}
	rest, where := reach{section: items, pattern: "[^/]+", outside: teams}, "the jobs that are in no folder"
	if controllers == 1 {
		rest.pattern, where = ".+", "the items that are in no Team's folder"
	}
	p.addBuildUser(user, "others", rest, where)

	// Jenkins puts the builds' users, like all others, into the group authenticated. A binding that names one
	// of those users is meant, so this asker has no name.
	var anyBuild Question
	for _, b := range p.bindings {
		isShared := b.source != nil && len(b.roles) > 0 && anyBuild.isAmong(b.subjects)
		if isShared && jobBuild.grantedBy(b.roles[0].permissions) != "" {
			p.warn(b, "gives Job/Build to builds too, so they can start jobs outside their folder; name a narrower group")
		}
	}
}

func (p *Policy) addBuildUser(user, name string, jobs reach, where string) {
	// Without UseItem, a build that is not run by SYSTEM finds none of its job's credentials.
	spec := &pb.JenkinsRoleSpec{
		RoleType:    pb.JenkinsRoleType_JENKINS_ROLE_TYPE_ITEM,
		Permissions: []string{string(jobRead), string(jobBuild), "Credentials/UseItem"},
	}
	d := define(&pb.Object{Name: "varroa-builds", Spec: &pb.Object_JenkinsRole{JenkinsRole: spec}})
	p.bindings = append(p.bindings, &binding{
		title:    "the builds' own binding",
		subjects: []*pb.Subject{{Kind: pb.SubjectKind_SUBJECT_KIND_USER, Name: user}},
		reach:    jobs, where: where, definition: d,
		roles: []role{
			{reach: jobs, name: buildRolePrefix + name, permissions: d.within(items)},
			overallReader,
			// An agent role never covers the built-in node, where a build could read the controller's files.
			{reach: reach{section: agents, pattern: ".+"}, name: "varroa:builds/agents", permissions: []permission{agentBuild}},
		},
	})
}

// javaPattern returns the pattern as role-strategy gets it.
func (r reach) javaPattern() string {
	if len(r.outside) == 0 {
		return r.pattern
	}
	folders := make([]string, len(r.outside))
	for i, folder := range r.outside {
		folders[i] = regexp.QuoteMeta(folder)
	}
	return `(?!(?iu:` + strings.Join(folders, "|") + `)(?:/|\z))` + r.pattern
}

// excludes reports whether an item is one of the folders that the reach stays outside, or is in one.
func (r reach) excludes(item string) bool {
	top, _, _ := strings.Cut(item, "/")
	return slices.ContainsFunc(r.outside, func(folder string) bool { return foldCase(folder) == foldCase(top) })
}

// foldCase compares as Jenkins does the names of items, and as Java does under (?iu).
func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }
