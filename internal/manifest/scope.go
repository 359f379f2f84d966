package manifest

import pb "github.com/varroa-fleet/recorder/rpc/recorderv1"

// scope is a struct whose lists narrow a grant. A stored object cannot tell an empty list from none,
// so one that a template left empty would grant everywhere.
type scope interface {
	// emptied returns the field that does so, or "".
	emptied() string
}

func isEmptied[T any](list []T) bool { return list != nil && len(list) == 0 }

type controllerScope struct {
	Namespaces []string       `json:"namespaces,omitempty" yaml:"namespaces,omitempty"`
	Selector   *labelSelector `json:"controllerSelector,omitempty" yaml:"controllerSelector,omitempty"`
}

func (s controllerScope) emptied() string {
	if isEmptied(s.Namespaces) && s.Selector == nil {
		return "namespaces"
	}
	return ""
}

type bindingScope struct {
	Namespaces []string       `json:"namespaces,omitempty" yaml:"namespaces,omitempty"`
	Selector   *labelSelector `json:"controllerSelector,omitempty" yaml:"controllerSelector,omitempty"`
	Tenants    []tenantScope  `json:"tenants,omitempty" yaml:"tenants,omitempty"`
}

func (s bindingScope) controllers() controllerScope {
	return controllerScope{Namespaces: s.Namespaces, Selector: s.Selector}
}

func (s bindingScope) emptied() string {
	switch {
	case len(s.Tenants) > 0 || s.controllers().store() != nil:
		return ""
	case isEmptied(s.Tenants):
		return "tenants"
	}
	return s.controllers().emptied()
}

type tenantScope struct {
	Name string   `json:"name" yaml:"name"`
	Jobs []string `json:"jobs,omitempty" yaml:"jobs,omitempty"`
}

func (s tenantScope) emptied() string {
	if isEmptied(s.Jobs) {
		return "jobs"
	}
	return ""
}

type labelSelector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty" yaml:"matchLabels,omitempty"`
	MatchExpressions []requirement     `json:"matchExpressions,omitempty" yaml:"matchExpressions,omitempty"`
}

type requirement struct {
	Key      string        `json:"key" yaml:"key"`
	Operator labelOperator `json:"operator" yaml:"operator"`
	Values   []string      `json:"values,omitempty" yaml:"values,omitempty"`
}

func loadControllers(stored *pb.ControllerScope) controllerScope {
	s := controllerScope{Namespaces: stored.GetNamespaces()}
	// A scope with nothing in it is written as an empty selector, to keep it apart from no scope.
	if stored.GetSelector() == nil && (stored == nil || len(s.Namespaces) > 0) {
		return s
	}
	s.Selector = &labelSelector{MatchLabels: stored.GetSelector().GetMatchLabels()}
	for _, r := range stored.GetSelector().GetMatchExpressions() {
		s.Selector.MatchExpressions = append(s.Selector.MatchExpressions,
			requirement{Key: r.GetKey(), Operator: spell[labelOperator](r.GetOperator()), Values: r.GetValues()})
	}
	return s
}

func (s controllerScope) store() *pb.ControllerScope {
	if len(s.Namespaces) == 0 && s.Selector == nil {
		return nil
	}
	stored := &pb.ControllerScope{Namespaces: s.Namespaces}
	if s.Selector != nil {
		stored.Selector = &pb.LabelSelector{MatchLabels: s.Selector.MatchLabels}
		for _, r := range s.Selector.MatchExpressions {
			stored.Selector.MatchExpressions = append(stored.Selector.MatchExpressions,
				&pb.LabelRequirement{Key: r.Key, Operator: number[pb.LabelOperator](r.Operator), Values: r.Values})
		}
	}
	return stored
}
