package web

import (
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"testing"

	"github.com/varroa-fleet/recorder/internal/ops"
)

// What the strict reader takes, encoding/json must read alike.
func FuzzBody(f *testing.F) {
	f.Add(`{"tenant":"a","job":"b","parameters":{"x":"y"},"key":"k"}`)
	f.Add(`{"tenant":null,"job":"\u00e9","job":1}`)
	f.Fuzz(func(t *testing.T, body string) {
		strict, r := decodeBody[ops.Trigger]([]byte(body))
		if r != nil {
			return
		}
		var plain ops.Trigger
		if err := json.Unmarshal([]byte(body), &plain); err != nil || !reflect.DeepEqual(strict, plain) {
			t.Errorf("read %+v, and encoding/json reads %+v, %v", strict, plain, err)
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add("owner=a%2Fb&limit=10&contains=x+y")
	f.Add("limit=4294967296;cursor")
	f.Fuzz(func(t *testing.T, query string) {
		req := &http.Request{URL: &url.URL{RawQuery: query}}
		got, r := readParameters[ops.LockQuery](req)
		if want := req.URL.Query(); r == nil && (got.Owner != want.Get("owner") || got.Contains != want.Get("contains") || got.Cursor != want.Get("cursor")) {
			t.Errorf("read %+v from %v", got, want)
		}
	})
}

// The document names a schema after its type, so two types of one name would share a description.
func TestSchemaNamesAreDistinct(t *testing.T) {
	seen := map[string]reflect.Type{}
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		switch ref := (components{}).schemaOf(typ).Ref; {
		case typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice:
			walk(typ.Elem())
		case ref == "" || seen[ref] == typ:
		case seen[ref] != nil:
			t.Errorf("%s is both %v and %v", ref, seen[ref], typ)
		default:
			seen[ref] = typ
			for _, f := range fieldsOf(typ) {
				walk(f.Type)
			}
		}
	}
	for _, rt := range routes() {
		if walk(rt.result); rt.body != nil {
			walk(rt.body)
		}
	}
}
