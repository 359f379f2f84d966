package web

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/auth/identity"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	"github.com/varroa-fleet/recorder/internal/testing/oidc"
	"github.com/varroa-fleet/recorder/internal/web/webtest"
)

func (a api) credentials(t *testing.T) {
	wildcard := regexp.MustCompile(`\{[^}]*\}`)
	for _, rt := range routes() {
		got := a.nobody.do(t, rt.method, wildcard.ReplaceAllString(rt.path, "x"), "").want(http.StatusUnauthorized, "UNAUTHENTICATED")
		if got.header.Get("WWW-Authenticate") == "" {
			t.Errorf("%s does not say how to authenticate", rt.id)
		}
	}
	a.nobody.with("Authorization", "Bearer "+a.Issuer.Sign(oidc.Claims{"sub": "late", "exp": 1})).do(t, "GET", "/locks", "").want(http.StatusUnauthorized)
	a.user("stranger").do(t, "GET", "/locks", "").lacks("deploy-prod")
	a.sre.get(t, "/whoami").has(`"kind":"user","name":"oncall","groups":["sre"]`, "fleetlocks:release")

	certified := a.nobody
	certified.client = a.PKI.User("robot", "search-team").HTTP()
	certified.get(t, "/locks").has("index-swap").lacks("deploy-prod")
	certified.client = a.PKI.Cell("cell-a").HTTP()
	certified.do(t, "GET", "/locks", "").want(http.StatusForbidden)
	refusesOtherSites(t, a.Fleet, a.sre)
}

func (a api) badInput(t *testing.T) {
	for path, cause := range map[string]string{
		"/locks?ownr=x": "the choices are owner, name", "/locks?state=stuck": "held, waiting, releasing, frozen", "/locks?limit=1001": "limit of 1000",
		"/locks?limit=-1": "whole number", "/locks?cursor=!": "cursor", "/locks?owner=a&owner=b": "2 times", "/locks?owner=%ff": "UTF-8", "/locks?a=%zz": "malformed",
		"/locks/events": "after is required", "/locks/events?after=0&wait=31": "limit of 30s", "/cluster?x=1": "takes none", "/runs/%ff": "UTF-8",
	} {
		a.sre.do(t, "GET", path, "").want(http.StatusBadRequest, cause)
	}
	for body, cause := range map[string]string{
		`{"lock":"bare","reason":"r"}`: "OWNER/NAME", `{"lock":"a/b"}`: "reason is required", `{"lock":"a/b","reason":""}`: "reason",
		`{"lock":"a/b","lock":"a/c","reason":"r"}`: "duplicate", `{"Lock":"a/b","reason":"r"}`: "unknown field", `{"lock":7,"reason":"r"}`: "lock must be a JSON string",
		`{"lock":"a/b","reason":"r","until":"soon"}`: "with its zone", `{"lock":"a/b","reason":"r"} {}`: "not JSON", `[]`: "object", "{\"lock\":\"a/\xff\"}": "UTF-8",
	} {
		a.sre.do(t, "POST", "/locks/freeze", body).want(http.StatusBadRequest, cause)
	}
	a.sre.unchecked().do(t, "POST", "/locks/thaw", "\uFEFF{\"lock\":\"a/b\"}\r\n").want(http.StatusOK)
	a.sre.do(t, "POST", "/locks/thaw", strings.Repeat(" ", maxBody+1)).want(http.StatusRequestEntityTooLarge, "limit")
	a.sre.unchecked().do(t, "GET", "/lock", "").want(http.StatusNotFound, "openapi.json")
	a.sre.unchecked().do(t, "GET", "/jobs/platform", "").want(http.StatusNotFound, "openapi.json")
	if got := a.sre.unchecked().do(t, "GET", "/locks/release", "").want(http.StatusMethodNotAllowed); got.header.Get("Allow") != "POST" {
		t.Errorf("Allow is %q", got.header.Get("Allow"))
	}
}

func refusesOtherSites(t *testing.T, f *webtest.Fleet, c caller) {
	const freeze = `{"lock":"search/forged","reason":"r"}`
	c.with("Sec-Fetch-Site", "cross-site").do(t, "POST", "/locks/freeze", freeze).want(http.StatusForbidden, "another site")
	c.with("Sec-Fetch-Site", "same-site").do(t, "DELETE", "/rolebindings/search-readers", "").want(http.StatusForbidden, "another site")
	c.with("Origin", "https://elsewhere.example").do(t, "POST", "/locks/freeze", freeze).want(http.StatusForbidden, "another site")
	c.with("Sec-Fetch-Site", "cross-site").do(t, "POST", "/holds", `{"lock":"search/forged","key":"k"}`).
		want(http.StatusForbidden, "another site")
	for _, media := range []string{"text/plain", "application/x-www-form-urlencoded", "multipart/form-data; boundary=x", ""} {
		c.with("Content-Type", media).do(t, "POST", "/locks/freeze", freeze).want(http.StatusUnsupportedMediaType)
	}
	f.For(t).ExpectLock("search", "forged")
}

func (a api) signIn(t *testing.T) {
	// It follows no redirect, so that each step can go to another node.
	browser := *a.nobody.client
	browser.Jar = must(cookiejar.New(nil))
	browser.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	on := func(node int) caller {
		return caller{client: &browser, root: a.URL(node), header: map[string]string{"Host": "varroa.example"}}
	}
	issuer := must(identity.OIDC{CA: a.Issuer.CA}.HTTPClient())
	issuer.CheckRedirect = browser.CheckRedirect
	// visit returns the path at which the issuer sends the browser back.
	visit := func(person oidc.Claims) string {
		a.Issuer.SignIn(person)
		there := on(0).do(t, "GET", "/auth/login?next="+url.QueryEscape("//elsewhere.example/"), "").want(http.StatusSeeOther).header.Get("Location")
		back := caller{client: issuer}.do(t, "GET", there, "").want(http.StatusFound).header.Get("Location")
		return strings.TrimPrefix(back, "https://varroa.example")
	}
	fails := func(callback, cause string) {
		t.Helper()
		cookies := on(1).do(t, "GET", callback, "").want(http.StatusSeeOther).header.Values("Set-Cookie")
		if text := must(url.PathUnescape(strings.Join(cookies, "\n"))); !strings.Contains(text, cause) {
			t.Errorf("the cookies do not say %q: %s", cause, text)
		}
		on(2).do(t, "GET", apiRoot+"/whoami", "").want(http.StatusUnauthorized)
	}
	fails(visit(nil), "access_denied")
	fails(visit(oidc.Claims{"sub": "oncall", "nonce": "another"}), "no ID token for this sign-in")
	fails(visit(oidc.Claims{"sub": "oncall", "aud": "another"}), problemCookie)
	fails(strings.Replace(visit(oidc.Claims{"sub": "oncall"}), "state=", "state=x", 1), "did not begin in this browser")

	groups := []string{"sre"}
	for i := range 150 {
		groups = append(groups, fmt.Sprintf("a-group-with-a-long-name-%d", i)) // more than one cookie holds
	}
	if next := on(1).do(t, "GET", visit(oidc.Claims{"sub": "oncall", "groups": groups}), "").header.Get("Location"); next != "/#//elsewhere.example/" {
		t.Errorf("the sign-in leads to %s", next)
	}
	on(2).get(t, apiRoot+"/whoami").has(`"name":"oncall"`, "fleetlocks:release")

	on(0).do(t, "POST", "/auth/session", `{"token":"nonsense"}`).want(http.StatusUnauthorized)
	on(0).do(t, "POST", "/auth/session", `{"token":"Bearer `+a.Issuer.Token("reader")+`\n"}`).want(http.StatusNoContent)
	on(1).get(t, apiRoot+"/whoami").has(`"name":"reader"`)
	on(2).do(t, "DELETE", "/auth/session", "").want(http.StatusNoContent)
	on(0).do(t, "GET", apiRoot+"/whoami", "").want(http.StatusUnauthorized)
}

func TestInsecure(t *testing.T) {
	t.Parallel()
	f := webtest.StartInsecure(t, 3, "--http-hosts=Recorder.example")
	c := anonymous(f, 0)
	c.get(t, "/whoami").has(`"name":""`, "fleetlocks:release")
	refusesOtherSites(t, f, c)
	for _, host := range []string{"localhost:8080", "[::1]:7403", "recorder.example.", "RECORDER.example:443"} {
		c.with("Host", host).get(t, "/locks")
	}
	for _, host := range []string{"rebound.example:7403", "127.0.0.1.rebound.example", "localhost.rebound.example"} {
		c.with("Host", host).do(t, "GET", "/locks", "").want(http.StatusForbidden, "--http-hosts")
	}

	site := caller{client: c.client, root: f.URL(0)}
	site.with("Host", "probe.example").get(t, "/healthz")
	if page := site.get(t, "/"); !strings.HasPrefix(page.header.Get("Content-Security-Policy"), "default-src 'none'") {
		t.Errorf("the page's headers are %v", page.header)
	}
	site.with("If-None-Match", site.get(t, "/static/app.js").header.Get("ETag")).do(t, "GET", "/static/app.js", "").want(http.StatusNotModified)
	site.do(t, "GET", "/static/pages", "").want(http.StatusNotFound)

	f.Nodes[1].Kill()
	f.Nodes[2].Kill()
	cluster.Eventually(t, func() error {
		if got := c.do(t, "GET", "/cluster", ""); !strings.Contains(got.body, `"leader":""`) || strings.Count(got.body, `"role":"unreachable"`) != 2 {
			return fmt.Errorf("without a quorum the cluster is %s", got.body)
		}
		return nil
	})
}
