package object_test

import (
	"testing"

	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestSelects(t *testing.T) {
	placement := &pb.Object{Labels: map[string]string{"tier": "gold"}, Spec: &pb.Object_Placement{Placement: &pb.PlacementSpec{Namespace: "a"}}}
	labelled := func(key, value string, namespaces ...string) *pb.ControllerScope {
		return &pb.ControllerScope{Namespaces: namespaces, Selector: &pb.LabelSelector{MatchLabels: map[string]string{key: value}}}
	}
	where := func(key string, operator pb.LabelOperator, values ...string) *pb.ControllerScope {
		return &pb.ControllerScope{Selector: &pb.LabelSelector{MatchExpressions: []*pb.LabelRequirement{{Key: key, Operator: operator, Values: values}}}}
	}
	const (
		in, notIn      = pb.LabelOperator_LABEL_OPERATOR_IN, pb.LabelOperator_LABEL_OPERATOR_NOT_IN
		exists, absent = pb.LabelOperator_LABEL_OPERATOR_EXISTS, pb.LabelOperator_LABEL_OPERATOR_DOES_NOT_EXIST
	)
	for want, scopes := range map[bool][]*pb.ControllerScope{
		true: {
			nil, {}, {Namespaces: []string{"b", "a"}}, labelled("tier", "gold", "a"),
			where("tier", in, "tin", "gold"), where("tier", notIn, "tin"), where("zone", notIn, ""), where("tier", exists), where("zone", absent),
		},
		false: {
			{Namespaces: []string{"b"}}, labelled("tier", "gold", "b"), labelled("tier", "tin", "a"), labelled("zone", ""),
			where("zone", in, ""), where("tier", notIn, "gold"), where("zone", exists), where("tier", absent), where("tier", 99),
		},
	} {
		for _, scope := range scopes {
			if object.Selects(scope, placement) != want {
				t.Errorf("%v: want %t", scope, want)
			}
		}
	}
}
