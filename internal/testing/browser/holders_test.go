package browser

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/ops"
)

const (
	claimsCard  = `[aria-label="Holders and queue"]`
	historyCard = `[aria-label="History"]`
	valueCard   = `[aria-label="Value"]`
)

// take asks for locks over REST, as the user "rival". By default the lease outlasts the test.
func (d dashboard) take(t *testing.T, lock, key string, in ops.Ask) (taken ops.Taken) {
	t.Helper()
	in.Lock, in.Key = lock, key
	if in.TTLSeconds == nil {
		in.TTLSeconds = new(3600.0)
	}
	if err := json.Unmarshal([]byte(d.rest(t, "POST", "/holds", string(must(json.Marshal(in))))), &taken); err != nil {
		t.Fatal(err)
	}
	return taken
}

func (d dashboard) release(t *testing.T, hold ops.Taken) {
	d.rest(t, "POST", "/holds/release", fmt.Sprintf(`{"lock":%q,"key":%q}`, hold.Lock, hold.Key))
}

func (d dashboard) setValue(t *testing.T, hold ops.Taken, value string) {
	d.rest(t, "POST", "/locks/value", fmt.Sprintf(`{"lock":%q,"token":%d,"value":%s}`, hold.Lock, hold.Token, quoted(value)))
}

func (d dashboard) holdersAndValues(t *testing.T) {
	const lock, link = "search/indexer", "https://ci.example/job/indexer/41/"
	const named = "user rival host node-7 pod search/indexer-0 pid 4121 CI job on ci.example"
	leader := d.take(t, lock, "replica-0", ops.Ask{Holder: ops.Whereabouts{Host: "node-7", Pod: "search/indexer-0", PID: 4121, Link: link}})
	next := d.take(t, lock, "replica-1", ops.Ask{Holder: ops.Whereabouts{Host: "node-8"}})
	b := d.operator(t)
	b.await(".locks", "Held replica-0 search "+named, "replica-1 search user rival host node-8")
	b.inspect("holders")
	b.press(".locks", lock)
	b.await(claimsCard, named, "host node-8")
	b.await("main", "!No leader")
	if got := evaluate[string](b, `(({ href, rel }) => href + " " + rel)(document.querySelector(".holder a"))`); got != link+" noopener noreferrer" {
		t.Errorf("the link is %s", got)
	}

	d.setValue(t, leader, "10.0.0.7:8080")
	b.await(valueCard, "Has a leader", "10.0.0.7:8080", "Written by replica-0 search "+named)
	d.setValue(t, leader, "10.0.0.7:9090")
	b.await(valueCard, "10.0.0.7:9090")
	b.inspect("value")
	d.release(t, leader)
	b.await(valueCard, "No leader", "10.0.0.7:9090", "Written by replica-0")
	b.await(historyCard, "Released replica-0 search "+named)
	d.release(t, next)
	b.await("body", "This lock is free", "Live", "10.0.0.7:9090")
}

func (d dashboard) hostileHolder(t *testing.T) {
	const lock = "search/hostile"
	const markup = `"><img src=x onerror=alert(1)><b>&amp;`
	long := strings.Repeat("W", 200)
	holder := func(link string) ops.Ask {
		return ops.Ask{Holder: ops.Whereabouts{Host: "H" + markup + long, Pod: "P" + markup + "\u202e", PID: 1<<32 - 1, Link: link}}
	}
	hold := d.take(t, lock, "hostile", holder("javascript:alert(1)//https://ci.example"))
	d.setValue(t, hold, "</pre>"+markup+"\n"+strings.Repeat(long, 300))
	texts := []string{"data:text/html," + markup, " https://ci.example", "//ci.example", "https://"}
	for i, link := range texts {
		d.take(t, lock, fmt.Sprint("text-", i), holder(link))
	}
	d.restAs(t, "W"+markup, "POST", "/holds", `{"lock":"`+lock+`","key":"named","ttlSeconds":3600}`)
	d.take(t, lock, "disguised", holder("HTTP://ci.example@elsewhere.example/"+markup))

	b := newTab(t, d.URL(1))
	b.signIn(d.Issuer.Token("U"+markup, "sre"))
	check := func(within string, texts ...string) {
		t.Helper()
		b.await(within, append(texts, "host H"+markup+long, "pod P"+markup+`\u202e`, "pid 4294967295")...)
		const forged = `img:not(.brand img), b, .holder a:not([href^="HTTP://ci.example@"])`
		if n := evaluate[int](b, `document.querySelectorAll(`+quoted(forged)+`).length`); n != 0 {
			t.Errorf("%d elements were made of a holder's text", n)
		}
	}
	check(".locks", "CI job javascript:alert(1)")
	b.inspect("hostile-list")
	b.press(".locks", lock)
	check(claimsCard, "CI job "+texts[0], "CI job //ci.example", "CI job on elsewhere.example", "user W"+markup)
	check(valueCard, "</pre>"+markup, "58.6 KiB")
	d.Interrupt("search", "hostile")
	check(".stuck")
	b.press(".stuck", "Force release "+lock)
	check("dialog")
	b.fill("reason", "R"+markup)
	b.keys("\r")
	check(historyCard, "U"+markup, "R"+markup)
	b.inspect("hostile")
}

func (d dashboard) severalLocks(t *testing.T) {
	const app, check, database = "search/app", "search/check", "search/database"
	d.take(t, app, "both", ops.Ask{Also: []string{check}, TTLSeconds: new(1.0), Holder: ops.Whereabouts{Host: "ci-3"}})
	d.take(t, check, "queued", ops.Ask{Also: []string{database}})
	d.release(t, d.take(t, check, "impatient", ops.Ask{}))
	b := d.operator(t)
	b.visit("/locks/" + check)
	b.await(claimsCard, "Releasing both", "with "+app)

	b.press("main", "Drop queued from "+check)
	b.await("dialog", "Locks "+check+" "+database, "in 2 queues")
	b.keys("superseded\r")
	b.await("#toast", "from the queues of "+check+" and "+database)

	b.press(".stuck", "Force release "+check)
	b.await("dialog", "Locks "+check+" "+app, "This frees 2 locks", "user rival host ci-3")
	b.inspect("force-several")
	b.keys("its agent is gone\r")
	b.await("#toast", "Released "+check+" and "+app)
	d.For(t).ExpectLock("search", "app")

	b.await(historyCard, "oncall its agent is gone both", "s releasing", "oncall superseded queued", "Gave up impatient", "Never")
	b.inspect("history")
}

// importer may free and freeze the locks of payments, and so has those permissions somewhere.
func (d dashboard) importer(t *testing.T) {
	d.rest(t, "PUT", "/rolebindings/importer", `{"apiVersion":"varroa.dev/v1alpha1","kind":"VarroaRoleBinding",
		"metadata":{"name":"importer"},
		"spec":{"roleRef":"operator","subjects":[{"kind":"User","name":"importer"}],"scope":{"tenants":[{"name":"payments"}]}}}`)
	const lock = "platform/staging-import"
	b := newTab(t, d.URL(2))
	b.signIn(d.Issuer.Token("importer"))
	expect := func(texts ...string) {
		t.Helper()
		b.await("main", append(texts, "!This lock is free", "!secret", "!varroactl")...)
		const offered = `[...document.querySelectorAll("main button")].map((e) => e.textContent)
			.filter((text) => text !== "Freeze locks" && text !== "Reserve").join()`
		if buttons := evaluate[string](b, offered); buttons != "" {
			t.Errorf("an importer is offered %s", buttons)
		}
	}
	d.rest(t, "POST", "/locks/freeze", `{"lock":"`+lock+`","reason":"Cabling work"}`)
	b.visit("/locks/" + lock)
	expect("Frozen", "Cabling work")
	d.take(t, lock, "secret-run", ops.Ask{Note: "secret note", Holder: ops.Whereabouts{Host: "secret-host"}})
	d.rest(t, "POST", "/locks/thaw", `{"lock":"`+lock+`"}`)
	d.Claim("payments", "ours", "platform", "staging-import", "")
	expect("Held by a run of platform", "Waiting · 1 ours", "!Cabling work")
	b.inspect("importer")
	d.Interrupt("platform", "secret-run")
	expect("Releasing held by a run of platform", "A run of platform lost its lease")
	b.visit("/locks?owner=platform&contains=staging-import")
	expect("Holds and queues", "held by a run of platform")

	b.visit("/locks/platform/private")
	expect("You may not see this lock")
	b.visit("/locks/payments/ours")
	b.await(claimsCard, "This lock is free", "Freeze")
}
