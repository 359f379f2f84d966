// Package object holds what the server and the manifest reader both know of a configuration
// object: its kind, and what makes it valid. It is pure, and sees no stored state.
package object

import (
	"fmt"
	"strings"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Kinds returns every kind of object.
func Kinds() []pb.Kind {
	return []pb.Kind{pb.Kind_KIND_TEAM, pb.Kind_KIND_PLACEMENT}
}

// KindOf returns the kind of o, or KIND_UNSPECIFIED if it has no spec.
func KindOf(o *pb.Object) pb.Kind {
	switch o.GetSpec().(type) {
	case *pb.Object_Team:
		return pb.Kind_KIND_TEAM
	case *pb.Object_Placement:
		return pb.Kind_KIND_PLACEMENT
	default:
		return pb.Kind_KIND_UNSPECIFIED
	}
}

// KindName returns a kind as a manifest spells it, such as "Team", or "object" if it is unknown.
func KindName(kind pb.Kind) string {
	switch kind {
	case pb.Kind_KIND_TEAM:
		return "Team"
	case pb.Kind_KIND_PLACEMENT:
		return "Placement"
	default:
		return "object"
	}
}

// ParseKind reads a kind as people type it: in any case, singular or plural.
func ParseKind(word string) (pb.Kind, error) {
	var names []string
	for _, kind := range Kinds() {
		name := KindName(kind)
		if strings.EqualFold(word, name) || strings.EqualFold(word, name+"s") {
			return kind, nil
		}
		names = append(names, name)
	}
	return pb.Kind_KIND_UNSPECIFIED, fmt.Errorf("unknown kind %.64q; the choices are %s", word, strings.Join(names, ", "))
}
