package api_test

import (
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
)

var budgetCases = map[string]func(*testing.T, *mitetest.World){
	// Were the poll held for as long as it asks, the budget would end it with UNAVAILABLE.
	"a long poll fits the budgets": func(t *testing.T, w *mitetest.World) {
		w.Hold(w.Payments, "a")
		w.Mite.Config.Budgets.Gateway = 300 * time.Millisecond
		b := start(t, w)
		b.post("/v1/lock", `{"requestId":"1","name":"a","waitMs":30000}`).is(202, `"position":1`)
		run := b.post("/v1/build", awaitRelease).is(202).RunID
		b.get("/v1/runs/"+run+"?waitMs=30000").is(200, `"state":"pending"`)
	},

	"a hop that does not answer is UNAVAILABLE": func(t *testing.T, w *mitetest.World) {
		w.Mite.Config.Budgets.Mite = 700 * time.Millisecond
		b := start(t, w)
		w.Mite.Cut(true)
		b.post("/v1/build", fireRelease).fails(503, "varroa.build: UNAVAILABLE: the mite had no answer within its 700 ms: ")
	},
}
