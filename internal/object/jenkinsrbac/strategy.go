package jenkinsrbac

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// strategy is the roleBased part of someone's JCasC. A field that is not known is refused, as JCasC
// would refuse it: to pass over a misspelt pattern would open every item.
type strategy struct {
	Roles struct {
		Global  []strategyRole `yaml:"global"`
		Items   []strategyRole `yaml:"items"`
		Agents  []strategyRole `yaml:"agents"`
		Unknown fields         `yaml:",inline"`
	} `yaml:"roles"`
	Templates []strategyTemplate `yaml:"permissionTemplates"`
	Unknown   fields             `yaml:",inline"`
}

type strategyTemplate struct {
	Name        string   `yaml:"name"`
	Permissions []string `yaml:"permissions"`
	Unknown     fields   `yaml:",inline"`
}

type strategyRole struct {
	Name        string              `yaml:"name"`
	Description string              `yaml:"description"`
	Pattern     *string             `yaml:"pattern"`
	Template    string              `yaml:"templateName"`
	Permissions []string            `yaml:"permissions"`
	Entries     []map[string]string `yaml:"entries"`
	// Assignments is the older form of entries, whose names stand for users and groups alike.
	Assignments []string `yaml:"assignments"`
	Unknown     fields   `yaml:",inline"`
}

type fields map[string]yaml.Node

func (f fields) refuse(choices string) error {
	if len(f) == 0 {
		return nil
	}
	key := slices.Min(slices.Collect(maps.Keys(f)))
	return fmt.Errorf("unknown field %.64q near line %d; the choices are %s", key, f[key].Line, choices)
}

// findStrategy returns the one role-strategy configuration among documents.
func findStrategy(documents []*yaml.Node) (*strategy, error) {
	var found []*yaml.Node
	for _, document := range documents {
		if n := child(child(document, "jenkins"), "authorizationStrategy"); n != nil {
			found = append(found, n)
		}
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("expected one jenkins.authorizationStrategy, but found %d; give the JCasC file that has the roles", len(found))
	}
	roleBased := child(found[0], "roleBased")
	if roleBased == nil {
		other := found[0].Value
		if len(found[0].Content) > 0 {
			other = found[0].Content[0].Value
		}
		return nil, fmt.Errorf("line %d: the authorizationStrategy is %.64q, with no roleBased roles; only role-strategy can be imported", found[0].Line, other)
	}
	var s strategy
	if err := roleBased.Decode(&s); err != nil {
		if flaws, ok := errors.AsType[*yaml.TypeError](err); ok {
			// What follows is the name of a Go type.
			problem, _, _ := strings.Cut(flaws.Errors[0], " into ")
			return nil, fmt.Errorf("%s; role-strategy takes another kind of value there", strings.Replace(problem, "cannot unmarshal", "found", 1))
		}
		return nil, err
	}
	err := errors.Join(s.Unknown.refuse("roles, permissionTemplates"), s.Roles.Unknown.refuse("global, items, agents"))
	for _, t := range s.Templates {
		err = errors.Join(err, t.Unknown.refuse("name, permissions"))
	}
	return &s, err
}

// child returns a field of a mapping, with aliases and merges followed, or nil.
func child(n *yaml.Node, key string) *yaml.Node {
	var all fields
	if n == nil || n.Decode(&all) != nil {
		return nil
	}
	if value, ok := all[key]; ok {
		return &value
	}
	return nil
}

// unescape is the reverse of literal. It refuses a variable, whose value only Jenkins knows.
func unescape(text string) (string, error) {
	end := strings.LastIndexByte(text, '}') + 1
	if strings.Count(text[:end], "${") != strings.Count(text[:end], "^${") {
		return "", fmt.Errorf("%.64q has a variable; put its value in its place", text)
	}
	return strings.ReplaceAll(text[:end], "^${", "${") + text[end:], nil
}
