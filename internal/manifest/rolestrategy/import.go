// Package rolestrategy turns the JCasC of Jenkins's role-strategy plugin into JenkinsRoles and their bindings.
package rolestrategy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// mostProblems bounds the roles that one error tells of.
const mostProblems = 20

const namespacePattern = `[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?`

var (
	namespaceSyntax  = regexp.MustCompile(`^` + namespacePattern + `$`)
	importedName     = regexp.MustCompile(`^(` + namespacePattern + `)\.(?:global|items|agents)\.[a-z0-9-]+$`)
	notInName        = regexp.MustCompile(`[^a-z0-9]+`)
	permissionSyntax = regexp.MustCompile(`^[^/]+/[^/]+$`)
)

// Options say how to import.
type Options struct {
	// Namespace is that of the controllers that get the roles.
	Namespace string
	// Variables has the values of ${NAME}. They are never sought in the environment, which is not Jenkins's.
	Variables map[string]string
	// SkipUnsupported leaves out a role whose meaning cannot be kept, with a warning.
	SkipUnsupported bool
}

// CheckNamespace refuses what Kubernetes would not take for the name of a namespace.
func CheckNamespace(name string) error {
	if !namespaceSyntax.MatchString(name) {
		return fmt.Errorf("%.64q is not a namespace: use up to 63 lower-case letters, digits and inner hyphens", name)
	}
	return nil
}

// NamespaceOf returns the namespace of an import that could have given an object this name, or "".
func NamespaceOf(name string) string {
	if match := importedName.FindStringSubmatch(name); match != nil {
		return match[1]
	}
	return ""
}

// Import returns a JenkinsRole and a JenkinsRoleBinding for each role in the documents of a file, which
// give the same access on the controllers of a namespace. If it cannot keep a role's meaning it returns
// no objects, and an error that names the role.
func Import(documents []manifest.Value, options Options) (objects []*pb.Object, warnings []string, err error) {
	if err := CheckNamespace(options.Namespace); err != nil {
		return nil, nil, err
	}
	im := importer{Options: options, names: map[string]bool{}, used: map[string]bool{}, warned: map[string]bool{}}
	var s strategy
	if s, im.templated, err = readStrategy(documents); err != nil {
		return nil, nil, err
	}
	if im.roleNaming, err = hasRoleNaming(documents); err != nil {
		return nil, nil, err
	}
	im.templates = s.Templates
	im.section(section{"global", pb.JenkinsRoleType_JENKINS_ROLE_TYPE_GLOBAL}, s.Roles.Global)
	im.section(section{"items", pb.JenkinsRoleType_JENKINS_ROLE_TYPE_ITEM}, s.Roles.Items)
	im.section(section{"agents", pb.JenkinsRoleType_JENKINS_ROLE_TYPE_AGENT}, s.Roles.Agents)
	if err := im.failure(); err != nil {
		return nil, nil, err
	}
	for _, problem := range im.problems {
		im.warnf("left out %v", problem)
	}
	for _, name := range slices.Sorted(maps.Keys(im.Variables)) {
		if !im.used[name] {
			im.warnf("no role has the variable %.64q", name)
		}
	}
	return im.objects, im.warnings, nil
}

type importer struct {
	Options
	templates             []template
	templated, roleNaming bool
	// names has those of the objects so far, used the variables, and warned the warnings.
	names, used, warned map[string]bool

	objects  []*pb.Object
	warnings []string
	problems []error
}

// section is one of role-strategy's lists of roles.
type section struct {
	key      string
	roleType pb.JenkinsRoleType
}

func (im *importer) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !im.warned[warning] {
		im.warned[warning] = true
		im.warnings = append(im.warnings, warning)
	}
}

func (im *importer) failure() error {
	if len(im.objects) > 0 && (len(im.problems) == 0 || im.SkipUnsupported) {
		return nil
	}
	if len(im.problems) == 0 {
		return errors.New("the roleBased strategy has no roles")
	}
	problems := slices.Clone(im.problems[:min(len(im.problems), mostProblems)])
	if more := len(im.problems) - len(problems); more > 0 {
		problems = append(problems, fmt.Errorf("and %d more", more))
	}
	if len(im.objects) > 0 {
		problems = append(problems, errors.New("to import only the other roles, add --skip-unsupported"))
	}
	return errors.Join(problems...)
}

func (im *importer) section(s section, roles []role) {
	for i, r := range roles {
		where := fmt.Sprintf("roles.%s[%d] (%.64q)", s.key, i, r.Name)
		if err := im.role(where, s, r); err != nil {
			im.problems = append(im.problems, fmt.Errorf("%s: %w", where, err))
		}
	}
}

func (im *importer) role(where string, s section, r role) error {
	name := im.name(s, r.Name)
	taken := im.names[name]
	im.names[name] = true
	if err := r.Unknown.refuse("name, description, pattern, templateName, permissions, entries, assignments"); err != nil {
		return err
	}
	// A name grants nothing unless it is a macro, so it may keep a variable that has no value.
	expanded, _ := im.expand(r.Name)
	switch {
	case r.Name == "":
		return errors.New("it has no name")
	case strings.HasPrefix(r.Name, "@"), strings.HasPrefix(expanded, "@"):
		return errors.New("it is a macro, which no binding can express; bind its subjects to a folder or a pattern instead")
	case taken:
		return errors.New("an earlier role has the same name, and Jenkins makes one role of the two; rename or remove one")
	}

	permissions, permissionsErr := im.permissions(where, s, r)
	subjects, subjectsErr := im.subjects(where, r)
	scope, scopeErr := im.scope(s, r)
	if err := errors.Join(permissionsErr, subjectsErr, scopeErr); err != nil {
		return err
	}
	definition := &pb.Object{Name: name, Spec: &pb.Object_JenkinsRole{JenkinsRole: &pb.JenkinsRoleSpec{
		RoleType: s.roleType, Permissions: permissions,
	}}}
	binding := &pb.Object{Name: name, Spec: &pb.Object_JenkinsRoleBinding{JenkinsRoleBinding: &pb.JenkinsRoleBindingSpec{
		RoleRef: name, Subjects: subjects, JenkinsScope: scope,
		Controllers: &pb.ControllerScope{Namespaces: []string{im.Namespace}},
	}}}
	if im.roleNaming && s.roleType == pb.JenkinsRoleType_JENKINS_ROLE_TYPE_ITEM {
		binding.Labels = map[string]string{jenkinsrbac.NamingLabel: roleBased}
	}
	if err := errors.Join(object.Validate(definition), object.Validate(binding)); err != nil {
		return err
	}
	im.objects = append(im.objects, definition, binding)
	im.warnings = append(im.warnings, jenkinsrbac.Warnings(definition)...)
	return nil
}

// name returns one that Kubernetes accepts. No part has a dot, so it is no other namespace's, and
// no built-in role's.
func (im *importer) name(s section, role string) string {
	plain := notInName.ReplaceAllString(strings.ToLower(role), "-")
	if plain = strings.Trim(plain[:min(len(plain), 100)], "-"); plain != role {
		sum := sha256.Sum256([]byte(role))
		plain = strings.TrimPrefix(fmt.Sprintf("%s-%x", plain, sum[:4]), "-")
	}
	return im.Namespace + "." + s.key + "." + plain
}

func (im *importer) permissions(where string, s section, r role) (ids []string, err error) {
	names := r.Permissions
	if r.Template != "" && s.roleType == pb.JenkinsRoleType_JENKINS_ROLE_TYPE_ITEM {
		i := slices.IndexFunc(im.templates, func(t template) bool { return t.Name == r.Template })
		if i < 0 {
			return nil, fmt.Errorf("there is no template %.64q among the permissionTemplates", r.Template)
		}
		names = im.templates[i].Permissions
	}
	for _, name := range names {
		if name, err = im.expand(name); err != nil {
			return nil, err
		}
		if permissionSyntax.MatchString(name) {
			ids = append(ids, jenkinsrbac.PermissionID(name))
		} else {
			im.warnf("%s: the permission %.253q is left out: Jenkins drops it too, since it is not written as Group/Name",
				where, name)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func (im *importer) subjects(where string, r role) (subjects []*pb.Subject, err error) {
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
		name, err := im.expand(entry[keys[0]])
		if err != nil {
			return nil, err
		}
		if name == "" {
			im.warnf("%s: the entry %.64q is left out: its name is empty, which is nobody's", where, entry[keys[0]])
			continue
		}
		for _, kind := range kinds[keys[0]] {
			subjects = append(subjects, &pb.Subject{Kind: kind, Name: name})
		}
	}
	return subjects, nil
}

// scope is never a Folder, which would add the way to the folder and so give more than the file did.
func (im *importer) scope(s section, r role) (*pb.JenkinsScope, error) {
	if s.roleType == pb.JenkinsRoleType_JENKINS_ROLE_TYPE_GLOBAL || r.Pattern == nil {
		return &pb.JenkinsScope{Type: pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_GLOBAL}, nil
	}
	pattern, err := im.expand(*r.Pattern)
	if len(pattern) <= limits.Path {
		pattern = portable(pattern)
	}
	if pattern == "" || strings.TrimSpace(pattern) != pattern {
		pattern = "(?:" + pattern + ")"
	}
	return &pb.JenkinsScope{Type: pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_PATTERN, Pattern: pattern}, err
}
