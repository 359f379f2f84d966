package jenkinsrbac

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// mostProblems bounds the roles that one error tells of.
const mostProblems = 20

var (
	namespaceSyntax = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	notInName       = regexp.MustCompile(`[^a-z0-9]+`)
)

// CheckNamespace refuses what Kubernetes would not take for the name of a namespace.
func CheckNamespace(name string) error {
	if !namespaceSyntax.MatchString(name) {
		return fmt.Errorf("%.64q is not a namespace: use up to 63 lower-case letters, digits and inner hyphens", name)
	}
	return nil
}

// Import returns a JenkinsRole and a JenkinsRoleBinding for each role in the documents of a JCasC
// file, which give the same access on the controllers of a namespace. If it cannot keep a role's
// meaning it returns no objects, and an error that names the role.
func Import(documents []*yaml.Node, namespace string) (objects []*pb.Object, warnings []string, err error) {
	if err := CheckNamespace(namespace); err != nil {
		return nil, nil, err
	}
	s, err := findStrategy(documents)
	if err != nil {
		return nil, nil, err
	}
	im := importer{namespace: namespace, templates: s.Templates, names: make(map[string]bool)}
	im.section(global, pb.JenkinsRoleType_JENKINS_ROLE_TYPE_GLOBAL, s.Roles.Global)
	im.section(items, pb.JenkinsRoleType_JENKINS_ROLE_TYPE_ITEM, s.Roles.Items)
	im.section(agents, pb.JenkinsRoleType_JENKINS_ROLE_TYPE_AGENT, s.Roles.Agents)
	switch {
	case len(im.problems) > mostProblems:
		return nil, nil, errors.Join(append(im.problems[:mostProblems], fmt.Errorf("and %d more", len(im.problems)-mostProblems))...)
	case len(im.problems) > 0:
		return nil, nil, errors.Join(im.problems...)
	case len(im.objects) == 0:
		return nil, nil, errors.New("the roleBased strategy has no roles")
	}
	return im.objects, im.warnings, nil
}

type importer struct {
	namespace string
	templates []strategyTemplate
	names     map[string]bool

	objects  []*pb.Object
	warnings []string
	problems []error
}

func (im *importer) section(s section, roleType pb.JenkinsRoleType, roles []strategyRole) {
	for i, r := range roles {
		where := fmt.Sprintf("roles.%s[%d] (%.64q)", s, i, r.Name)
		if err := im.role(where, s, roleType, r); err != nil {
			im.problems = append(im.problems, fmt.Errorf("%s: %w", where, err))
		}
	}
}

func (im *importer) role(where string, s section, roleType pb.JenkinsRoleType, r strategyRole) error {
	if err := r.Unknown.refuse("name, description, pattern, templateName, permissions, entries, assignments"); err != nil {
		return err
	}
	name := im.name(s, r.Name)
	switch {
	case r.Name == "":
		return errors.New("it has no name")
	case strings.HasPrefix(r.Name, "@"):
		return errors.New("it is a macro, which no binding can express; remove it, and bind its subjects to a folder or a pattern")
	case im.names[name]:
		return errors.New("an earlier role has the same name, and Jenkins makes one role of the two; rename or remove one")
	}
	im.names[name] = true

	permissions, permissionsErr := im.permissions(where, s, r)
	subjects, subjectsErr := r.subjects()
	scope, scopeErr := r.scope(s)
	if err := errors.Join(permissionsErr, subjectsErr, scopeErr); err != nil {
		return err
	}
	role := &pb.Object{Name: name, Spec: &pb.Object_JenkinsRole{JenkinsRole: &pb.JenkinsRoleSpec{RoleType: roleType, Permissions: permissions}}}
	binding := &pb.Object{Name: name, Spec: &pb.Object_JenkinsRoleBinding{JenkinsRoleBinding: &pb.JenkinsRoleBindingSpec{
		RoleRef: name, Subjects: subjects, Controllers: &pb.ControllerScope{Namespaces: []string{im.namespace}}, JenkinsScope: scope,
	}}}
	im.objects = append(im.objects, role, binding)
	im.warnings = append(im.warnings, Warnings(role)...)
	return errors.Join(object.Validate(role), object.Validate(binding))
}

// name returns one that Kubernetes accepts. No part has a dot, so it is no other namespace's, and
// no built-in role's.
func (im *importer) name(s section, role string) string {
	plain := notInName.ReplaceAllString(strings.ToLower(role), "-")
	if plain = strings.Trim(plain[:min(len(plain), 100)], "-"); plain != role {
		sum := sha256.Sum256([]byte(role))
		plain = strings.TrimPrefix(fmt.Sprintf("%s-%x", plain, sum[:4]), "-")
	}
	return im.namespace + "." + string(s) + "." + plain
}

func (im *importer) permissions(where string, s section, r strategyRole) (ids []string, err error) {
	names := r.Permissions
	if r.Template != "" && s == items {
		i := slices.IndexFunc(im.templates, func(t strategyTemplate) bool { return t.Name == r.Template })
		if i < 0 {
			return nil, fmt.Errorf("there is no template %.64q among the permissionTemplates", r.Template)
		}
		names = im.templates[i].Permissions
	}
	for _, name := range names {
		if name, err = unescape(name); err != nil {
			return nil, err
		}
		if nameSyntax.MatchString(name) {
			ids = append(ids, permission(name).id())
		} else {
			im.warnings = append(im.warnings, fmt.Sprintf("%s: the permission %.253q is left out: Jenkins drops it too, since it is not written as Group/Name", where, name))
		}
	}
	return sorted(ids), nil
}

func (r strategyRole) subjects() (subjects []*pb.Subject, err error) {
	const user, group = pb.SubjectKind_SUBJECT_KIND_USER, pb.SubjectKind_SUBJECT_KIND_GROUP
	kinds := map[string][]pb.SubjectKind{"user": {user}, "group": {group}, "either": {user, group}}
	entries := r.Entries
	if len(entries) > 0 && len(r.Assignments) > 0 {
		return nil, errors.New("it has entries and assignments, of which Jenkins keeps only one; merge them into entries")
	}
	for _, name := range r.Assignments {
		entries = append(entries, map[string]string{"either": name})
	}
	for i, entry := range entries {
		keys := slices.Collect(maps.Keys(entry))
		if len(keys) != 1 || kinds[keys[0]] == nil {
			return nil, fmt.Errorf("entries[%d] must have exactly one of user, group and either", i)
		}
		name, err := unescape(entry[keys[0]])
		if err != nil {
			return nil, err
		}
		for _, kind := range kinds[keys[0]] {
			subjects = append(subjects, &pb.Subject{Kind: kind, Name: name})
		}
	}
	return subjects, nil
}

// scope is never a Folder, which would add the way to the folder and so give more than the file did.
func (r strategyRole) scope(s section) (*pb.JenkinsScope, error) {
	if s == global || r.Pattern == nil {
		return &pb.JenkinsScope{Type: pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_GLOBAL}, nil
	}
	pattern, err := unescape(*r.Pattern)
	if pattern == "" || strings.TrimSpace(pattern) != pattern {
		pattern = "(?:" + pattern + ")"
	}
	return &pb.JenkinsScope{Type: pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_PATTERN, Pattern: pattern}, err
}
