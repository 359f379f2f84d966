package openapi_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/varroa-fleet/recorder/internal/web/openapi"
)

type run struct {
	Result   *string `json:"result" enum:"good,bad"`
	Upstream *run    `json:"upstream,omitempty" jsonschema:"Its cause."`
}

func TestSchemaFollowsTheTags(t *testing.T) {
	d := openapi.New(openapi.Info{}, "/", "")
	d.SchemaOf(reflect.TypeFor[run]())
	const want = `{"Run":{"type":"object","required":["result"],"properties":{` +
		`"result":{"type":"string","nullable":true,"enum":["good","bad",null]},` +
		`"upstream":{"description":"Its cause.","allOf":[{"$ref":"#/components/schemas/Run"}]}}}}`
	if got, err := json.Marshal(d.Components.Schemas); string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestTwoTypesCannotShareAName(t *testing.T) {
	type Run struct{}
	d := openapi.New(openapi.Info{}, "/", "")
	d.SchemaOf(reflect.TypeFor[run]())
	defer func() {
		if recover() == nil {
			t.Error("the second type got the schema of the first")
		}
	}()
	d.SchemaOf(reflect.TypeFor[Run]())
}
