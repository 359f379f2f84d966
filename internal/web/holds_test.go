package web

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

// post sends a JSON object, whose members are formatted.
func (c caller) post(t *testing.T, path, members string, args ...any) reply {
	t.Helper()
	return c.do(t, "POST", path, "{"+fmt.Sprintf(members, args...)+"}")
}

// take gets a lock that is free, for an hour.
func (c caller) take(t *testing.T, members string, args ...any) ops.Taken {
	t.Helper()
	return decoded[ops.Taken](c.post(t, "/holds", `"ttlSeconds":3600,`+members, args...).want(http.StatusOK, `"state":"held"`))
}

// bound returns a user who has a role in one tenant.
func (a api) bound(t *testing.T, name, role, tenant string) caller {
	a.sre.do(t, "PUT", "/rolebindings/"+name, manifestOf("VarroaRoleBinding", name, fmt.Sprintf(
		`{"roleRef":%q,"subjects":[{"kind":"User","name":%q}],"scope":{"tenants":[{"name":%q}]}}`, role, name, tenant))).
		want(http.StatusOK)
	return a.user(name)
}

func (a api) holds(t *testing.T) {
	const first = `"lock":"search/rig","key":"first"`
	const holder = `"holder":{"host":"ci-7","pid":41,"pod":"ci/agent-7","link":"https://ci.example/7"}`
	taken := a.sre.take(t, first+","+holder)
	if again := a.sre.take(t, first); taken.Token == 0 || again.Token != taken.Token || taken.Run != "first" {
		t.Errorf("the first answer is %+v, and that to a repeat %+v", taken, again)
	}
	a.sre.get(t, "/locks?name=rig").has(`"holder":{"user":"oncall","host":"ci-7","pid":41,"pod":"ci/agent-7","link":"https://ci.example/7"}`)
	if row := a.For(t).ExpectLock("search", "rig", "held first")[0]; row.Terms.GetAttended() || row.FreeOnExpiry {
		t.Errorf("the hold is %v; want it neither attended nor free on expiry", row)
	}

	byToken := fmt.Sprintf(`"lock":"search/rig","run":"first","token":%d`, taken.Token)
	for _, named := range []string{first, byToken} {
		a.sre.post(t, "/holds/renew", "%s", named).want(http.StatusOK, `"ttlSeconds":3600`, fmt.Sprintf(`"token":%d`, taken.Token))
	}
	a.sre.post(t, "/holds/release", "%s", byToken).want(http.StatusOK, `"released":true`)
	a.sre.post(t, "/holds/release", first).want(http.StatusOK, `"released":false`)
	a.sre.post(t, "/holds/renew", first).want(http.StatusConflict, "LOCK_LOST")
	a.sre.post(t, "/holds", first).want(http.StatusConflict, "LOCK_LOST")
	a.For(t).ExpectLock("search", "rig")

	a.sre.post(t, "/holds", `"lock":"search/rig","key":"plain"`).want(http.StatusOK, `"ttlSeconds":30,`)
}

// inBackground sends an acquire that may wait. Its status is 0 if it had no answer.
func (c caller) inBackground(ctx context.Context, body string) <-chan int {
	status := make(chan int, 1)
	go func() {
		req := httptest.NewRequestWithContext(ctx, "POST", c.root+holdsPath, strings.NewReader(body))
		req.RequestURI = ""
		req.Header = http.Header{"Content-Type": {jsonType}, "Authorization": {c.header["Authorization"]}}
		response, err := c.client.Do(req)
		if err != nil {
			status <- 0
			return
		}
		_ = response.Body.Close()
		status <- response.StatusCode
	}()
	return status
}

func (a api) queue(t *testing.T) {
	const lock = `"lock":"search/line","ttlSeconds":3600`
	a.sre.take(t, `"lock":"search/line","key":"holder"`)
	a.sre.post(t, "/holds", lock+`,"key":"try","noQueue":true`).want(http.StatusConflict, "TIMEOUT", "holder")
	for range 2 {
		a.sre.post(t, "/holds", lock+`,"key":"quitter"`).want(http.StatusAccepted, `"state":"waiting"`, `"position":1`, "holder").
			lacks(`"token"`)
	}
	patient := a.sre.inBackground(t.Context(), `{`+lock+`,"key":"patient","wait":30}`)
	a.For(t).AwaitLock("search", "line", "held holder", "waiting quitter", "waiting patient")
	a.sre.post(t, "/holds/release", `"lock":"search/line","key":"quitter"`).want(http.StatusOK, `"released":true`, `"token":0`)
	a.sre.post(t, "/holds/release", `"lock":"search/line","key":"holder"`).want(http.StatusOK, `"released":true`)
	if status := <-patient; status != http.StatusOK {
		t.Errorf("the waiter got %d", status)
	}
	a.For(t).ExpectLock("search", "line", "held patient")
}

func (a api) holdOptions(t *testing.T) {
	both := a.sre.take(t, `"lock":" search/app ","also":["search/check","search/app"],"key":"both","run":"job",`+
		`"priority":-2,"note":"a drill","freeOnExpiry":true`)
	a.sre.get(t, "/locks?name=check").has(`"run":"job"`, `"priority":-2`, `"note":"a drill"`, `"freeOnExpiry":true`, `"also":["search/app"]`)
	within := fmt.Sprintf(`"within":[{"lock":"search/app","run":"job","token":%d}]`, both.Token)
	if inner := a.sre.take(t, `"lock":"search/app","key":"inner",%s`, within); !inner.Reentered || inner.Token != both.Token {
		t.Errorf("inside the hold with token %d, an acquire got %+v", both.Token, inner)
	}
	wider := a.sre.take(t, `"lock":"search/app","also":["search/extra"],"key":"wider",%s`, within)
	a.sre.post(t, "/holds/release", `"lock":%q,"run":%q,"key":"wider"`, wider.Lock, wider.Run).
		want(http.StatusOK, `"locks":["search/extra"]`)
	a.sre.post(t, "/holds/release", `"lock":"search/check","run":"job","key":"both"`).
		want(http.StatusOK, `"locks":["search/app","search/check"]`)

	for _, key := range []string{"one", "two"} {
		a.sre.take(t, `"lock":"search/read","shared":true,"key":"read-%s"`, key)
		a.sre.take(t, `"lock":"search/seats","limit":2,"key":"seat-%s"`, key)
	}
	a.sre.post(t, "/holds", `"lock":"search/seats","limit":2,"key":"seat-three"`).want(http.StatusAccepted)
	a.sre.take(t, `"lock":"search/a,b*","exact":true,"key":"odd"`)
	a.sre.post(t, "/holds/release", `"lock":"search/a,b*","key":"odd"`).want(http.StatusOK, `"locks":["search/a,b*"]`)
}

func (a api) holdsUnderRoles(t *testing.T) {
	payer, colleague := a.bound(t, "payer", "developer", "payments"), a.bound(t, "colleague", "developer", "payments")
	const hold = `"lock":"platform/staging-roles","key":"mine"`
	a.user("reader", "platform-team").post(t, "/holds", hold).want(http.StatusForbidden, "fleetlocks:acquire")
	payer.post(t, "/holds", hold).want(http.StatusForbidden, "PERMISSION_DENIED")
	payer.post(t, "/holds", `"as":"payments","lock":"platform/private","key":"mine"`).want(http.StatusForbidden, "CROSS_TENANT")
	payer.get(t, "/locks/grant?as=payments&lock=platform/staging-roles").has(`"granted":true`)
	payer.do(t, "GET", "/locks/grant?as=payments&lock=platform/private", "").want(http.StatusForbidden, "CROSS_TENANT")
	payer.do(t, "GET", "/locks/grant?lock=platform/staging-roles", "").want(http.StatusForbidden, "PERMISSION_DENIED")

	const imported = `"as":"payments",` + hold
	token := payer.take(t, imported).Token
	colleague.post(t, "/holds", imported).want(http.StatusBadRequest, "another caller")
	for _, named := range []string{imported, fmt.Sprintf(`"as":"payments","lock":"platform/staging-roles","run":"mine","token":%d`, token)} {
		colleague.post(t, "/holds/release", "%s", named).want(http.StatusForbidden, "PERMISSION_DENIED")
	}
	write := fmt.Sprintf(`"as":"payments","lock":"platform/staging-roles","token":%d,"value":"1.4.0"`, token)
	payer.post(t, "/locks/value", "%s", write).want(http.StatusOK)
	colleague.get(t, "/locks/value?lock=platform/staging-roles").has(`"value":"1.4.0"`)
	a.user("reader", "search-team").do(t, "GET", "/locks/value?lock=platform/staging-roles", "").want(http.StatusForbidden)
	payer.post(t, "/holds/renew", imported).want(http.StatusOK)
	payer.post(t, "/holds/release", imported).want(http.StatusOK, `"released":true`)
}

// hungUpWaiter needs the lock to become free. Had the grant counted as sent, it would stay releasing.
func (a api) hungUpWaiter(t *testing.T) {
	a.sre.take(t, `"lock":"search/deserted","key":"stayer"`)
	ctx, hangUp := context.WithCancel(t.Context())
	gone := a.sre.inBackground(ctx, `{"lock":"search/deserted","key":"deserter","ttlSeconds":2,"wait":30}`)
	a.For(t).AwaitLock("search", "deserted", "held stayer", "waiting deserter")
	hangUp()
	<-gone
	a.sre.post(t, "/holds/release", `"lock":"search/deserted","key":"stayer"`).want(http.StatusOK)
	a.For(t).AwaitLock("search", "deserted")
	a.sre.get(t, "/locks/history?name=deserted&limit=1").has(`"run":"deserter"`, `"ending":"lapsed"`)
}

func (a api) values(t *testing.T) {
	const lock = "?lock=team-pay/ci/version"
	write := func(token uint64, value string) reply {
		return a.sre.post(t, "/locks/value", `"lock":"team-pay/ci/version","token":%d,"value":%q`, token, value)
	}
	token := a.sre.take(t, `"lock":"team-pay/ci/version","key":"writer"`).Token
	a.sre.get(t, "/locks/value"+lock).has(`"value":""`, `"updated":null`)
	a.sre.get(t, "/locks/leader"+lock).has(`"token":0`)
	write(token, strings.Repeat("x", limits.Value)).want(http.StatusOK, `"size":65536`)
	revision := decoded[ops.LockList](a.sre.get(t, "/locks")).Revision
	write(token, "two\nlines").want(http.StatusOK)
	a.sre.get(t, fmt.Sprintf("/locks/events?owner=team-pay/ci&name=version&wait=30&after=%d", revision)).
		has(`"event":"value"`, `"value":"two\nlines"`)
	if leader := decoded[view.Leader](a.sre.get(t, "/locks/leader"+lock)); leader.Token != token || leader.Value != "two\nlines" {
		t.Errorf("the leader is %+v, want the token %d", leader, token)
	}
	a.sre.get(t, "/locks/values?owner=team-pay/ci").has(`"lock":"team-pay/ci/version","size":9`)

	write(token, strings.Repeat("x", limits.Value+1)).want(http.StatusBadRequest, "64 KiB")
	write(token+1, "forged").want(http.StatusConflict, "LOCK_LOST")
	for value, cause := range map[string]string{
		"": "value is required", `,"value":null`: "not null", `,"value":"\ud83d"`: "surrogate",
	} {
		a.sre.post(t, "/locks/value", `"lock":"team-pay/ci/version","token":%d%s`, token, value).
			want(http.StatusBadRequest, cause)
	}
	a.sre.post(t, "/holds/release", `"lock":"team-pay/ci/version","key":"writer"`).want(http.StatusOK)
	write(token, "late").want(http.StatusConflict, "LOCK_LOST")
	a.sre.get(t, "/locks/value"+lock).has(`"value":"two\nlines"`)
	a.sre.get(t, "/locks/leader"+lock).has(`"token":0`)
}

func (a api) badHolds(t *testing.T) {
	const good = `"lock":"search/bad","key":"k",`
	for members, cause := range map[string]string{
		`"lock":"search/bad"`:              "key is required",
		`"lock":"search/bad","key":""`:     "key is empty",
		`"lock":"bad","key":"k"`:           "OWNER/NAME",
		`"lock":"search/bad,b","key":"k"`:  "looks like a list",
		`"lock":"search/bad*","key":"k"`:   "looks like a pattern",
		good + `"ttl":5`:                   "the choices are as, lock",
		good + `"wait":31`:                 "limit of 30s",
		good + `"wait":-1`:                 "whole number",
		good + `"wait":1,"noQueue":true`:   "no wait",
		good + `"ttlSeconds":0`:            "from 1 to 86400",
		good + `"ttlSeconds":4294968.296`:  "from 1 to 86400",
		good + `"ttlSeconds":"30"`:         "must be a number",
		good + `"limit":0`:                 "from 1 to 1000",
		good + `"limit":1001`:              "from 1 to 1000",
		good + `"limit":2,"shared":true`:   "either shared or counted",
		good + `"also":["other"]`:          "OWNER/NAME",
		good + `"within":[{"lock":"a/b"}]`: "run id is empty",
		good + `"holder":{"user":"root"}`:  "unknown field",
		good + `"holder":{"host":"a\nb"}`:  "control character",
		good + `"note":`:                   "not JSON",

		good + `"also":[` + strings.Repeat(`"search/x",`, 15) + `"search/y"]`: "limit of 16",
		good + `"holder":{"link":"` + strings.Repeat("x", 513) + `"}`:         "limit is 512",
	} {
		a.sre.post(t, "/holds", "%s", members).want(http.StatusBadRequest, cause)
	}
	a.sre.get(t, "/locks?contains=search/bad").has(`"locks":[]`)

	a.sre.take(t, `"lock":"search/bad","key":"k"`) // the refusals have not used the key up
	for _, path := range []string{"/holds/renew", "/holds/release"} {
		a.sre.post(t, path, `"lock":"search/bad","run":"k"`).want(http.StatusBadRequest, "give its key")
		a.sre.post(t, path, good+`"token":1`).want(http.StatusBadRequest, "not by both")
	}
	a.sre.post(t, "/holds/release", `"lock":"search/other","key":"k"`).want(http.StatusBadRequest, "another lock")
	a.For(t).ExpectLock("search", "bad", "held k")
}
