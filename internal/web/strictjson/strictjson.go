// Package strictjson decodes the request bodies of the REST API and of the mite.
//
// encoding/json alone would match a field in any case, keep the last of two, and replace bad UTF-8.
// A request could then act on another lock than the one that its sender named.
package strictjson

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	kjson "sigs.k8s.io/json"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/manifest/census"
	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Decode reads one JSON object into the struct T. It refuses unknown and duplicate fields at any
// depth, and the absence of a field of T that is not optional.
func Decode[T any](body []byte) (target T, r *pb.Refusal) {
	members, r := splitObject(body)
	if r != nil {
		return target, r
	}
	fields := Fields(reflect.TypeFor[T]())
	var keys []string
	for _, f := range fields {
		keys = append(keys, f.Key)
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if !slices.Contains(keys, key) {
			return target, Unknown("field", key, keys)
		}
	}
	// Each field is decoded on its own, so that every error can name its field.
	for _, f := range fields {
		switch value, given := members[f.Key]; {
		case string(value) == "null" && !f.Optional:
			// It would decode as an empty text, which for a lock's value means to delete it.
			r = refusal.Invalid("the field %s must be %s, not null", f.Key, describe(f.Type))
		case given:
			r = decodeField(f.Key, value, reflect.ValueOf(&target).Elem().FieldByIndex(f.Index))
		case !f.Optional:
			r = refusal.Invalid("the field %s is required", f.Key)
		}
		if r != nil {
			return target, r
		}
	}
	return target, nil
}

// Unknown refuses the name of a field or a parameter, and lists the names that would be right.
func Unknown(what, name string, choices []string) *pb.Refusal {
	if len(choices) == 0 {
		return refusal.Invalid("unknown %s %.64q; this call takes none", what, name)
	}
	return refusal.Invalid("unknown %s %.64q; the choices are %s", what, name, strings.Join(choices, ", "))
}

// Count refuses a body that has more values than any call takes. It decodes nothing.
func Count(body string) *pb.Refusal {
	excess := census.JSON(body, census.Bounds{Values: limits.BodyValues, Items: limits.BodyValues})
	switch {
	case excess == nil:
		return nil
	case excess.Field == "":
		return refusal.Invalid("in the body, %v", excess)
	}
	return refusal.Invalid("in the field %.64q, %v", excess.Field, excess)
}

func splitObject(body []byte) (members map[string]json.RawMessage, r *pb.Refusal) {
	text, err := plaintext.Decode(body)
	if err != nil {
		return nil, refusal.Invalid("in the body, %v", err)
	}
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil, refusal.Invalid("the body must be a JSON object")
	}
	if r := Count(text); r != nil {
		return nil, r
	}
	duplicates, err := kjson.UnmarshalStrict([]byte(text), &members)
	if err != nil {
		return nil, refusal.Invalid("the body is not JSON: %v", err)
	}
	if len(duplicates) > 0 {
		return nil, refusal.Invalid("the body has a %.100s; give it once", duplicates[0])
	}
	return members, nil
}

func decodeField(key string, value json.RawMessage, target reflect.Value) *pb.Refusal {
	strictErrors, err := kjson.UnmarshalStrict(value, target.Addr().Interface())
	err = cmp.Or(err, cmp.Or(strictErrors...))
	wrongType, isWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil:
		return nil
	case isWrongType && wrongType.Field != "":
		return refusal.Invalid("the field %s.%s must be %s", key, wrongType.Field, describe(wrongType.Type))
	case isWrongType && indirect(wrongType.Type) != indirect(target.Type()):
		return refusal.Invalid("each value in the field %s must be %s", key, describe(wrongType.Type))
	case isWrongType, indirect(target.Type()) == reflect.TypeFor[time.Time]():
		return refusal.Invalid("the field %s must be %s", key, describe(target.Type()))
	}
	return refusal.Invalid("in the field %s: %.300s", key, err)
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// describe says how a value of the type is written in JSON.
func describe(t reflect.Type) string {
	if indirect(t) == reflect.TypeFor[time.Time]() {
		return "a time with its zone, such as 2030-01-31T18:00:00Z"
	}
	switch indirect(t).Kind() {
	case reflect.String:
		return "a JSON string"
	case reflect.Bool:
		return "true or false"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	default:
		return "a whole number within its bounds"
	}
}
