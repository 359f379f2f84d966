package object

import (
	"cmp"
	"slices"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func checkControllers(path string, scope *pb.ControllerScope) *FieldError {
	return cmp.Or(
		names(path+".namespaces", "namespace", scope.GetNamespaces()),
		checkLabels(path+".controllerSelector.matchLabels", scope.GetSelector().GetMatchLabels()),
		each(path+".controllerSelector.matchExpressions", scope.GetSelector().GetMatchExpressions(), checkRequirement),
	)
}

func checkRequirement(r *pb.LabelRequirement) *FieldError {
	switch r.GetOperator() {
	case pb.LabelOperator_LABEL_OPERATOR_IN, pb.LabelOperator_LABEL_OPERATOR_NOT_IN:
		if len(r.GetValues()) == 0 {
			return flawed(".values", "In and NotIn need at least one value")
		}
	case pb.LabelOperator_LABEL_OPERATOR_EXISTS, pb.LabelOperator_LABEL_OPERATOR_DOES_NOT_EXIST:
		if len(r.GetValues()) > 0 {
			return flawed(".values", "Exists and DoesNotExist take no values")
		}
	default:
		return flawed(".operator", "it is missing or unknown; the choices are In, NotIn, Exists, DoesNotExist")
	}
	return cmp.Or(
		line(".key", "label key", r.GetKey(), labelKey),
		each(".values", r.GetValues(), func(value string) *FieldError {
			return at("", limits.CheckOptional("label value", value, limits.Name))
		}),
	)
}

// Selects reports whether a scope covers the cell of a Placement. A nil scope covers every cell.
func Selects(scope *pb.ControllerScope, placement *pb.Object) bool {
	if namespaces := scope.GetNamespaces(); len(namespaces) > 0 && !slices.Contains(namespaces, placement.GetPlacement().GetNamespace()) {
		return false
	}
	labels := placement.GetLabels()
	for key, want := range scope.GetSelector().GetMatchLabels() {
		if value, set := labels[key]; !set || value != want {
			return false
		}
	}
	for _, r := range scope.GetSelector().GetMatchExpressions() {
		if !meets(labels, r) {
			return false
		}
	}
	return true
}

func meets(labels map[string]string, r *pb.LabelRequirement) bool {
	value, set := labels[r.GetKey()]
	switch r.GetOperator() {
	case pb.LabelOperator_LABEL_OPERATOR_IN:
		return set && slices.Contains(r.GetValues(), value)
	case pb.LabelOperator_LABEL_OPERATOR_NOT_IN:
		return !set || !slices.Contains(r.GetValues(), value)
	case pb.LabelOperator_LABEL_OPERATOR_EXISTS:
		return set
	case pb.LabelOperator_LABEL_OPERATOR_DOES_NOT_EXIST:
		return !set
	default:
		return false
	}
}
