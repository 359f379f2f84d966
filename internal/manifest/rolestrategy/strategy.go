package rolestrategy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/varroa-fleet/recorder/internal/manifest"
)

// strategy is the roleBased part of someone's JCasC. A field that is not known is refused, as JCasC
// would refuse it: to pass over a misspelt pattern would open every item.
type strategy struct {
	Roles struct {
		Global  []role `yaml:"global"`
		Items   []role `yaml:"items"`
		Agents  []role `yaml:"agents"`
		Unknown fields `yaml:",inline"`
	} `yaml:"roles"`
	Templates []template `yaml:"permissionTemplates"`
	Unknown   fields     `yaml:",inline"`
}

type template struct {
	Name        string   `yaml:"name"`
	Permissions []string `yaml:"permissions"`
	Unknown     fields   `yaml:",inline"`
}

type role struct {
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

// readStrategy returns the one role-strategy configuration among documents, and whether Helm renders it
// first. Like JCasC, it joins the lists of the files that are loaded together.
func readStrategy(documents []manifest.Value) (whole strategy, templated bool, err error) {
	const advice = "give the JCasC file, the ConfigMap or the Helm values that have the roles of one controller"
	parts, err := manifest.Settings(documents, "jenkins", "authorizationStrategy")
	if err != nil {
		return whole, false, err
	}
	if len(parts) == 0 {
		return whole, false, errors.New("expected one jenkins.authorizationStrategy, but found 0; " + advice)
	}
	for _, part := range parts {
		if part.Bundle != parts[0].Bundle {
			return whole, false, fmt.Errorf("expected one jenkins.authorizationStrategy, but found %d, as in %s and in %s; %s",
				len(parts), parts[0].Bundle, part.Bundle, advice)
		}
		s, err := decodeStrategy(part.Value)
		if err != nil {
			return whole, false, fmt.Errorf("%s: %w", part.Where(), err)
		}
		whole.Roles.Global = append(whole.Roles.Global, s.Roles.Global...)
		whole.Roles.Items = append(whole.Roles.Items, s.Roles.Items...)
		whole.Roles.Agents = append(whole.Roles.Agents, s.Roles.Agents...)
		whole.Templates = append(whole.Templates, s.Templates...)
	}
	return whole, parts[0].Templated, nil
}

func decodeStrategy(v manifest.Value) (s strategy, err error) {
	if kind := choice(v); !v.Has(roleBased) {
		return s, fmt.Errorf("line %d: the authorizationStrategy is %.64q, with no roleBased roles; "+
			"only role-strategy can be imported", v.Node().Line, kind)
	}
	if err := v.Field(roleBased).Node().Decode(&s); err != nil {
		if flaws, ok := errors.AsType[*yaml.TypeError](err); ok {
			// What follows is the name of a Go type.
			problem, _, _ := strings.Cut(flaws.Errors[0], " into ")
			problem = strings.Replace(problem, "cannot unmarshal", "found", 1)
			return s, fmt.Errorf("%s; role-strategy takes another kind of value there", problem)
		}
		return s, err
	}
	err = errors.Join(s.Unknown.refuse("roles, permissionTemplates"), s.Roles.Unknown.refuse("global, items, agents"))
	for _, t := range s.Templates {
		err = errors.Join(err, t.Unknown.refuse("name, permissions"))
	}
	return s, err
}

// roleBased is role-strategy's name in JCasC, as an authorization strategy and as a naming strategy.
const roleBased = "roleBased"

// choice returns the implementation that a setting picks: its text, or its one key.
func choice(v manifest.Value) string {
	for key := range v.Fields() {
		return key
	}
	text, _ := v.Text()
	return text
}

// hasRoleNaming reports whether the controller has role-strategy's projectNamingStrategy.
func hasRoleNaming(documents []manifest.Value) (bool, error) {
	settings, err := manifest.Settings(documents, "jenkins", "projectNamingStrategy")
	return slices.ContainsFunc(settings, func(s manifest.Setting) bool { return choice(s.Value) == roleBased }), err
}
