package api_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
)

var holderCases = map[string]func(*testing.T, *mitetest.World){
	"a hold and a wait name their builds": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		b.with("Varroa-Agent", "rig+7%C3%A9").post("/v1/lock", takeA).is(200)
		b.sibling(2).post("/v1/lock", peekA).is(202, `host \"rig 7é\"`, "job https://ci.example/1")
		waiter := w.Locks(w.Payments, "a")[1].Terms.GetHolder()
		equal(t, "the link", waiter.GetLink(), "https://ci.example/2")
		equal(t, "the host", waiter.GetHost(), client.LocalHolder().Host)
		equal(t, "the process id", waiter.GetPid(), 0)
	},

	"a detail that does not fit is left out": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		for i, c := range []struct{ agent, url, link string }{
			{"%zz", "https://user:secret@ci.example/1/", "https://ci.example/1/"},
			{"a%0Ab", "https://ci.example/" + strings.Repeat("x", 600), ""},
			{"%FF", "https://ci.example/" + strings.Repeat("x", 2000), ""},
			{strings.Repeat("x", 254), "https://ci.example/\x1b[2J\xff", ""},
			{"", "http://[", ""},
		} {
			form := w.Names(fmt.Sprintf("job=payments/deploy&started=1&number=%d&url=", i+2)) + url.QueryEscape(c.url)
			b.with("Varroa-Build", form).with("Varroa-Agent", c.agent).post("/v1/lock", `{"requestId":"1","name":"%d"}`, i).is(200)
			holder := w.Locks(w.Payments, fmt.Sprint(i))[0].Terms.GetHolder()
			equal(t, "the link", holder.GetLink(), c.link)
			equal(t, "the host", holder.GetHost(), client.LocalHolder().Host)
		}
	},
}
