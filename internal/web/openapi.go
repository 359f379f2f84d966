package web

import (
	"reflect"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/version"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// openAPI and the types below are the part of OpenAPI 3.0 that the document uses.
type openAPI struct {
	OpenAPI    string                             `json:"openapi"`
	Info       map[string]string                  `json:"info"`
	Servers    []map[string]string                `json:"servers"`
	Security   []map[string][]string              `json:"security"`
	Paths      map[string]map[string]apiOperation `json:"paths"`
	Components struct {
		Schemas         components                   `json:"schemas"`
		SecuritySchemes map[string]map[string]string `json:"securitySchemes"`
	} `json:"components"`
}

type apiOperation struct {
	ID         string                `json:"operationId"`
	Summary    string                `json:"summary"`
	Tags       []string              `json:"tags"`
	Parameters []apiParameter        `json:"parameters,omitempty"`
	Body       apiMessage            `json:"requestBody,omitzero"`
	Responses  map[string]apiMessage `json:"responses"`
}

type apiParameter struct {
	Name        string  `json:"name"`
	In          string  `json:"in"`
	Description string  `json:"description,omitempty"`
	Required    bool    `json:"required,omitempty"`
	Schema      *schema `json:"schema"`
}

type apiMessage struct {
	Description string                        `json:"description,omitempty"`
	Required    bool                          `json:"required,omitempty"`
	Content     map[string]map[string]*schema `json:"content"`
}

type schema struct {
	Ref                  string             `json:"$ref,omitempty"`
	Type                 string             `json:"type,omitempty"`
	Format               string             `json:"format,omitempty"`
	Description          string             `json:"description,omitempty"`
	Nullable             bool               `json:"nullable,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	Required             []string           `json:"required,omitempty"`
	AdditionalProperties *schema            `json:"additionalProperties,omitempty"`
	AllOf                []*schema          `json:"allOf,omitempty"`
	AnyOf                []*schema          `json:"anyOf,omitempty"`
}

func describe(routes []route) openAPI {
	d := openAPI{
		OpenAPI: "3.0.3",
		Info: map[string]string{
			"title": "Varroa recorder", "version": version.String(),
			"description": "Locks, runs, roles and the audit log of a Jenkins fleet. Present a client certificate or an OIDC token.",
		},
		Servers:  []map[string]string{{"url": apiRoot}},
		Security: []map[string][]string{{"token": {}}, {}},
		Paths:    map[string]map[string]apiOperation{},
	}
	d.Components.Schemas = components{}
	d.Components.SecuritySchemes = map[string]map[string]string{"token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}}
	for _, rt := range routes {
		path := strings.ReplaceAll(rt.path, "...}", "}")
		if d.Paths[path] == nil {
			d.Paths[path] = map[string]apiOperation{}
		}
		d.Paths[path][strings.ToLower(rt.method)] = d.Components.Schemas.operationOf(rt, path)
	}
	return d
}

// components holds the schemas of structs, by name.
type components map[string]*schema

func (c components) operationOf(rt route, path string) apiOperation {
	message := func(description string, t reflect.Type) apiMessage {
		return apiMessage{Description: description, Content: map[string]map[string]*schema{jsonType: {"schema": c.schemaOf(t)}}}
	}
	op := apiOperation{ID: rt.id, Summary: rt.summary, Tags: strings.Split(path, "/")[1:2], Responses: map[string]apiMessage{
		"200":     message("Done", rt.result),
		"default": message("Refused", reflect.TypeFor[Refusal]()),
	}}
	for _, f := range fieldsOf(rt.parameters) {
		in := "query"
		if strings.Contains(path, "{"+f.name+"}") {
			in = "path"
		}
		op.Parameters = append(op.Parameters, apiParameter{f.name, in, f.description, !f.optional, c.schemaOf(f.Type)})
	}
	if rt.body != nil {
		op.Body = message("", rt.body)
		op.Body.Required = true
		op.Responses["409"] = message("Refused because of the present state; the code says how", reflect.TypeFor[Refusal]())
	}
	return op
}

func (c components) schemaOf(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[manifest.Spec]():
		return c.specs()
	}
	switch t.Kind() {
	case reflect.Pointer:
		return c.schemaOf(t.Elem())
	case reflect.String:
		return &schema{Type: "string"}
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.Float64:
		return &schema{Type: "number", Format: "double"}
	case reflect.Int, reflect.Int32, reflect.Int64, reflect.Uint32, reflect.Uint64:
		return &schema{Type: "integer", Format: "int64"}
	case reflect.Slice:
		return &schema{Type: "array", Items: c.schemaOf(t.Elem())}
	case reflect.Map:
		return &schema{Type: "object", AdditionalProperties: c.schemaOf(t.Elem())}
	default:
		return c.structOf(t)
	}
}

func (c components) structOf(t reflect.Type) *schema {
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	if c[name] == nil {
		s := &schema{Type: "object", Properties: map[string]*schema{}}
		c[name] = s
		for _, f := range fieldsOf(t) {
			member, nullable := c.schemaOf(f.Type), f.Type.Kind() == reflect.Pointer && !f.optional
			if member.Ref != "" && (nullable || f.description != "") {
				member = &schema{AllOf: []*schema{member}} // a reference may have no siblings
			}
			member.Description, member.Nullable = f.description, nullable
			if s.Properties[f.name] = member; !f.optional {
				s.Required = append(s.Required, f.name)
			}
		}
	}
	return &schema{Ref: "#/components/schemas/" + name}
}

// specs is the spec of any of the kinds that the API serves.
func (c components) specs() *schema {
	s := &schema{}
	for _, o := range []*pb.Object{
		{Spec: &pb.Object_VarroaRole{}}, {Spec: &pb.Object_VarroaRoleBinding{}},
		{Spec: &pb.Object_JenkinsRole{}}, {Spec: &pb.Object_JenkinsRoleBinding{}},
	} {
		s.AnyOf = append(s.AnyOf, c.schemaOf(reflect.TypeOf(manifest.FromObject(o).Spec)))
	}
	return s
}
