package jenkinsrbac

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Header begins the YAML of a policy.
const Header = "# Written by Varroa from the roles and bindings of this cell. Edits are undone.\n"

// Config is a policy as JCasC. Its JSON and its YAML say the same.
type Config struct {
	Jenkins struct {
		AuthorizationStrategy struct {
			RoleBased struct {
				Roles configRoles `json:"roles"`
			} `json:"roleBased"`
		} `json:"authorizationStrategy"`
	} `json:"jenkins"`
}

type configRoles struct {
	Global []configRole `json:"global"`
	Items  []configRole `json:"items,omitempty"`
	Agents []configRole `json:"agents,omitempty"`
}

type configRole struct {
	Name        string        `json:"name"`
	Pattern     string        `json:"pattern,omitempty"`
	Permissions []string      `json:"permissions"`
	Entries     []configEntry `json:"entries"`
}

type configEntry struct {
	User  string `json:"user,omitempty"`
	Group string `json:"group,omitempty"`
}

// Config returns the policy as JCasC. The order of the objects has no effect on it.
func (p *Policy) Config() Config {
	sections := map[section]map[string]*configRole{global: {}, items: {}, agents: {}}
	add := func(r role, subjects []*pb.Subject) {
		out := sections[r.section][r.name]
		if out == nil {
			out = &configRole{Name: r.name, Pattern: literal(r.javaPattern()), Permissions: []string{}, Entries: []configEntry{}}
			for _, name := range r.permissions {
				out.Permissions = append(out.Permissions, literal(string(name)))
			}
			sections[r.section][r.name] = out
		}
		for _, s := range subjects {
			if s.GetKind() == pb.SubjectKind_SUBJECT_KIND_USER {
				out.Entries = append(out.Entries, configEntry{User: literal(s.GetName())})
			} else {
				out.Entries = append(out.Entries, configEntry{Group: literal(s.GetName())})
			}
		}
	}
	for _, r := range p.builtIns {
		add(r, nil)
	}
	for _, b := range p.bindings {
		for _, r := range b.roles {
			add(r, b.subjects)
		}
	}
	var c Config
	c.Jenkins.AuthorizationStrategy.RoleBased.Roles = configRoles{byName(sections[global]), byName(sections[items]), byName(sections[agents])}
	return c
}

func byName(roles map[string]*configRole) (list []configRole) {
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		r := roles[name]
		slices.SortFunc(r.Entries, func(a, b configEntry) int { return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.User, b.User)) })
		r.Entries = slices.Compact(r.Entries)
		list = append(list, *r)
	}
	return list
}

// literal keeps JCasC from putting a secret or a file in the place of ${...}. An opening that is
// never closed is plain text to it, and needs no escape.
func literal(text string) string {
	end := strings.LastIndexByte(text, '}') + 1
	return strings.ReplaceAll(text[:end], "${", "^${") + text[end:]
}

// YAML returns the file for JCasC. Every value is in double quotes, where Go's escapes are YAML's too.
func (c Config) YAML() []byte {
	out := bytes.NewBufferString(Header + "jenkins:\n  authorizationStrategy:\n    roleBased:\n      roles:\n")
	roles := c.Jenkins.AuthorizationStrategy.RoleBased.Roles
	writeRoles(out, global, roles.Global)
	writeRoles(out, items, roles.Items)
	writeRoles(out, agents, roles.Agents)
	return out.Bytes()
}

func writeRoles(out *bytes.Buffer, s section, roles []configRole) {
	line := func(format string, args ...any) { fmt.Fprintf(out, "        "+format+"\n", args...) }
	list := func(key string, length int) {
		if length == 0 {
			line("    %s: []", key)
		} else {
			line("    %s:", key)
		}
	}
	if len(roles) > 0 {
		line("%s:", s)
	}
	for _, r := range roles {
		line("  - name: %q", r.Name)
		if r.Pattern != "" {
			line("    pattern: %q", r.Pattern)
		}
		list("permissions", len(r.Permissions))
		for _, name := range r.Permissions {
			line("      - %q", name)
		}
		list("entries", len(r.Entries))
		for _, e := range r.Entries {
			if e.User != "" {
				line("      - user: %q", e.User)
			} else {
				line("      - group: %q", e.Group)
			}
		}
	}
}
