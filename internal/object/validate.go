package object

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// labelKey bounds a label's key as Kubernetes does: a prefix, a slash and 63 bytes.
const labelKey = limits.Name + 1 + 63

// FieldError is a flaw in one object.
type FieldError struct {
	// Path is the field as a manifest has it, such as spec.pipelines.exports[1].callers. It is
	// empty for a flaw of the whole object.
	Path    string
	Problem string
}

func (e *FieldError) Error() string {
	if e.Path == "" {
		return e.Problem
	}
	return e.Path + ": " + e.Problem
}

func flawed(path, format string, args ...any) *FieldError {
	return &FieldError{Path: path, Problem: fmt.Sprintf(format, args...)}
}

// at places a refusal from limits at a field. It returns nil for nil.
func at(path string, r *pb.Refusal) *FieldError {
	if r == nil {
		return nil
	}
	return &FieldError{Path: path, Problem: r.GetMessage()}
}

// line checks a name or a glob, which the message calls what.
func line(path, what, value string, limit int) *FieldError {
	if r := limits.CheckLine(what, value, limit); r != nil {
		return at(path, r)
	}
	// Pasted from a word processor. To YAML the quotes are letters, so the export would quietly
	// grant nothing.
	if strings.IndexAny(value, "“”‘’„") == 0 && strings.TrimRight(value, "“”‘’") != value {
		return flawed(path, "the %s %q is in typographic quotes; use straight ones", what, value)
	}
	if strings.TrimSpace(value) != value {
		return flawed(path, "the %s %q begins or ends with a space", what, value)
	}
	return nil
}

// each checks the items of the list at path. Check gives paths relative to the item.
func each[T any](path string, items []T, check func(T) *FieldError) *FieldError {
	for i, item := range items {
		if flaw := check(item); flaw != nil {
			flaw.Path = fmt.Sprintf("%s[%d]%s", path, i, flaw.Path)
			return flaw
		}
	}
	return nil
}

// names checks a list of names, which the message calls what.
func names(path, what string, values []string) *FieldError {
	return each(path, values, func(value string) *FieldError {
		if strings.Contains(value, ",") {
			return flawed("", "the %s %q has a comma; make each name an item of the list", what, value)
		}
		return line("", what, value, limits.Name)
	})
}

// Size returns the bytes that o counts for against the limits: its encoding, less the fields
// that the recorder sets.
func Size(o *pb.Object) int {
	return (&pb.Object{Name: o.GetName(), Labels: o.GetLabels(), Spec: o.GetSpec()}).SizeVT()
}

// Describe names an object for a message, as in: Team "platform".
func Describe(o *pb.Object) string {
	if o.GetName() == "" {
		return KindName(KindOf(o))
	}
	return fmt.Sprintf("%s %.253q", KindName(KindOf(o)), o.GetName())
}

// Validate checks all that can be known from o alone. The error names the object, wraps a
// *FieldError, and is the same each time for the same object.
func Validate(o *pb.Object) error { return validate(o, new(int)) }

// validate adds to steps the work that is not in proportion to the object's size.
func validate(o *pb.Object, steps *int) error {
	flaw := check(o)
	if rules := o.GetTeam().GetLocks(); flaw == nil && rules != nil {
		flaw = checkLockRules(o.GetTeam(), steps)
	}
	if flaw != nil {
		return fmt.Errorf("%s: %w", Describe(o), flaw)
	}
	return nil
}

func check(o *pb.Object) *FieldError {
	if size := Size(o); size > limits.Object {
		return flawed("", "it has %d bytes; the limit for one object is %d KiB", size, limits.Object>>10)
	}
	return cmp.Or(
		line("metadata.name", "name", o.GetName(), limits.Name),
		checkLabels("metadata.labels", o.GetLabels()),
		checkSpec(o),
	)
}

func checkLabels(path string, labels map[string]string) *FieldError {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if flaw := at(path, limits.CheckLine("label key", key, labelKey)); flaw != nil {
			return flaw
		}
		if flaw := at(path+"."+key, limits.CheckOptional("label value", labels[key], limits.Name)); flaw != nil {
			return flaw
		}
	}
	return nil
}

func checkSpec(o *pb.Object) *FieldError {
	switch KindOf(o) {
	case pb.Kind_KIND_TEAM:
		return checkTeam(o.GetTeam())
	case pb.Kind_KIND_PLACEMENT:
		return checkPlacement(o.GetPlacement())
	case pb.Kind_KIND_VARROA_ROLE:
		return checkVarroaRole(o.GetVarroaRole())
	case pb.Kind_KIND_VARROA_ROLE_BINDING:
		return checkVarroaRoleBinding(o.GetVarroaRoleBinding())
	case pb.Kind_KIND_JENKINS_ROLE:
		return checkJenkinsRole(o.GetJenkinsRole())
	case pb.Kind_KIND_JENKINS_ROLE_BINDING:
		return checkJenkinsRoleBinding(o.GetJenkinsRoleBinding())
	default:
		return flawed("spec", "it is missing, or of a kind that this version does not know")
	}
}

// ValidateAll checks the objects of one apply: there is at least one, each is valid, none comes
// twice, and together they are within the limit.
func ValidateAll(objects []*pb.Object) error {
	if len(objects) == 0 {
		return errors.New("there are no objects to apply")
	}
	seen := make(map[string]int)
	total, steps := 0, 0
	for i, o := range objects {
		if err := validate(o, &steps); err != nil {
			return err
		}
		if steps > limits.ApplySteps {
			return errors.New("the Teams have more pool members and policies than one apply can check; apply them in parts")
		}
		id := Describe(o) // which has the whole of a valid name
		if first, twice := seen[id]; twice {
			return fmt.Errorf("%s is given twice, as objects %d and %d; keep one", id, first+1, i+1)
		}
		seen[id] = i
		if total += Size(o); total > limits.Apply {
			return fmt.Errorf("the objects pass the limit of %d MiB for one apply; apply them in parts", limits.Apply>>20)
		}
	}
	return nil
}
