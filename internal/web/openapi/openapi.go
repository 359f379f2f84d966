// Package openapi generates an OpenAPI 3.0 document from the Go types that an API reads and writes.
//
// Three struct tags describe a field: json gives its name and makes it optional, jsonschema gives its
// description, and enum lists its values, separated by commas.
package openapi

import (
	"encoding/json"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/varroa-fleet/recorder/internal/web/strictjson"
)

// Document is the description of one API. Encode it as JSON.
type Document struct {
	OpenAPI    string                          `json:"openapi"`
	Info       Info                            `json:"info"`
	Servers    []map[string]string             `json:"servers"`
	Security   []map[string][]string           `json:"security"`
	Paths      map[string]map[string]Operation `json:"paths"`
	Components struct {
		Schemas         map[string]*Schema           `json:"schemas"`
		SecuritySchemes map[string]map[string]string `json:"securitySchemes"`
	} `json:"components"`

	// Custom has the schemas of the types whose JSON does not follow from their Go definition.
	Custom map[reflect.Type]Schema `json:"-"`
	// named is the type behind each schema in Components.
	named map[string]reflect.Type
}

// Info introduces an API.
type Info struct {
	Title       string `json:"title"`
	Version     string `json:"version"`
	Description string `json:"description"`
}

// Operation is one method on one path.
type Operation struct {
	ID          string             `json:"operationId"`
	Summary     string             `json:"summary"`
	Description string             `json:"description,omitempty"`
	Tags        []string           `json:"tags,omitempty"`
	Parameters  []Parameter        `json:"parameters,omitempty"`
	Body        Message            `json:"requestBody,omitzero"`
	Responses   map[string]Message `json:"responses"`
	// Security replaces the document's, unless it is nil. An empty list means that anyone may call.
	Security []map[string][]string `json:"security,omitzero"`
}

// Parameter is a value in the path, the query or a header.
type Parameter struct {
	Name        string  `json:"name"`
	In          string  `json:"in"`
	Description string  `json:"description,omitempty"`
	Required    bool    `json:"required,omitempty"`
	Schema      *Schema `json:"schema"`
}

// Message is the body of a request or of a response.
type Message struct {
	Description string             `json:"description,omitempty"`
	Required    bool               `json:"required,omitempty"`
	Content     map[string]Content `json:"content"` // by media type
}

// Content is a body in one media type.
type Content struct {
	Schema *Schema `json:"schema,omitempty"`
}

// New returns the document, with no paths yet, of an API that takes a bearer token.
func New(info Info, serverURL, tokenDescription string) *Document {
	d := &Document{
		OpenAPI:  "3.0.3",
		Info:     info,
		Servers:  []map[string]string{{"url": serverURL}},
		Security: []map[string][]string{{"token": {}}},
		Paths:    map[string]map[string]Operation{},
		Custom:   map[reflect.Type]Schema{},
		named:    map[string]reflect.Type{},
	}
	d.Components.Schemas = map[string]*Schema{}
	d.Components.SecuritySchemes = map[string]map[string]string{
		"token": {"type": "http", "scheme": "bearer", "description": tokenDescription},
	}
	return d
}

// YAML returns the document as YAML, with its keys sorted.
func (d *Document) YAML() []byte {
	// A Document always encodes, and JSON is YAML.
	encoded, _ := json.Marshal(d)
	var tree any
	_ = yaml.Unmarshal(encoded, &tree)
	encoded, _ = yaml.Marshal(tree)
	return encoded
}

// Add puts an operation into the document.
func (d *Document) Add(method, path string, op Operation) {
	if d.Paths[path] == nil {
		d.Paths[path] = map[string]Operation{}
	}
	d.Paths[path][strings.ToLower(method)] = op
}

// Parameters describes the fields of a struct as parameters: of the path if it names them, and
// otherwise of the query.
func (d *Document) Parameters(path string, t reflect.Type) (parameters []Parameter) {
	for _, f := range strictjson.Fields(t) {
		in := "query"
		if strings.Contains(path, "{"+f.Key+"}") {
			in = "path"
		}
		parameters = append(parameters, Parameter{f.Key, in, f.Tag.Get("jsonschema"), !f.Optional, d.SchemaOf(f.Type)})
	}
	return parameters
}

// Request describes a required JSON body of type t.
func (d *Document) Request(t reflect.Type) Message {
	return Message{Required: true, Content: d.Response("", t).Content}
}

// Response describes a JSON answer of type t. A pointer type means that the answer may be null.
func (d *Document) Response(description string, t reflect.Type) Message {
	schema := annotate(d.SchemaOf(t), "", t.Kind() == reflect.Pointer)
	return Message{Description: description, Content: map[string]Content{"application/json": {schema}}}
}
