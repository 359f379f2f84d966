package web

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/ops"
)

func (a api) pools(t *testing.T) {
	const rigs = `"pool":"lab/rigs","ttlSeconds":3600,`
	pair := a.sre.take(t, `"pool":"lab/rigs","key":"pair","quantity":2,"selector":"os=linux,!gpu"`)
	if got := fmt.Sprint(pair.Lock, pair.Locks, pair.Members); got != "lab/rig-1[lab/rig-1 lab/rig-2] [{rig-1 map[url:https://rig-1.example]} {rig-2 map[]}]" {
		t.Errorf("the pool has granted %s", got)
	}
	byToken := fmt.Sprintf(`"run":"pair","token":%d`, pair.Token)
	for _, name := range []string{`"pool":"lab/rigs"`, `"lock":"lab/rig-2"`} {
		for _, proof := range []string{`"key":"pair"`, byToken} {
			a.sre.post(t, "/holds/renew", "%s,%s", name, proof).want(http.StatusOK, `"ttlSeconds":3600`)
		}
	}
	for _, key := range []string{"quitter", "dropped", "next"} {
		a.sre.post(t, "/holds", rigs+`"key":%q,"selector":"os=linux,!gpu"`, key).
			want(http.StatusAccepted, `"pool":"lab/rigs"`, `"locks":[]`).lacks(`"lock":`, `"members"`)
	}
	a.sre.get(t, "/pools?owner=lab").has(`"waiting":3`, `"lock":"lab/rig-1","state":"held"`, `"lock":"lab/rig-mac","state":"free"`)
	a.user("reader", "search-team").get(t, "/pools").lacks("lab")
	a.sre.post(t, "/holds/release", `"pool":"lab/rigs","key":"quitter"`).want(http.StatusOK, `"released":true`)
	a.sre.post(t, "/locks/drop", `"lock":"lab/rigs","pool":true,"run":"dropped"`).want(http.StatusOK, `"dropped":1`)
	a.sre.post(t, "/holds/release", `"pool":"lab/rigs",%s`, byToken).want(http.StatusOK, `"locks":["lab/rig-1","lab/rig-2"]`)
	a.sre.post(t, "/holds", rigs+`"key":"next","selector":"os=linux,!gpu"`).want(http.StatusOK, `"locks":["lab/rig-1"]`)
	a.sre.post(t, "/holds/release", `"pool":"lab/rigs","key":"next"`).want(http.StatusOK, `"locks":["lab/rig-1"]`)

	for members, cause := range map[string]string{
		`"ttlSeconds":5`:                       "either lock or pool",
		rigs + `"lock":"lab/rig-1"`:            "either lock or pool",
		rigs + `"also":["lab/rigs"]`:           "leave out also",
		rigs + `"quantity":0`:                  "from 1 to 16",
		rigs + `"quantity":5`:                  "could never grant",
		rigs + `"selector":"=x"`:               "selector",
		rigs + `"maxHoldSeconds":0`:            "maxHoldSeconds is 0",
		rigs + `"maxHoldSeconds":1e30`:         "from 1 to 31536000",
		`"lock":"lab/rig-1","selector":"os=x"`: "for a pool",
	} {
		a.sre.post(t, "/holds", `"key":"bad",%s`, members).want(http.StatusBadRequest, cause)
	}
	a.sre.get(t, "/locks?owner=lab").has(`"locks":[]`)
}

func (a api) lastLease(t *testing.T) {
	hold := a.sre.take(t, `"pool":"lab/rigs","key":"brief","maxHoldSeconds":600`)
	if hold.TTLSeconds > 600 || hold.Until == nil {
		t.Errorf("the hold is %+v; want a limit, and a lease within it", hold)
	}
	for _, name := range []string{`"pool":"lab/rigs"`, `"lock":"lab/rig-1"`} {
		got := a.sre.post(t, "/holds/renew", `%s,"key":"brief"`, name).want(http.StatusConflict, `"code":"MAX_HOLD"`)
		if advice := got.header.Get("Retry-After"); advice != "" {
			t.Errorf("the caller is told to retry after %s", advice)
		}
	}
	a.sre.post(t, "/holds/release", `"lock":"lab/rig-1","key":"brief"`).want(http.StatusOK, `"released":true`)
}

func (a api) reservations(t *testing.T) {
	kim := a.bound(t, "kim", "developer", "payments")
	const rig = `"as":"payments","lock":"lab/rig-1",`
	a.sre.take(t, `"lock":"lab/rig-1","key":"build"`)
	kim.post(t, "/locks/reserve", rig+`"key":"try","forSeconds":60,"noQueue":true`).want(http.StatusConflict, "TIMEOUT")
	const queued = rig + `"key":"day","forSeconds":3600,"ttlSeconds":600,"note":"a bisect"`
	kim.post(t, "/locks/reserve", queued).want(http.StatusAccepted, `"state":"waiting"`, `"position":1`)
	a.sre.post(t, "/holds/release", `"lock":"lab/rig-1","key":"build"`).want(http.StatusOK)
	first := decoded[ops.Booked](kim.post(t, "/locks/reserve", queued).want(http.StatusOK, `"state":"reserved"`).lacks("token", "ttlSeconds"))
	longer := decoded[ops.Booked](kim.post(t, "/locks/reserve", rig+`"key":"more","forSeconds":7200`).want(http.StatusOK))
	if first.Extended || !longer.Extended || longer.Until.Sub(*first.Until) < time.Hour {
		t.Errorf("the reservation is %+v, and its extension %+v", first, longer)
	}
	kim.get(t, "/pools").has(`"state":"reserved"`, "a bisect").lacks("rig-mac")

	a.sre.post(t, "/locks/unreserve", `"lock":"lab/rig-1"`).want(http.StatusConflict, "CONFLICT")
	a.sre.post(t, "/locks/unreserve", `"lock":"lab/rig-1","force":true`).want(http.StatusOK, `"unreserved":true`)
	kim.post(t, "/locks/reserve", `"as":"payments","pool":"lab/rigs","quantity":2,"key":"both","forSeconds":60`).
		want(http.StatusOK, `"locks":["lab/rig-1","lab/rig-2"]`)
	kim.post(t, "/locks/unreserve", `"lock":"lab/rig-2"`).want(http.StatusOK, `"locks":["lab/rig-1","lab/rig-2"]`)
	for length, cause := range map[string]string{"": "forSeconds is required", `,"forSeconds":0`: "from 1 to 2592000"} {
		kim.post(t, "/locks/reserve", rig+`"key":"bad"%s`, length).want(http.StatusBadRequest, cause)
	}
	a.sre.get(t, "/locks?owner=lab").has(`"locks":[]`)
}

func (a api) patterns(t *testing.T) {
	const pattern = `"lock":"lab/rig-*","pattern":true`
	a.sre.post(t, "/locks/freeze", pattern+`,"reason":"holidays"`).want(http.StatusOK)
	a.sre.post(t, "/holds", `"pool":"lab/rigs","key":"frozen","noQueue":true`).want(http.StatusConflict, "TIMEOUT")
	other := a.user("second", "sre")
	other.post(t, "/locks/freeze", pattern+`,"reason":"mine"`).want(http.StatusConflict, "CONFLICT", "holidays")
	other.post(t, "/locks/freeze", pattern+`,"reason":"mine","force":true`).want(http.StatusOK)
	a.sre.get(t, "/locks?owner=lab&name=rig-1").has(`"kind":"pattern"`, `"note":"mine"`)
	a.sre.post(t, "/locks/thaw", pattern).want(http.StatusOK, `"thawed":true`)
}
