package api_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	peekA    = `{"requestId":"1","name":"a","waitMs":0}`
	takeProd = `{"requestId":"1","tenant":"platform","name":"deploy-prod"}`
	release1 = `{"requestId":"1"}`
)

func (b *build) run() string { return b.post("/v1/report", `{"state":"running"}`).is(200).RunID }

var lockCases = map[string]func(*testing.T, *mitetest.World){
	"a hold has a lease of six minutes, and a rising token": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		const request = `{"requestId":"%d","tenant":"platform","name":"deploy-prod","note":"v1.4"}`
		first := b.post("/v1/lock", request, 1).is(200, `"state":"held"`, `"leaseMs":360000`)
		equal(t, "the note", w.ExpectLock(w.Platform, "deploy-prod", "held "+b.run())[0].Note, "v1.4")
		equal(t, "the repeat's token", b.post("/v1/lock", request, 1).is(200).Token, first.Token)
		b.post("/v1/lock/renew", "%s", first.Hold).is(200, `"leaseMs":360000`)
		b.post("/v1/lock/release", release1).is(200, `"ending":"released"`)
		second := b.post("/v1/lock", request, 2).is(200)
		equal(t, "that the token rose", second.Token > first.Token, true)
		// Late copies of all three leave the successor alone.
		b.post("/v1/lock/release", release1).is(200)
		b.post("/v1/lock", request, 1).fails(409, "varroa.lock: LOCK_LOST: ")
		b.post("/v1/lock/renew", "%s", first.Hold).fails(409, "varroa.lock: LOCK_LOST: ")
		b.post("/v1/lock/renew", "%s", second.Hold).is(200)
	},

	"the jenkins driver renews a paused build's hold for as long as Jenkins answers": renewsForPausedBuilds,

	"waiters keep their places across a restart": func(t *testing.T, w *mitetest.World) {
		release := w.Hold(w.Payments, "a")
		first := start(t, w)
		second := first.sibling(2)
		first.post("/v1/lock", peekA).is(202, `"position":1`, "other")
		second.post("/v1/lock", peekA).is(202, `"position":2`)
		w.Mite.Stop()
		w.Mite.Start()
		second.connect()
		second.post("/v1/lock", peekA).is(202, `"position":2`)
		woken := inBackground(func() answer { return first.post("/v1/lock", takeA) })
		release()
		(<-woken).is(200)
		w.ExpectLock(w.Payments, "a", "held "+first.run(), "waiting "+second.run())
	},

	"giving up leaves nothing, even before the request arrives": func(t *testing.T, w *mitetest.World) {
		w.Hold(w.Payments, "a")
		b := start(t, w)
		b.post("/v1/lock", peekA).is(202)
		b.post("/v1/lock/release", release1).is(200, `"ending":"withdrawn"`, "other")
		b.post("/v1/lock/release", `{"requestId":"2"}`).is(200)
		b.post("/v1/lock", `{"requestId":"2","name":"a"}`).is(409, `"ending":"withdrawn"`)
		b.post("/v1/lock", `{"requestId":"3","name":"a","noQueue":true}`).fails(409, "varroa.lock: TIMEOUT: ").is(409, "other")
		w.ExpectLock(w.Payments, "a", "held other")
	},

	"a lapsed wait says so": func(t *testing.T, w *mitetest.World) {
		w.Hold(w.Payments, "a")
		b := start(t, w)
		const request = `{"requestId":"1","name":"a","waitMs":0,"leaseMs":1000}`
		b.post("/v1/lock", request)
		w.AwaitLock(w.Payments, "a", "held other")
		b.post("/v1/lock", request).is(409, `"ending":"lapsed"`)
	},

	"a grant that never reaches the mite frees itself": func(t *testing.T, w *mitetest.World) {
		release := w.Hold(w.Payments, "a")
		b := start(t, w)
		run := b.run()
		inBackground(func() answer { return b.post("/v1/lock", `{"requestId":"1","name":"a","leaseMs":2000}`) })
		w.AwaitLock(w.Payments, "a", "held other", "waiting "+run)
		w.Mite.Silence()
		release()
		w.AwaitLock(w.Payments, "a")
	},

	"a grant that the build never asks about frees itself": func(t *testing.T, w *mitetest.World) {
		release := w.Hold(w.Payments, "a")
		start(t, w).post("/v1/lock", `{"requestId":"1","name":"a","waitMs":0,"leaseMs":1000}`).is(202)
		release()
		w.AwaitLock(w.Payments, "a")
	},

	"a grant that the build was sent blocks the lock until the run ends": func(t *testing.T, w *mitetest.World) {
		release := w.Hold(w.Payments, "a")
		b := start(t, w)
		run := b.run()
		woken := inBackground(func() answer { return b.post("/v1/lock", `{"requestId":"1","name":"a","leaseMs":3000}`) })
		w.AwaitLock(w.Payments, "a", "held other", "waiting "+run)
		release()
		(<-woken).is(200)
		w.AwaitLock(w.Payments, "a", "releasing "+run)
		b.post("/v1/report", `{"state":"completed","result":"FAILURE"}`).is(200)
		w.AwaitLock(w.Payments, "a")
	},

	"a renew with no tenant finds only the run's own hold": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		token := b.post("/v1/lock", takeProd).is(200).Token
		const renew = `{"name":"deploy-prod","token":%d}`
		b.post("/v1/lock/renew", renew, token).is(200)
		b.sibling(2).post("/v1/lock/renew", renew, token).fails(409, "varroa.lock: LOCK_LOST: ")
	},

	"a refusal frees nothing, and a release always works": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		const request = `{"requestId":"1","tenant":"platform","name":"deploy-prod"}`
		run, hold := b.run(), b.post("/v1/lock", request).is(200).Hold
		w.Export(false)
		b.post("/v1/lock/renew", "%s", hold).fails(403, "varroa.lock: "+ungranted)
		b.post("/v1/lock", request).fails(403, "varroa.lock: "+ungranted)
		w.Place(w.Payments, &pb.TenantSlot{Name: w.Payments, Standby: true})
		b.post("/v1/lock/renew", "%s", hold).fails(403, "varroa.lock: NOT_HOME: ")
		w.Place(w.Payments, &pb.TenantSlot{Name: "search"})
		b.post("/v1/lock/renew", "%s", hold).fails(403, "varroa.lock: FENCED: ")
		w.ExpectLock(w.Platform, "deploy-prod", "held "+run)
		b.post("/v1/lock/release", release1).is(200, `"ending":"released"`)
		w.ExpectLock(w.Platform, "deploy-prod")
	},

	"an interrupted run's lock is releasing": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		run, hold := b.run(), b.post("/v1/lock", takeA).is(200).Hold
		_, err := w.Admin.InterruptRun(context.Background(), run)
		mitetest.Check(t, err)
		b.post("/v1/lock/renew", "%s", hold).fails(409, "varroa.lock: LOCK_LOST: ")
		b.sibling(2).post("/v1/lock", peekA).is(202, "releasing")
	},

	"the mite finishes a release after an outage": func(t *testing.T, w *mitetest.World) {
		w.Mite.Config.Budgets.Mite = time.Second
		b := start(t, w)
		cluster.Eventually(t, func() error {
			if a := b.post("/v1/lock", takeA); a.status != 200 {
				return fmt.Errorf("%s", a.text)
			}
			return nil
		})
		w.Mite.Cut(true)
		b.post("/v1/lock/release", release1).fails(503, "varroa.lock: UNAVAILABLE: ")
		b.get("/healthz").is(200)
		w.Mite.Cut(false)
		w.AwaitLock(w.Payments, "a")
	},

	"modes and priorities reach the recorder": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		for i, c := range []struct {
			options string
			status  int
			piece   string
		}{
			{`"name":"s","shared":true`, 200, ""}, {`"name":"s","shared":true`, 200, ""}, {`"name":"s"`, 202, `"position":1`},
			{`"name":"s","priority":5`, 202, `"position":1`},
			{`"name":"c","limit":2`, 200, ""}, {`"name":"c","limit":2`, 200, ""}, {`"name":"c","limit":2`, 202, ""},
			{`"name":"f","freeOnExpiry":true`, 200, ""},
		} {
			b.post("/v1/lock", `{"requestId":"%d","waitMs":0,%s}`, i, c.options).is(c.status, c.piece)
		}
		equal(t, "free on expiry", w.Locks(w.Payments, "f")[0].FreeOnExpiry, true)
	},

	"nested holds re-enter, and cannot deadlock": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		outer := b.post("/v1/lock", `{"requestId":"1","name":"z","also":[{"name":"a"},{"tenant":"platform","name":"deploy-prod"}]}`).is(200)
		equal(t, "the token of the third lock", w.Locks(w.Platform, "deploy-prod")[0].Token, outer.Token)
		again := b.post("/v1/lock", `{"requestId":"2","name":"a","within":[%s]}`, outer.Hold).is(200, `"reentered":true`)
		equal(t, "the re-entry's token", again.Token, outer.Token)
		b.post("/v1/lock/release", `{"requestId":"2"}`).is(200)
		w.ExpectLock(w.Payments, "a", "held "+b.run())

		wider := b.post("/v1/lock", `{"requestId":"3","name":"a","also":[{"name":"b"}],"within":[%s]}`, outer.Hold).is(200, `"hold":{"name":"b"`)
		b.post("/v1/lock/renew", "%s", wider.Hold).is(200)
		b.post("/v1/lock/release", `{"requestId":"3"}`).is(200)
		w.ExpectLock(w.Payments, "b")
		w.ExpectLock(w.Payments, "a", "held "+b.run())

		rival := b.sibling(2)
		held := rival.post("/v1/lock", `{"requestId":"1","name":"c"}`).is(200)
		rival.post("/v1/lock", `{"requestId":"2","name":"a","waitMs":0,"within":[%s]}`, held.Hold).is(202)
		b.post("/v1/lock", `{"requestId":"4","name":"c","within":[%s]}`, outer.Hold).fails(409, "varroa.lock: DEADLOCK: ")
	},
}

func TestAThrottledLockKeepsWaiting(t *testing.T) {
	t.Parallel()
	w := mitetest.StartFleetWith(t, "--max-claims", "1").World(t)
	release := w.Hold(w.Payments, "b")
	b := start(t, w)
	b.post("/v1/lock", peekA).is(202, "THROTTLED: ")
	b.post("/v1/lock", `{"requestId":"2","name":"a","noQueue":true}`).fails(429, "varroa.lock: THROTTLED: ")
	woken := inBackground(func() answer { return b.post("/v1/lock", takeA) })
	release()
	(<-woken).is(200)
}
