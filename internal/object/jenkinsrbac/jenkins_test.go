package jenkinsrbac_test

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file reads JCasC as Jenkins and role-strategy do. It shares no code or table with the package.

// impliedBy is Jenkins's own graph, with its generic permissions.
var impliedBy = map[string]string{
	"Overall/Administer": "", "Job/WipeOut": "", "Run/Artifacts": "",
	"read": "Overall/Administer", "write": "Overall/Administer", "create": "write", "update": "write", "delete": "write", "configure": "update",
	"Overall/Read": "read", "Overall/Manage": "Overall/Administer", "Overall/RunScripts": "Overall/Administer",
	"Job/Create": "create", "Job/Delete": "delete", "Job/Configure": "configure", "Job/Read": "read", "Job/Discover": "Job/Read",
	"Job/ExtendedRead": "Job/Configure", "Job/Build": "update", "Job/Workspace": "read", "Job/Cancel": "update",
	"Run/Delete": "delete", "Run/Update": "update", "Run/Replay": "Job/Configure",
	"View/Create": "create", "View/Delete": "delete", "View/Configure": "configure", "View/Read": "read",
	"Agent/Configure": "configure", "Agent/ExtendedRead": "Agent/Configure", "Agent/Delete": "delete", "Agent/Create": "create",
	"Agent/Disconnect": "Overall/Administer", "Agent/Connect": "Agent/Disconnect", "Agent/Build": "write",
}

type loadedRole struct {
	// unless stands for a negative lookahead at the start of the pattern, which Go lacks.
	pattern, unless *regexp.Regexp
	permissions     []string
	sids            []string
}

// jenkins holds the roles of each section by name, so that those of one name collapse.
type jenkins map[string]map[string]loadedRole

var lookahead = regexp.MustCompile(`^\(\?!\(\?iu:(.*)\)([^)]*)$`)

var variable = regexp.MustCompile(`\^?\$\{[^}]*\}`)

func interpolate(text string) string {
	return variable.ReplaceAllStringFunc(text, func(match string) string {
		if plain, escaped := strings.CutPrefix(match, "^"); escaped {
			return plain
		}
		return "secret"
	})
}

func loadJenkins(text []byte) (jenkins, error) {
	var file map[string]map[string]map[string]map[string]map[string][]struct {
		Name        string
		Pattern     *string
		Permissions []string
		Entries     []map[string]string
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	j := jenkins{}
	for section, roles := range file["jenkins"]["authorizationStrategy"]["roleBased"]["roles"] {
		j[section] = map[string]loadedRole{}
		for _, r := range roles {
			pattern := ".*"
			if r.Pattern != nil && section != "global" {
				pattern = interpolate(*r.Pattern)
			}
			var unless *regexp.Regexp
			if parts := lookahead.FindStringSubmatch(pattern); parts != nil {
				unless, pattern = regexp.MustCompile(`\A(?i:`+parts[1]), parts[2]
			}
			compiled, err := regexp.Compile(`\A(?:` + pattern + `)\z`)
			if err != nil {
				return nil, err
			}
			loaded := loadedRole{pattern: compiled, unless: unless}
			for _, name := range r.Permissions {
				if strings.Contains(name, "/") && name != "Overall/RunScripts" {
					loaded.permissions = append(loaded.permissions, name)
				}
			}
			for _, entry := range r.Entries {
				for kind, name := range entry {
					loaded.sids = append(loaded.sids, kind+" "+interpolate(name))
				}
			}
			// A macro grants only what its extension says.
			if !strings.HasPrefix(r.Name, "@") {
				j[section][interpolate(r.Name)] = loaded
			}
		}
	}
	return j, nil
}

func (j jenkins) acl(sids []string, permission, section, name string) bool {
	for _, role := range j[section] {
		if role.unless != nil && role.unless.MatchString(name) {
			continue
		}
		for p := permission; p != ""; p = impliedBy[p] {
			named := slices.ContainsFunc(sids, func(sid string) bool { return slices.Contains(role.sids, sid) })
			if named && role.pattern.MatchString(name) && slices.Contains(role.permissions, p) {
				return true
			}
		}
	}
	return section != "global" && j.acl(sids, permission, "global", "")
}

// allows follows a request from the front page down to its object.
func (j jenkins) allows(user string, groups []string, permission, item, agent string) bool {
	sids := []string{"user " + user, "either " + user, "user anonymous", "either anonymous", "group role_everyone", "either role_everyone"}
	if user != "anonymous" {
		groups = append([]string{"authenticated"}, groups...)
	}
	for _, group := range groups {
		sids = append(sids, "group "+group, "either "+group)
	}
	switch {
	case !j.acl(sids, "Overall/Read", "global", ""):
		return false
	case agent != "":
		return j.acl(sids, permission, "agents", agent)
	case item == "":
		return j.acl(sids, permission, "global", "")
	}
	parts := strings.Split(item, "/")
	opened := len(parts)
	if permission == "Job/Discover" {
		opened--
	}
	for i := range opened {
		if !j.acl(sids, "Job/Read", "items", strings.Join(parts[:i+1], "/")) {
			return false
		}
	}
	return j.acl(sids, permission, "items", item)
}
