package web

import (
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"testing"

	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/web/strictjson"
)

// What the strict reader takes, encoding/json must read alike.
func FuzzBody(f *testing.F) {
	f.Add(`{"tenant":"a","job":"b","parameters":{"x":"y"},"key":"k"}`)
	f.Add(`{"tenant":null,"job":"\u00e9","job":1}`)
	f.Fuzz(func(t *testing.T, body string) {
		strict, r := strictjson.Decode[ops.Trigger]([]byte(body))
		if r != nil {
			return
		}
		text, _ := plaintext.Decode([]byte(body))
		var plain ops.Trigger
		if err := json.Unmarshal([]byte(text), &plain); err != nil || !reflect.DeepEqual(strict, plain) {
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
