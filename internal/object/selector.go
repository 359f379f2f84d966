package object

import (
	"cmp"
	"maps"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/object/selector"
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
	cell := selector.Cell{
		Namespace: placement.GetPlacement().GetNamespace(),
		Label: func(key string) (string, bool) {
			value, set := placement.GetLabels()[key]
			return value, set
		},
	}
	s := scope.GetSelector()
	return selector.Selects(cell, scope.GetNamespaces(), maps.All(s.GetMatchLabels()), s.GetMatchExpressions())
}
