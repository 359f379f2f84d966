package api

import (
	"net/http"
	"reflect"
	"slices"
	"sync"

	"github.com/varroa-fleet/recorder/internal/web/openapi"
)

const introduction = `What a build calls on its cell's loopback address. Each call says which build makes it, in
Varroa-Run or Varroa-Build, and acts as the tenant of that build's job.

The status 202 means "not yet": send the same request again. A body is read as JSON whatever its content type, and a
field or query parameter that is not listed here is refused.`

const failures = `400 INVALID_ARGUMENT, INVALID_NAME; 401 UNAUTHENTICATED; 403 CROSS_TENANT, FENCED, NOT_HOME,
PERMISSION_DENIED; 404 NOT_FOUND; 500 INTERNAL; 409 any other refusal, such as UPGRADE_PENDING. After 429 THROTTLED and
503 NOT_READY or UNAVAILABLE, send the same request again once the seconds of Retry-After have passed.`

// OpenAPI returns the API's description, as YAML.
var OpenAPI = sync.OnceValue(func() []byte {
	info := openapi.Info{Title: "Varroa mite", Version: "1", Description: introduction}
	d := openapi.New(info, "http://127.0.0.1:7480", "The content of the mite's token file.")
	text := &openapi.Schema{Type: "string"}
	d.Custom[reflect.TypeFor[parameter]()] = openapi.Schema{
		AnyOf: []*openapi.Schema{text, {Type: "number"}, {Type: "boolean"}},
	}
	headers := []openapi.Parameter{{
		Name: runHeader, In: "header", Schema: text,
		Description: "The build's VARROA_RUN_ID. Alone, it must be a run of this cell. " +
			"Beside Varroa-Build, it counts only if it is that job's.",
	}, {
		Name: buildHeader, In: "header", Schema: text,
		Description: "A build that may have no run yet, encoded as a form: `job` (its full name on the cell), `number`, " +
			"`started` (milliseconds since 1970), and optionally `url` and `upstream` (a run id). " +
			"For example: job=payments%2Fdeploy&number=12&started=1767225600000",
	}, {
		Name: agentHeader, In: "header", Schema: text,
		Description: "The percent-encoded name of the agent that the build is on. " +
			"A hold or a wait shows it as its host. It is ignored if it is not one line of up to 253 bytes.",
	}}
	waiting := openapi.Parameter{
		Name: waitingHeader, In: "header", Schema: text,
		Description: "Says that the caller waits for the run to end. It is the percent-encoded JSON list of the holds " +
			"that the caller keeps meanwhile, as in a lock's `within`, or `[]`. Without it, a call whose `waitMs` " +
			"is 0 does not wait, and any other waits under all holds of the calling run.",
	}
	for _, r := range new(server).routes() {
		op := openapi.Operation{
			ID: r.id, Summary: r.summary, Description: r.description, Parameters: headers,
			Responses: map[string]openapi.Message{
				"200":     d.Response(r.done.description, r.done.body),
				"default": d.Response(failures, reflect.TypeFor[failure]()),
			},
		}
		if r.parameters != nil {
			op.Parameters = append(d.Parameters(r.path, r.parameters), headers...)
		}
		if r.awaitsRun {
			op.Parameters = append(slices.Clip(op.Parameters), waiting)
		}
		if r.body != nil {
			op.Body = d.Request(r.body)
			op.Body.Required = !r.bodyIsOptional
		}
		if r.notYet.body != nil {
			op.Responses["202"] = d.Response(r.notYet.description, r.notYet.body)
		}
		d.Add(r.method, r.path, op)
	}
	public := func(path, id, summary, mediaType string) {
		d.Add(http.MethodGet, path, openapi.Operation{
			ID: id, Summary: summary, Security: []map[string][]string{},
			Responses: map[string]openapi.Message{
				"200": {Description: "Done", Content: map[string]openapi.Content{mediaType: {}}},
			},
		})
	}
	public("/healthz", "health", "See that the mite is up, whether or not the recorder is", "text/plain")
	public("/openapi.yaml", "describe", "Read this document", "application/yaml")
	return d.YAML()
})
