package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	"github.com/varroa-fleet/recorder/internal/web/webtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// contract checks exchanges against the document that a node serves.
type contract struct {
	document *openapi3.T
	mux      *http.ServeMux
	// succeeded has the ids of the operations that have answered 200 or 202.
	succeeded sync.Map
}

func loadContract(t *testing.T, c caller) *contract {
	t.Helper()
	loader := openapi3.NewLoader()
	document, err := loader.LoadFromData([]byte(c.do(t, "GET", "/openapi.json", "").want(http.StatusOK).body))
	if err == nil {
		err = document.Validate(loader.Context)
	}
	if err != nil {
		t.Fatal(err)
	}
	// Clients must allow for new fields, but here one that is not described is a fault.
	for _, s := range document.Components.Schemas {
		s.Value.AdditionalProperties.Has = new(false)
	}
	k := &contract{document: document, mux: http.NewServeMux()}
	for path := range document.Paths.Map() {
		k.mux.Handle(apiRoot+path, http.NotFoundHandler())
	}
	return k
}

func (k *contract) check(t *testing.T, req *http.Request, sent string, got reply) {
	t.Helper()
	req = req.Clone(t.Context())
	req.Body = io.NopCloser(strings.NewReader(sent))
	k.mux.ServeHTTP(httptest.NewRecorder(), req) // sets the pattern and its values
	path := strings.TrimPrefix(req.Pattern, apiRoot)
	item := k.document.Paths.Value(path)
	if item == nil || item.GetOperation(req.Method) == nil {
		t.Fatalf("%s %s is not in the document", req.Method, req.URL)
	}
	input := &openapi3filter.RequestValidationInput{
		Request: req, PathParams: map[string]string{}, Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc},
		Route: &routers.Route{Spec: k.document, Path: path, PathItem: item, Method: req.Method, Operation: item.GetOperation(req.Method)},
	}
	for _, p := range input.Route.Operation.Parameters {
		input.PathParams[p.Value.Name] = req.PathValue(p.Value.Name)
	}
	err := openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: got.status, Header: got.header, Body: io.NopCloser(strings.NewReader(got.body)),
	})
	if got.status == http.StatusOK || got.status == http.StatusAccepted {
		k.succeeded.Store(input.Route.Operation.OperationID, true)
		err = cmp.Or(err, openapi3filter.ValidateRequest(t.Context(), input))
	}
	if err != nil {
		t.Errorf("%s %s breaks the document: %v", req.Method, req.URL, err)
	}
}

// caller is a user of the REST API.
type caller struct {
	client   *http.Client
	root     string
	header   map[string]string
	contract *contract // nil for calls that the document should not describe
}

// anonymous has neither a certificate nor a token.
func anonymous(f *webtest.Fleet, node int) caller {
	c := caller{client: &http.Client{Timeout: cluster.Patience}, root: f.URL(node) + apiRoot}
	if f.PKI != nil {
		c.client = f.PKI.Anonymous().HTTP()
	}
	return c
}

func (c caller) with(header ...string) caller {
	merged := map[string]string{}
	for name, value := range c.header {
		merged[name] = value
	}
	for i := 0; i < len(header); i += 2 {
		merged[header[i]] = header[i+1]
	}
	c.header = merged
	return c
}

func (c caller) unchecked() caller {
	c.contract = nil
	return c
}

type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

func (c caller) do(t *testing.T, method, path, body string) reply {
	t.Helper()
	req := must(http.NewRequestWithContext(t.Context(), method, c.root+path, strings.NewReader(body)))
	if body != "" {
		req.Header.Set("Content-Type", jsonType)
	}
	for name, value := range c.header {
		req.Header.Set(name, value)
	}
	req.Host = cmp.Or(c.header["Host"], req.Host)
	response, err := c.client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	got := reply{t, response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
	if c.contract != nil {
		c.contract.check(t, req, body, got)
	}
	return got
}

func (c caller) get(t *testing.T, path string) reply {
	t.Helper()
	return c.do(t, "GET", path, "").want(http.StatusOK)
}

// want checks the status, and that the body has each of the texts.
func (r reply) want(status int, texts ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("the status is %d, want %d: %.500s", r.status, status, r.body)
	}
	return r.has(texts...)
}

func (r reply) has(texts ...string) reply {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			r.t.Errorf("the answer lacks %s: %.2000s", text, r.body)
		}
	}
	return r
}

func (r reply) lacks(texts ...string) reply {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.body, text) {
			r.t.Errorf("the answer has %s: %.2000s", text, r.body)
		}
	}
	return r
}

func decoded[T any](r reply) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &value); err != nil {
		r.t.Fatalf("%v: %s", err, r.body)
	}
	return value
}

// member returns one member of a JSON object, compacted.
func member(object, name string) string {
	var members map[string]json.RawMessage
	var compact bytes.Buffer
	if err := cmp.Or(json.Unmarshal([]byte(object), &members), json.Compact(&compact, members[name])); err != nil {
		panic(err)
	}
	return compact.String()
}
