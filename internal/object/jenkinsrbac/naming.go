package jenkinsrbac

import (
	"fmt"
	"slices"
)

// NamingLabel says, with the value roleBased, that a controller has role-strategy's projectNamingStrategy. It
// counts on the cell's Placement, and on any binding for the cell. That strategy gives Job/Create everywhere
// to whoever has it in an item role, and then checks the new item's name against the role's pattern.
const NamingLabel = "varroa.dev/project-naming-strategy"

func (p *Policy) hasRoleNaming() bool {
	const roleBased = "roleBased"
	return p.placement.GetLabels()[NamingLabel] == roleBased || slices.ContainsFunc(p.bindings, func(b *binding) bool {
		return b.elsewhere == "" && b.source.GetLabels()[NamingLabel] == roleBased
	})
}

// withNaming amends the answer to a question about Job/Create, for an asker who has that only in item roles.
func (p *Policy) withNaming(q Question, plain Answer) Answer {
	if q.Agent != "" || p.holds(q, jobCreate, target{section: global}).Allowed {
		return plain
	}
	var makers []*binding
	var patterns []string
	for _, b := range p.bindings {
		if b.reach.section == items && len(b.roles) > 0 && slices.Contains(b.roles[0].permissions, jobCreate) &&
			q.isAmong(b.subjects) {
			makers, patterns = append(makers, b), append(patterns, b.reach.pattern)
		}
	}
	if len(makers) == 0 || p.obstacle(q, jobCreate) != "" {
		return plain
	}
	names := fmt.Sprintf("for a new item whose full name matches one of %#q", sorted(patterns))
	if p.hasRoleNaming() {
		a := makers[0].answer("", fmt.Sprintf("%s grants %s, but only %s", makers[0], jobCreate, names))
		a.Notes = []string{"this assumes the roleBased projectNamingStrategy, as the label " + NamingLabel + " says"}
		return a
	}
	if !plain.Allowed {
		plain.Notes = append(plain.Notes, fmt.Sprintf("with the roleBased projectNamingStrategy, Jenkins allows it %s; "+
			"if it has that, label the cell's Placement %s: roleBased", names, NamingLabel))
	}
	return plain
}
