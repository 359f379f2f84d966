// Package object holds what the server and the manifest reader both know of a configuration
// object: its kind, and what makes it valid. It is pure, and sees no stored state.
package object

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// kindNames has each kind as a manifest spells it.
var kindNames = map[pb.Kind]string{
	pb.Kind_KIND_TEAM:                 "Team",
	pb.Kind_KIND_PLACEMENT:            "Placement",
	pb.Kind_KIND_VARROA_ROLE:          "VarroaRole",
	pb.Kind_KIND_VARROA_ROLE_BINDING:  "VarroaRoleBinding",
	pb.Kind_KIND_JENKINS_ROLE:         "JenkinsRole",
	pb.Kind_KIND_JENKINS_ROLE_BINDING: "JenkinsRoleBinding",
}

// Kinds returns every kind of object.
func Kinds() []pb.Kind { return slices.Sorted(maps.Keys(kindNames)) }

// KindOf returns the kind of o, or KIND_UNSPECIFIED if it has no spec.
func KindOf(o *pb.Object) pb.Kind {
	switch o.GetSpec().(type) {
	case *pb.Object_Team:
		return pb.Kind_KIND_TEAM
	case *pb.Object_Placement:
		return pb.Kind_KIND_PLACEMENT
	case *pb.Object_VarroaRole:
		return pb.Kind_KIND_VARROA_ROLE
	case *pb.Object_VarroaRoleBinding:
		return pb.Kind_KIND_VARROA_ROLE_BINDING
	case *pb.Object_JenkinsRole:
		return pb.Kind_KIND_JENKINS_ROLE
	case *pb.Object_JenkinsRoleBinding:
		return pb.Kind_KIND_JENKINS_ROLE_BINDING
	default:
		return pb.Kind_KIND_UNSPECIFIED
	}
}

// KindName returns a kind as a manifest spells it, such as "Team", or "object" if it is unknown.
func KindName(kind pb.Kind) string { return cmp.Or(kindNames[kind], "object") }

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
