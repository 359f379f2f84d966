package server

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestATenantCountsAsFloodingUntilItHasLongBeenServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRates(2)
		expect := func(tenant string, wantFlooding, wantRefused bool) {
			t.Helper()
			if flooding, refused := r.take(tenant); flooding != wantFlooding || (refused != nil) != wantRefused {
				t.Errorf("%s: flooding is %t, with the refusal %v", tenant, flooding, refused)
			}
		}
		expect("loud", false, false)
		expect("loud", false, false)
		expect("loud", true, true)
		expect("quiet", false, false)
		time.Sleep(time.Second)
		expect("loud", true, false)
		time.Sleep(time.Second)
		expect("loud", false, false)
	})
}

func TestAConvoyLeavesTogetherAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c convoy
		type departure struct {
			call *acquireCall
			at   time.Duration
		}
		began, left := time.Now(), make(chan departure, 3)
		calls := []*acquireCall{{}, {}, {}}
		for _, call := range calls {
			c.join(call, func(call *acquireCall) { left <- departure{call, time.Since(began)} })
			time.Sleep(convoyPause * 3 / 4)
		}
		want := []departure{{calls[0], convoyPause}, {calls[1], convoyPause}, {calls[2], convoyPause * 5 / 2}}
		if got := []departure{<-left, <-left, <-left}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
