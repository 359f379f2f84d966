package jenkinsrbac

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// The names that Jenkins adds to those of the security realm.
const (
	// anonymous is the user who has not logged in. All others have its permissions too.
	anonymous     = "anonymous"
	authenticated = "authenticated"
	everyone      = "role_everyone"
)

// Question asks whether a user may do something to an item, to an agent, or with neither, to the
// controller as a whole.
type Question struct {
	// Permission is an id, or a name in JCasC.
	Permission  string
	User        string
	Groups      []string
	Item, Agent string
	// IgnoreCase says that the security realm ignores the case of names, and so role-strategy does.
	IgnoreCase bool
}

// Check refuses a question that no policy could answer.
func (q Question) Check() error {
	r := refusal.First(
		limits.CheckLine("permission", q.Permission, limits.Name),
		limits.CheckLine("user", q.User, limits.Name),
		limits.CheckOptional("agent", q.Agent, limits.Name),
	)
	for _, group := range q.Groups {
		r = refusal.First(r, limits.CheckLine("group", group, limits.Name))
	}
	if q.Item != "" {
		r = refusal.First(r, limits.CheckJob(q.Item))
	}
	switch {
	case r != nil:
		return errors.New(r.GetMessage())
	case q.Item != "" && q.Agent != "":
		return errors.New("ask about an item or an agent, not both")
	case strings.ContainsAny(q.Item+q.Agent, "\u2028\u2029"):
		return errors.New("the name has a Unicode line or paragraph separator, which Go and Java match differently")
	}
	return nil
}

// target is an item, an agent, or in the global section the controller.
type target struct {
	section section
	name    string
}

func (q Question) target() target {
	switch {
	case q.Item != "":
		return target{items, q.Item}
	case q.Agent != "":
		return target{agents, q.Agent}
	}
	return target{section: global}
}

func (t target) String() string {
	if t.section == global {
		return "the controller as a whole"
	}
	return fmt.Sprintf("the %s %q", strings.TrimSuffix(string(t.section), "s"), t.name)
}

// covers reports whether a role with this reach counts on t.
func (r reach) covers(t target) bool {
	if r.section == global || r.section != t.section {
		return r.section == global
	}
	pattern, err := object.CompilePattern(r.pattern)
	return err == nil && pattern.Matches(t.name) && !r.excludes(t.name)
}

// isAmong reports whether subjects include the asker.
func (q Question) isAmong(subjects []*pb.Subject) bool {
	same := func(a, b string) bool { return a == b || q.IgnoreCase && strings.EqualFold(a, b) }
	return slices.ContainsFunc(subjects, func(s *pb.Subject) bool {
		name := s.GetName()
		if s.GetKind() == pb.SubjectKind_SUBJECT_KIND_USER {
			return same(name, q.User) || same(name, anonymous)
		}
		return same(name, everyone) || same(name, authenticated) && !same(q.User, anonymous) ||
			slices.ContainsFunc(q.Groups, func(group string) bool { return same(name, group) })
	})
}

// permission reads the permission of a question: a known one in any case, or one that a role has.
func (p *Policy) permission(text string) (permission, error) {
	known := slices.Clone(retired)
	for _, f := range facts {
		known = append(known, f.name)
	}
	for _, name := range known {
		if strings.EqualFold(text, string(name)) || strings.EqualFold(text, name.id()) {
			return name, nil
		}
	}
	for _, b := range p.bindings {
		if b.definition != nil && slices.Contains(b.definition.permissions, permission(text)) {
			return permission(text), nil
		}
	}
	return "", fmt.Errorf("the permission %q is not known, and no role passes it to Jenkins; write one such as Job/Build or hudson.model.Item.Build", text)
}
