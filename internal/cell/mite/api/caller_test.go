package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/cell/mite/api"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const takeA = `{"requestId":"1","name":"a"}`

var callerCases = map[string]func(*testing.T, *mitetest.World){
	"every call needs the token": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		doc, err := document()
		mitetest.Check(t, err)
		for _, authorization := range []string{"", "Bearer", "Bearer wrong", "Basic " + w.Mite.Token(), w.Mite.Token()} {
			stranger := b.with("Authorization", authorization)
			for path, item := range doc.Paths.Map() {
				for method := range item.Operations() {
					if strings.HasPrefix(path, "/v1/") {
						a := stranger.send(method, strings.Replace(path, "{run}", "r", 1), "{}").is(401, ": UNAUTHENTICATED: ")
						equal(t, "the challenge", a.header.Get("WWW-Authenticate"), `Bearer realm="varroa"`)
					}
				}
			}
			stranger.get("/healthz").is(200, "ok")
			equal(t, "the served document", stranger.get("/openapi.yaml").is(200).text, string(api.OpenAPI()))
		}
	},

	"the tenant is the folder of the job": func(t *testing.T, w *mitetest.World) {
		controller := w.Payments + "/ci"
		w.Place(w.Payments, &pb.TenantSlot{Name: w.Payments}, &pb.TenantSlot{Name: controller})
		b := start(t, w)
		equal(t, "the owner", b.post("/v1/lock", takeA).is(200).Tenant, w.Payments)
		equal(t, "the owner", jenkinsBuild(t, w, "tools/lint", 1).post("/v1/lock", takeA).is(200).Tenant, controller)
		equal(t, "the job", w.Locks(controller, "a")[0].Job, "tools/lint")
		run := w.Runs(w.Payments)[0]
		equal(t, "the run", fmt.Sprint(run.Job, " ", run.Url, " ", run.Id), "deploy https://ci.example/1 "+w.Locks(w.Payments, "a")[0].Run)
	},

	"a job outside the cell's tenants is fenced": func(t *testing.T, w *mitetest.World) {
		start(t, w)
		for _, job := range []string{"platform/release", "payments", "deploy"} {
			jenkinsBuild(t, w, job, 1).post("/v1/lock", takeA).fails(403, "varroa.lock: FENCED: ")
		}
		jenkinsBuild(t, w, "payments/../platform/x", 1).post("/v1/lock", takeA).fails(400, "varroa.lock: INVALID_ARGUMENT: ")
	},

	"a run id names only a run of this cell": func(t *testing.T, w *mitetest.World) {
		theirs, ours := w.Start(w.Platform, "release"), w.Start(w.Payments, "deploy")
		b := start(t, w)
		job := b.with("Varroa-Build", "")
		job.with("Varroa-Run", ours.Id).post("/v1/lock", takeA).is(200)
		w.ExpectLock(w.Payments, "a", "held "+ours.Id)
		// Payments may read that run, which does not make it the caller.
		job.with("Varroa-Run", theirs.Id).post("/v1/lock", takeA).fails(404, "varroa.lock: NOT_FOUND: ")
		job.with("Varroa-Run", "none").post("/v1/lock", takeA).fails(404, "varroa.lock: NOT_FOUND: ")
		job.post("/v1/lock", takeA).is(400, "VARROA_RUN_ID")
		equal(t, "the owner", b.with("Varroa-Run", theirs.Id).post("/v1/lock", `{"requestId":"1","name":"b"}`).is(200).Tenant, w.Payments)
	},

	"a cell with no placement is refused before any grant": func(t *testing.T, w *mitetest.World) {
		w.Export(false)
		w.Mite.Config.Cell += "-unplaced"
		w.Mite.Config.Budgets.Mite /= 9
		w.Mite.Start()
		b := jenkinsBuild(t, w, "payments/deploy", 1)
		a := b.post("/v1/build", `{"requestId":"1","tenant":"platform","job":"release"}`).fails(503, "varroa.build: NOT_READY: ")
		equal(t, "Retry-After", a.header.Get("Retry-After"), "1")
		b.get("/v1/last-successful?tenant=platform&job=release").fails(503, "varroa.lastSuccessful: NOT_READY: ")
		b.post("/v1/lock", `{"requestId":"1","name":"a/b"}`).fails(400, "varroa.lock: INVALID_NAME: ")
		b.post("/v1/lock", `{"requestId":"1","name":"a","noQueue":true}`).fails(503, "varroa.lock: NOT_READY: ")
		b.post("/v1/lock", takeA).is(202, `"position":0`, "NOT_READY: ")
	},

	"bad requests name their flaw": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		for _, c := range []struct{ path, body, want string }{
			{"/v1/lock", ``, "must be a JSON object"},
			{"/v1/lock", `[]`, "must be a JSON object"},
			{"/v1/lock", `{"name":"a"`, "unexpected end"},
			{"/v1/lock", `{"name":"a"}`, "the field requestId is required"},
			{"/v1/lock", takeA + "{}", "after top-level value"},
			{"/v1/lock", `{"requestId":"1","NAME":"a"}`, "unknown field"},
			{"/v1/lock", `{"requestId":"1","name":"a","name":"b"}`, "duplicate field"},
			{"/v1/lock", `{"requestId":"1","name":"a","tennant":"x"}`, "tennant"},
			{"/v1/lock", `{"requestId":"1","name":"a","limit":-1}`, "a whole number"},
			{"/v1/lock", `{"requestId":"1","name":"a","limit":1001}`, "1000"},
			{"/v1/lock", `{"requestId":"1","name":"a","leaseMs":5}`, "1s to 24h"},
			{"/v1/lock", "{\"requestId\":\"1\",\"name\":\"\xff\"}", "not UTF-8"},
			{"/v1/lock", `{"requestId":"` + strings.Repeat("x", 129) + `","name":"a"}`, "the limit is 128"},
			{"/v1/lock/renew", `{"name":"a"}`, "the field token is required"},
			{"/v1/lock/release", `{}`, "the field requestId is required"},
			{"/v1/build", `{"requestId":"1","job":""}`, "the job path is empty"},
			{"/v1/build", `{"requestId":"1","job":"x","params":{"a":[1]}}`, "a string, a number"},
			{"/v1/build", `{"requestId":"1","job":"x","params":{"a":null}}`, "a string, a number"},
			{"/v1/build", `{"requestId":"1","job":"x","params":{"a":"` + strings.Repeat("x", 65536) + `"}}`, "the limit is 65536"},
			{"/v1/summary", `{"text":"` + strings.Repeat("x", 2<<20) + `"}`, "2 MiB"},
			{"/v1/report", `{"state":"pending"}`, "queued, running"},
			{"/v1/report", `{"state":"completed","result":"TRIGGER_FAILED"}`, "SUCCESS, UNSTABLE"},
			{"/v1/report", `{"state":"running","result":"SUCCESS"}`, "only with the state completed"},
			{"/v1/report/upload", `{"path":"../x","size":1,"sha256":""}`, "artifact path"},
		} {
			b.send(http.MethodPost, c.path, c.body).is(400, "INVALID_ARGUMENT", c.want)
		}
		b.get("/v1/last-successful?owner=platform&job=release").is(400, "takes only tenant, job")
		b.get("/v1/last-successful?job=a&job=b").is(400, "twice")
		b.get("/v1/last-successful?job=%ff").is(400, "not UTF-8")
		b.get("/v1/runs/r?waitMs=soon").is(400, "whole number")
		b.with("Varroa-Build", "job=a").get("/v1/runs/r").is(400, "needs the build's number")
		b.get("/v1/lock").fails(404, "mite: NOT_FOUND: ")
		equal(t, "the number of locks", len(w.Locks(w.Payments, "")), 0)
		equal(t, "the number of runs", len(w.Runs(w.Payments)), 1)
	},
}
