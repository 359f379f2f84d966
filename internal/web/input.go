package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	jsonType = "application/json"
	// maxBody leaves room for the largest object, written out with indents and escapes.
	maxBody = 1 << 20
)

// field is a member of a JSON object, which is also a parameter of a path or a query.
type field struct {
	name, description string
	optional          bool
	reflect.StructField
}

// fieldsOf lists a struct's members as encoding/json sees them.
func fieldsOf(t reflect.Type) (fields []field) {
	for _, f := range structFields(t) {
		if name, options, _ := strings.Cut(f.Tag.Get("json"), ","); name != "-" {
			fields = append(fields, field{name, f.Tag.Get("jsonschema"), strings.HasPrefix(options, "omit"), f})
		}
	}
	return fields
}

// structFields flattens embedded structs. reflect.VisibleFields would hide a field that has the
// name of the struct that it is embedded with.
func structFields(t reflect.Type) (fields []reflect.StructField) {
	for f := range t.Fields() {
		if !f.Anonymous {
			fields = append(fields, f)
			continue
		}
		for _, inner := range structFields(f.Type) {
			inner.Index = slices.Concat(f.Index, inner.Index)
			fields = append(fields, inner)
		}
	}
	return fields
}

// readParameters fills a struct of strings and whole numbers from the path and the query. A misspelt
// filter is refused, since ignoring it would give a wrong answer that looks right.
func readParameters[In any](req *http.Request) (in In, r *pb.Refusal) {
	query, err := url.ParseQuery(req.URL.RawQuery)
	if err != nil {
		return in, refusal.Invalid("the query is malformed: %v", err)
	}
	var choices []string
	for _, f := range fieldsOf(reflect.TypeFor[In]()) {
		values := []string{req.PathValue(f.name)}
		if values[0] == "" {
			values, choices = query[f.name], append(choices, f.name)
			delete(query, f.name)
		}
		if r := setParameter(reflect.ValueOf(&in).Elem().FieldByIndex(f.Index), f, values); r != nil {
			return in, r
		}
	}
	for name := range query {
		return in, unknown("parameter", name, choices)
	}
	return in, nil
}

func setParameter(target reflect.Value, f field, values []string) *pb.Refusal {
	switch {
	case len(values) > 1:
		return refusal.Invalid("the parameter %s is given %d times; give it once", f.name, len(values))
	case len(values) == 0 || values[0] == "":
		if !f.optional {
			return refusal.Invalid("the parameter %s is required", f.name)
		}
	case !utf8.ValidString(values[0]):
		return refusal.Invalid("the parameter %s is not UTF-8", f.name)
	case target.Kind() == reflect.String:
		target.SetString(values[0])
	default:
		n, err := strconv.ParseUint(values[0], 10, f.Type.Bits())
		if err != nil {
			return refusal.Invalid("the parameter %s must be a whole number from 0 and below 2^%d, not %.64q", f.name, f.Type.Bits(), values[0])
		}
		target.SetUint(n)
	}
	return nil
}

func unknown(what, name string, choices []string) *pb.Refusal {
	if len(choices) == 0 {
		return refusal.Invalid("unknown %s %.64q; this call takes none", what, name)
	}
	return refusal.Invalid("unknown %s %.64q; the choices are %s", what, name, strings.Join(choices, ", "))
}

// readBody answers the request itself unless it returns true. It insists on the JSON type, which
// no form can send, as a second guard against other sites.
func readBody(w http.ResponseWriter, req *http.Request) ([]byte, bool) {
	if media, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type")); media != jsonType {
		refuseWith(w, http.StatusUnsupportedMediaType, refusal.Invalid("send the body as JSON, with the header Content-Type: %s", jsonType))
		return nil, false
	}
	if req.URL.RawQuery != "" {
		refuse(w, refusal.Invalid("this call takes no query; put everything in the body"))
		return nil, false
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, maxBody))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		refuseWith(w, http.StatusRequestEntityTooLarge, refusal.Invalid("the body is past the limit of %d bytes", maxBody))
	} else if err != nil {
		refuse(w, refusal.Invalid("the body did not arrive whole within %s", readTimeout))
	}
	return bytes.TrimPrefix(body, []byte("\uFEFF")), err == nil
}

// decodeBody reads one object strictly: encoding/json alone would take a field in any case, take
// the last of two, and mend bad UTF-8, and so act on a lock that was not the one named.
func decodeBody[In any](body []byte) (in In, r *pb.Refusal) {
	if !utf8.Valid(body) {
		return in, refusal.Invalid("the body is not UTF-8")
	}
	if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
		return in, refusal.Invalid("the body is not JSON: %v", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return in, refusal.Invalid("the body must be a JSON object")
	}
	fields := fieldsOf(reflect.TypeFor[In]())
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	given := make([]bool, len(fields))
	for decoder.More() {
		key, _ := decoder.Token() // the syntax was checked above
		name, _ := key.(string)
		i := slices.Index(names, name)
		if i < 0 {
			return in, unknown("field", name, names)
		}
		if given[i] {
			return in, refusal.Invalid("the field %s is given twice", name)
		}
		given[i] = true
		if decoder.Decode(reflect.ValueOf(&in).Elem().FieldByIndex(fields[i].Index).Addr().Interface()) != nil {
			return in, refusal.Invalid("the field %s must be %s", name, describeType(fields[i].Type))
		}
	}
	for i, f := range fields {
		if !given[i] && !f.optional {
			return in, refusal.Invalid("the field %s is required", f.name)
		}
	}
	return in, nil
}

func describeType(t reflect.Type) string {
	switch s := (components{}).schemaOf(t); {
	case s.Format == "date-time":
		return "a time with its zone, such as 2030-01-31T18:00:00Z"
	case s.AdditionalProperties != nil:
		return "an object of " + s.AdditionalProperties.Type + "s"
	default:
		return "a JSON " + s.Type
	}
}
