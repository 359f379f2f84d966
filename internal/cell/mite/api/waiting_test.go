package api_test

import (
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi/testjenkins"
	"github.com/varroa-fleet/recorder/internal/cell/mite/builds"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// waiting returns the build as it calls while it waits under the holds of some answers.
func (b *build) waiting(under ...answer) *build {
	var holds []string
	for _, a := range under {
		holds = append(holds, string(a.Hold))
	}
	return b.with("Varroa-Waiting", url.QueryEscape("["+strings.Join(holds, ",")+"]"))
}

// childAsks has a parent that holds the locks a and b trigger a child, which then asks for a.
func childAsks(t *testing.T, w *mitetest.World, trigger func(parent *build, a, b answer) answer) (asked answer, parent string) {
	t.Helper()
	p := start(t, w)
	a, b := p.post("/v1/lock", takeA).is(200), p.post("/v1/lock", `{"requestId":"2","name":"b"}`).is(200)
	run := trigger(p, a, b).is(202)
	w.Claim(w.Payments)
	child := p.with("Varroa-Build", "").with("Varroa-Run", run.RunID)
	return child.post("/v1/lock", `{"requestId":"1","name":"a","waitMs":0}`), run.Upstream.RunID
}

const fireChild = `{"requestId":"1","job":"smoke","waitMs":0}`

var waitingCases = map[string]func(*testing.T, *mitetest.World){
	"a child that wants the lock of its long-polling parent gets DEADLOCK": func(t *testing.T, w *mitetest.World) {
		asked, parent := childAsks(t, w, func(p *build, _, _ answer) answer {
			return p.post("/v1/build", `{"requestId":"1","job":"smoke","waitMs":1}`)
		})
		asked.fails(409, "varroa.lock: DEADLOCK: ").is(409, parent)
	},

	"a child that wants a lock that its parent waits under gets DEADLOCK": func(t *testing.T, w *mitetest.World) {
		asked, parent := childAsks(t, w, func(p *build, a, _ answer) answer { return p.waiting(a).post("/v1/build", fireChild) })
		asked.fails(409, "varroa.lock: DEADLOCK: ").is(409, parent)
	},

	"a child queues for the lock of a parent that does not wait": func(t *testing.T, w *mitetest.World) {
		asked, _ := childAsks(t, w, func(p *build, _, _ answer) answer { return p.post("/v1/build", fireChild) })
		asked.is(202, `"position":1`)
	},

	"a child queues for a lock that another branch of its parent holds": func(t *testing.T, w *mitetest.World) {
		asked, _ := childAsks(t, w, func(p *build, _, b answer) answer {
			return p.waiting(b).post("/v1/build", `{"requestId":"1","job":"smoke","waitMs":1}`)
		})
		asked.is(202, `"position":1`)
	},

	"a Jenkins build yields its slot once it polls for its child as a waiter": func(t *testing.T, w *mitetest.World) {
		ci := testjenkins.Start(t)
		ci.AddJob(w.Names("payments/deploy"))
		ci.AddJob(w.Names("payments/smoke"))
		w.Mite.Config.Builds = builds.Config{
			Driver: builds.Jenkins, JenkinsURL: ci.URL, JenkinsUser: ci.User, JenkinsTokenFile: ci.TokenFile,
			MaxBuilds: 1, Poll: 40 * time.Millisecond,
		}
		t.Cleanup(w.Mite.Stop)
		w.Mite.Start()
		_, err := w.Client(client.Config{Tenant: w.Payments}).Trigger(t.Context(), client.Trigger{Job: "deploy"})
		mitetest.Check(t, err)
		cluster.Eventually(t, func() error {
			if ci.Dispatch(); len(ci.Builds(w.Names("payments/deploy"))) == 0 {
				return errors.New("the parent has not started")
			}
			return nil
		})
		parent := jenkinsBuild(t, w, "payments/deploy", 1)
		child := "/v1/runs/" + parent.post("/v1/build", fireChild).is(202).RunID
		shows := func(b *build, piece string) {
			cluster.Eventually(t, func() error {
				if text := b.get(child).is(200).text; !strings.Contains(text, piece) {
					return errors.New(text)
				}
				return nil
			})
		}
		shows(parent, "no free build slot")
		shows(parent.waiting(), `"state":"queued"`)
	},

	"a malformed wait starts nothing": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		tooMany := "[" + strings.Repeat(`{"name":"a","token":1},`, 64) + `{"name":"a","token":1}]`
		for _, header := range []string{"true", "null", "%zz", `[{"lock":"a"}]`, `[],"x":1`, tooMany} {
			bad := b.with("Varroa-Waiting", header)
			bad.post("/v1/build", fireRelease).fails(400, "varroa.build: INVALID_ARGUMENT: the header Varroa-Waiting")
			bad.get("/v1/runs/x").fails(400, "refresh: INVALID_ARGUMENT: the header Varroa-Waiting")
		}
		equal(t, "the number of runs", len(w.Runs(w.Platform)), 0)
		b.waiting().post("/v1/build", fireRelease).is(202)
	},
}
