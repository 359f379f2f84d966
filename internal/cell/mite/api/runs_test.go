package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	fireRelease  = `{"requestId":"1","tenant":"platform","job":"release","waitMs":0}`
	awaitRelease = `{"requestId":"1","tenant":"platform","job":"release"}`
	ungranted    = "CROSS_TENANT: cross-tenant triggers go through Varroa."
)

var runCases = map[string]func(*testing.T, *mitetest.World){
	"a build waits for its run, across a restart": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		const request = `{"requestId":"1","tenant":"platform","job":"release","params":{"version":1.10,"dry":false,"note":"a\nb"}}`
		first := inBackground(func() answer { return b.post("/v1/build", request) })
		run := w.Claim(w.Platform)
		var parameters []string
		for _, p := range run.Parameters {
			parameters = append(parameters, p.Name+"="+p.Value)
		}
		equal(t, "the parameters", strings.Join(parameters, " "), "dry=false note=a\nb version=1.10")
		w.Mite.Stop()
		<-first
		w.Mite.Start()
		b.connect()
		second := inBackground(func() answer { return b.post("/v1/build", request) })
		w.Complete(run, pb.RunResult_RUN_RESULT_UNSTABLE, w.Fleet.Store("app.tgz", "app"))
		a := (<-second).is(200, `"state":"completed"`, `"result":"UNSTABLE"`, `"buildNumber":1,`, `"path":"app.tgz"`)
		equal(t, "the run", a.RunID, run.Id)
		equal(t, "the upstream run", a.Upstream.RunID, w.Runs(w.Payments)[0].Id)
		equal(t, "the number of runs", len(w.Runs(w.Platform)), 1)
	},

	"each request id of each run is one build": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		first := b.post("/v1/build", fireRelease).is(202, `"state":"pending"`, `"result":null`, `"startedAt":null`)
		equal(t, "the repeat's run", b.post("/v1/build", fireRelease).is(202).RunID, first.RunID)
		b.sibling(2).post("/v1/build", fireRelease).is(202, `"buildNumber":2,`)
		b.post("/v1/build", strings.Replace(fireRelease, `"1"`, `"2"`, 1)).is(202, `"buildNumber":3,`)
	},

	"refresh follows the states": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		path := "/v1/runs/" + b.post("/v1/build", fireRelease).RunID
		b.get(path+"?waitMs=20").is(200, `"state":"pending"`)
		run := w.Claim(w.Platform)
		for _, state := range []string{"queued", "running", "interrupted"} {
			w.Report(run, pb.RunState(pb.RunState_value["RUN_STATE_"+strings.ToUpper(state)]))
			equal(t, "the state", b.get(path).is(200).State, state)
		}
		b.post("/v1/build", awaitRelease).is(200, `"result":"INTERRUPTED"`)
		b.get("/v1/runs/0196f6b2-0000-7000-8000-000000000001").fails(404, "refresh: NOT_FOUND: ")
	},

	"a build cancels the runs that its tenant has triggered": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		unstarted := "/v1/runs/" + b.post("/v1/build", fireRelease).RunID + "/cancel"
		b.post(unstarted, `{"reason":"a\nb"}`).fails(400, "cancel: INVALID_ARGUMENT: ")
		b.post(unstarted, `{"why":"x"}`).fails(400, "cancel: INVALID_ARGUMENT: ")
		b.post(unstarted, `{"reason":"superseded"}`).is(200, `"result":"ABORTED"`, `"reason":"superseded"`)
		b.post(unstarted, `{"reason":"again"}`).is(200, `"reason":"superseded"`)

		b.sibling(2).post("/v1/build", fireRelease).is(202)
		started := w.Claim(w.Platform)
		w.Report(started, pb.RunState_RUN_STATE_RUNNING)
		b.post("/v1/runs/"+started.Id+"/cancel", "").is(200, `"state":"running"`, `"cancelled":{`)

		anothers := w.Start(w.Platform, "release")
		b.post("/v1/runs/"+anothers.Id+"/cancel", "{}").fails(403, "cancel: PERMISSION_DENIED: ")
	},

	"a grant is needed only across tenants": func(t *testing.T, w *mitetest.World) {
		run := w.Release()
		w.Export(false)
		b := start(t, w)
		b.post("/v1/build", fireRelease).fails(403, "varroa.build: "+ungranted)
		b.get("/v1/last-successful?tenant=platform&job=release").fails(403, "varroa.lastSuccessful: "+ungranted)
		b.post("/v1/lock", `{"requestId":"1","tenant":"platform","name":"deploy-prod"}`).fails(403, "varroa.lock: "+ungranted)
		if a := b.get("/v1/runs/" + run.Id); a.status != 403 && a.status != 404 {
			t.Errorf("an ungranted run was read: %s", a.text)
		}
		equal(t, "the tenant", b.post("/v1/build", `{"requestId":"1","job":"other","waitMs":0}`).is(202).Tenant, w.Payments)
	},

	"the last success is null until there is one": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		const path = "/v1/last-successful?tenant=platform&job=release"
		equal(t, "the answer", b.get(path).is(200).text, "null\n")
		run := w.Release()
		w.Complete(w.Start(w.Platform, "release"), pb.RunResult_RUN_RESULT_FAILURE)
		equal(t, "the run", b.get(path).is(200, `"result":"SUCCESS"`).RunID, run.Id)
	},

	"a summary is one line, and the latest wins": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		for _, c := range [][2]string{
			{`{"requestId":"1","text":"first\nmore"}`, "first"},
			{`{"text":"` + strings.Repeat("é", 300) + `"}`, strings.Repeat("é", 256)},
			{`{"requestId":"2","text":"latest"}`, "latest"},
			{`{"requestId":"1","text":"first\nmore"}`, "latest"},
			{`{"text":" "}`, "latest"},
		} {
			b.post("/v1/summary", "%s", c[0]).is(200)
			equal(t, "the summary", w.Runs(w.Payments)[0].Summary, c[1])
		}
	},

	"a report completes the run and frees its locks": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		b.post("/v1/lock", takeA).is(200)
		stored := w.Fleet.Store("dist/app", "reported")
		file := fmt.Sprintf(`{"path":"dist/app","size":8,"sha256":%q}`, stored.Sha256)
		b.post("/v1/report/upload", "%s", file).is(200, stored.Sha256+"?", "X-Amz-Signature")
		b.post("/v1/report", `{"state":"completed","result":"FAILURE","artifacts":[%s]}`, file).is(200, `"result":"FAILURE"`, file)
		w.ExpectLock(w.Payments, "a")
		b.post("/v1/report", `{"state":"running"}`).is(200, `"state":"completed"`)
		b.post("/v1/lock", `{"requestId":"2","name":"a"}`).fails(409, "varroa.lock: RUN_ENDED: ")
	},
}
