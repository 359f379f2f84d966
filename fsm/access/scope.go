package access

import (
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/object/glob"
)

// scope is where a binding applies. At most one of its parts is set; with none it is the fleet.
type scope struct {
	controllers *stored.ControllerScope
	tenants     []*stored.TenantScope
}

func scopeOf(binding *stored.Object) scope {
	if b := binding.GetJenkinsRoleBinding(); b != nil {
		return scope{controllers: b.Controllers}
	}
	b := binding.GetVarroaRoleBinding()
	return scope{b.GetControllers(), b.GetTenants()}
}

func tenantScope(tenant string, jobs ...string) scope {
	return scope{tenants: []*stored.TenantScope{{Name: tenant, Jobs: jobs}}}
}

func (s scope) fleet() bool { return s.controllers == nil && len(s.tenants) == 0 }

// gives returns the permissions that mean something in a scope of this sort.
func (s scope) gives() Permission {
	switch {
	case s.fleet():
		return Everything
	case s.controllers != nil:
		return onControllers
	}
	return onTenants
}

// selects reports whether the scope has a cell. One with no Placement is only in the fleet.
func (s scope) selects(cell *stored.Object) bool {
	c := s.controllers
	if c == nil || cell == nil {
		return s.fleet()
	}
	if len(c.Namespaces) > 0 && !slices.Contains(c.Namespaces, cell.GetPlacement().GetNamespace()) {
		return false
	}
	for _, want := range c.Selector.GetMatchLabels() {
		if value, set := label(cell, want.Key); !set || value != want.Value {
			return false
		}
	}
	for _, r := range c.Selector.GetMatchExpressions() {
		if value, set := label(cell, r.Key); !meets(r, value, set) {
			return false
		}
	}
	return true
}

func label(o *stored.Object, key string) (value string, set bool) {
	i, set := slices.BinarySearchFunc(o.Labels, key, func(l *stored.Label, key string) int { return strings.Compare(l.Key, key) })
	if set {
		value = o.Labels[i].Value
	}
	return value, set
}

func meets(r *stored.LabelRequirement, value string, set bool) bool {
	switch r.Operator {
	case stored.LabelOperator_LABEL_OPERATOR_IN:
		return set && slices.Contains(r.Values, value)
	case stored.LabelOperator_LABEL_OPERATOR_NOT_IN:
		return !set || !slices.Contains(r.Values, value)
	case stored.LabelOperator_LABEL_OPERATOR_EXISTS:
		return set
	case stored.LabelOperator_LABEL_OPERATOR_DOES_NOT_EXIST:
		return !set
	default:
		return false
	}
}

// containsCells reports whether the scope has every cell that inner could ever select. Comparing
// today's cells would not do: a selector that matches nothing now may match anything tomorrow.
func (s scope) containsCells(inner *stored.ControllerScope) bool {
	outer := s.controllers
	if outer == nil || inner == nil {
		return s.fleet()
	}
	if len(outer.Namespaces) > 0 && (len(inner.Namespaces) == 0 || !subset(inner.Namespaces, outer.Namespaces)) {
		return false
	}
	given := requirements(inner.Selector)
	for _, wanted := range requirements(outer.Selector) {
		if !slices.ContainsFunc(given, func(r *stored.LabelRequirement) bool { return implies(r, wanted) }) {
			return false
		}
	}
	return true
}

func requirements(selector *stored.LabelSelector) []*stored.LabelRequirement {
	all := slices.Clone(selector.GetMatchExpressions())
	for _, l := range selector.GetMatchLabels() {
		all = append(all, &stored.LabelRequirement{Key: l.Key, Operator: stored.LabelOperator_LABEL_OPERATOR_IN, Values: []string{l.Value}})
	}
	return all
}

// implies reports whether all labels that meet a also meet b.
func implies(a, b *stored.LabelRequirement) bool {
	if a.Key != b.Key {
		return false
	}
	switch a.Operator {
	case stored.LabelOperator_LABEL_OPERATOR_IN:
		return !slices.ContainsFunc(a.Values, func(value string) bool { return !meets(b, value, true) })
	case stored.LabelOperator_LABEL_OPERATOR_DOES_NOT_EXIST:
		return meets(b, "", false)
	default:
		return a.Operator == b.Operator && subset(b.Values, a.Values)
	}
}

func subset(inner, outer []string) bool {
	return !slices.ContainsFunc(inner, func(s string) bool { return !slices.Contains(outer, s) })
}

const everyJob = "**"

// containsGlob reports whether outer surely matches every job that inner does.
func containsGlob(outer, inner string) bool {
	if !strings.ContainsAny(inner, "*?") {
		return glob.Match(outer, inner)
	}
	prefix, open := strings.CutSuffix(outer, everyJob)
	return outer == inner || open && !strings.ContainsAny(prefix, "*?") && strings.HasPrefix(inner, prefix)
}
