// Package selector decides whether the scope of a role binding selects a cell, by the cell's
// namespace and labels. It is generic because a scope comes in two forms: the API's and the stored one.
//
// The state machine decides permissions with it, so its results must never change.
package selector

import (
	"iter"
	"slices"
)

// The values of LabelOperator, which are the same in both forms.
const (
	In = iota + 1
	NotIn
	Exists
	DoesNotExist
)

// Requirement is one of a selector's matchExpressions.
type Requirement[Operator ~int32] interface {
	GetKey() string
	GetOperator() Operator
	GetValues() []string
}

// Cell is what a scope selects by.
type Cell struct {
	Namespace string
	Label     func(key string) (value string, set bool)
}

// Selects reports whether a cell meets all three parts of a scope. An empty part sets no limit.
func Selects[R Requirement[O], O ~int32](
	cell Cell, namespaces []string, matchLabels iter.Seq2[string, string], matchExpressions []R,
) bool {
	if len(namespaces) > 0 && !slices.Contains(namespaces, cell.Namespace) {
		return false
	}
	for key, want := range matchLabels {
		if value, set := cell.Label(key); !set || value != want {
			return false
		}
	}
	for _, r := range matchExpressions {
		if value, set := cell.Label(r.GetKey()); !Meets(r, value, set) {
			return false
		}
	}
	return true
}

// Meets reports whether a label's value, or its absence, meets a requirement.
func Meets[R Requirement[O], O ~int32](r R, value string, set bool) bool {
	switch r.GetOperator() {
	case In:
		return set && slices.Contains(r.GetValues(), value)
	case NotIn:
		return !set || !slices.Contains(r.GetValues(), value)
	case Exists:
		return set
	case DoesNotExist:
		return !set
	default:
		return false
	}
}
