package strictjson

import (
	"reflect"
	"slices"
	"strings"
)

// Field is a field of a struct, as a member of a JSON object.
type Field struct {
	reflect.StructField
	Key string
	// Optional is set by omitempty or omitzero in the json tag.
	Optional bool
}

// Fields lists a struct's fields, with those of embedded structs in their place.
func Fields(t reflect.Type) (fields []Field) {
	// reflect.VisibleFields would hide a field that has the same name as a struct embedded beside it.
	for f := range t.Fields() {
		key, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous:
			for _, inner := range Fields(f.Type) {
				inner.Index = slices.Concat(f.Index, inner.Index)
				fields = append(fields, inner)
			}
		case key != "-":
			fields = append(fields, Field{StructField: f, Key: key, Optional: strings.HasPrefix(options, "omit")})
		}
	}
	return fields
}
