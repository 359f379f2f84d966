package openapi

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/web/strictjson"
)

// Schema is the part of OpenAPI's schema object that the documents use.
type Schema struct {
	Ref                  string             `json:"$ref,omitempty"`
	Type                 string             `json:"type,omitempty"`
	Format               string             `json:"format,omitempty"`
	Description          string             `json:"description,omitempty"`
	Nullable             bool               `json:"nullable,omitempty"`
	Enum                 []*string          `json:"enum,omitempty"`
	Items                *Schema            `json:"items,omitempty"`
	Required             []string           `json:"required,omitempty"`
	Properties           map[string]*Schema `json:"properties,omitempty"`
	AdditionalProperties *Schema            `json:"additionalProperties,omitempty"`
	AllOf                []*Schema          `json:"allOf,omitempty"`
	AnyOf                []*Schema          `json:"anyOf,omitempty"`
}

// SchemaOf returns the schema of a type. That of a struct goes into the components, under the
// struct's name, and is returned as a reference.
func (d *Document) SchemaOf(t reflect.Type) *Schema {
	if custom, ok := d.Custom[t]; ok {
		return &custom
	}
	if t == reflect.TypeFor[time.Time]() {
		return &Schema{Type: "string", Format: "date-time"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return d.SchemaOf(t.Elem())
	case reflect.String:
		return &Schema{Type: "string"}
	case reflect.Bool:
		return &Schema{Type: "boolean"}
	case reflect.Float64:
		return &Schema{Type: "number", Format: "double"}
	case reflect.Int, reflect.Int32, reflect.Int64, reflect.Uint32, reflect.Uint64:
		return &Schema{Type: "integer", Format: "int64"}
	case reflect.Slice:
		return &Schema{Type: "array", Items: d.SchemaOf(t.Elem())}
	case reflect.Map:
		return &Schema{Type: "object", AdditionalProperties: d.SchemaOf(t.Elem())}
	default:
		return d.structSchema(t)
	}
}

func (d *Document) structSchema(t reflect.Type) *Schema {
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	reference := &Schema{Ref: "#/components/schemas/" + name}
	if known, ok := d.named[name]; ok {
		if known != t {
			panic(fmt.Sprintf("openapi: %v and %v would share the schema %s; rename one", known, t, name))
		}
		return reference
	}
	s := &Schema{Type: "object", Properties: map[string]*Schema{}}
	d.named[name], d.Components.Schemas[name] = t, s
	for _, f := range strictjson.Fields(t) {
		s.Properties[f.Key] = d.fieldSchema(f)
		if !f.Optional {
			s.Required = append(s.Required, f.Key)
		}
	}
	return reference
}

func (d *Document) fieldSchema(f strictjson.Field) *Schema {
	nullable := f.Type.Kind() == reflect.Pointer && !f.Optional
	s := annotate(d.SchemaOf(f.Type), f.Tag.Get("jsonschema"), nullable)
	if values := f.Tag.Get("enum"); values != "" {
		for value := range strings.SplitSeq(values, ",") {
			s.Enum = append(s.Enum, &value)
		}
		if nullable {
			s.Enum = append(s.Enum, nil)
		}
	}
	return s
}

func annotate(s *Schema, description string, nullable bool) *Schema {
	if s.Ref != "" && (nullable || description != "") {
		s = &Schema{AllOf: []*Schema{s}} // a reference may have no siblings
	}
	if description != "" {
		s.Description = description
	}
	s.Nullable = nullable
	return s
}
