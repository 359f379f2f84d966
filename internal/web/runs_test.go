package web

import (
	"net/http"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/ops/view"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// triggerImages has a user of payments start a job that platform exports to payments and to search.
func triggerImages(t *testing.T, user caller) (id, path string) {
	t.Helper()
	const trigger = `{"as":"payments","tenant":"platform","job":"images/base","parameters":{"tag":"hush"}}`
	id = decoded[view.Run](user.do(t, "POST", "/runs", trigger).want(http.StatusOK)).RunID
	return id, "/runs/" + id
}

func (a api) exportedRun(t *testing.T) {
	a.SeedDevelopers()
	caller, owner, third := a.user("alice", "payments-devs"), a.user("olga", "platform-devs"), a.user("theo", "search-devs")
	id, run := triggerImages(t, caller)
	const byAlice = `"triggeredBy":{"tenant":"payments","user":"alice"}`
	for _, path := range []string{run, "/runs", "/runs?tenant=platform", "/runs?tenant=platform&job=images/base&state=pending"} {
		caller.get(t, path).has(id, byAlice, `"waitingFor":"`)
		owner.get(t, path).has(id, byAlice)
		third.get(t, path).has(id, `"triggeredBy":{"tenant":"payments"}`).lacks("alice", "hush", a.Release)
	}
	owner.get(t, run).has(`"tag":"hush"`)
	caller.get(t, run+"/downstream")
	for _, path := range []string{"/jobs", "/jobs?tenant=platform", "/jobs/platform/release"} {
		caller.get(t, path).has(`"lastSuccessful":{"tenant":"platform","jobPath":"platform/release","runId":"` + a.Release)
	}
	caller.get(t, "/jobs/platform/release").lacks("rebuild")
	caller.get(t, "/runs/"+a.Release).has("dist/app.tar.gz").lacks(`"parameters"`)
	caller.get(t, "/runs/"+a.Release+"/artifact?path=dist/app.tar.gz").has("blobs.example")
	caller.get(t, "/runs?tenant=platform&job=release&result=success").has(a.Release).lacks("FAILURE")

	const grant = "/runs/grant?tenant=platform&job=images/base"
	caller.get(t, grant+"&as=payments").has(`"granted":true`)
	caller.do(t, "GET", "/runs/grant?tenant=platform&job=private&as=payments", "").want(http.StatusForbidden, "CROSS_TENANT")
	third.do(t, "GET", grant+"&as=payments", "").want(http.StatusForbidden, "PERMISSION_DENIED")
	third.do(t, "GET", grant, "").want(http.StatusForbidden, "PERMISSION_DENIED")

	third.do(t, "POST", run+"/cancel", `{}`).want(http.StatusForbidden, "PERMISSION_DENIED")
	a.user("reader", "platform-team").do(t, "POST", run+"/cancel", `{}`).want(http.StatusForbidden)
	caller.do(t, "POST", run+"/cancel", `{"reason":"a slip"}`).want(http.StatusOK, `"result":"ABORTED"`).lacks("stopping")
	if by := member(member(owner.get(t, run).body, "cancelled"), "by"); !strings.Contains(by, `"user":"alice"`) {
		t.Errorf("the owner sees that it was cancelled by %s", by)
	}
	third.get(t, run).has(`"cancelled":{`).lacks("alice")
}

func (a api) cancelling(t *testing.T) {
	id, run := triggerImages(t, a.sre)
	cancel := func(body string) reply { return a.sre.do(t, "POST", run+"/cancel", body) }
	cancel(`{"wait":31}`).want(http.StatusBadRequest, "past the limit")
	cancel(`{"run":"another"}`).want(http.StatusBadRequest, "unknown field")
	cancel(`{"reason":"two\nlines"}`).want(http.StatusBadRequest, "reason")
	a.sre.get(t, run).lacks("cancelled")

	a.Start("platform", id)
	cancel(`{"reason":"first"}`).want(http.StatusAccepted, `"state":"running"`, `"stopping":"`)
	waited := make(chan reply)
	go func() {
		defer close(waited)
		waited <- cancel(`{"reason":"second","wait":30}`)
	}()
	cancel(`{}`).want(http.StatusAccepted)
	a.Complete("platform", id, pb.RunResult_RUN_RESULT_ABORTED)
	if got, answered := <-waited; answered {
		got.want(http.StatusOK, `"result":"ABORTED"`, `"reason":"first"`, "this reason is not recorded").lacks("stopping")
	}

	id, run = triggerImages(t, a.sre)
	a.Start("platform", id)
	cancel(`{}`).want(http.StatusAccepted)
	a.Complete("platform", id, pb.RunResult_RUN_RESULT_FAILURE)
	cancel(`{}`).want(http.StatusConflict, "ended FAILURE before the cancel could stop it")

	run = "/runs/" + a.Record("search", "by-itself", "")
	cancel(`{}`).want(http.StatusConflict, "no mite follows")
}

func (a api) cells(t *testing.T) {
	cell, who := a.As("platform", "")
	must(cell.Heartbeat(t.Context(), &pb.HeartbeatRequest{Caller: who, Version: "9.9", Obstacle: pb.Obstacle_OBSTACLE_NO_SLOT}))
	a.sre.get(t, "/cells?limit=1").has(`{"cell":"cell-a","instance":"pod-of-cell-a","lastHeartbeat":"2`,
		`"version":"9.9","tenants":["platform"],"obstacle":"no free build slot`).lacks("cell-b")
	a.sre.get(t, "/cells").has(`{"cell":"cell-b","instance":"","lastHeartbeat":null,"version":"",`)
	a.user("reader", "search-team").do(t, "GET", "/cells", "").want(http.StatusForbidden)
}
