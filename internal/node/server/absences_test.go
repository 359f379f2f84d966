package server

import (
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/runs"
)

func TestRunsAreInterruptedOnlyAfterALongSilenceOrAReplacement(t *testing.T) {
	pod, successor, neighbour := objects.Instance{Cell: "a", UID: "1"}, objects.Instance{Cell: "a", UID: "2"}, objects.Instance{Cell: "b", UID: "1"}
	const never = -1
	for name, c := range map[string]struct {
		// beats says who sends a heartbeat in a minute, and ousted what the state says then.
		beats  func(minute int) []objects.Instance
		ousted func(minute int) bool
		due    int
		why    string
	}{
		"alive":     {beats: func(int) []objects.Instance { return []objects.Instance{pod} }, due: never},
		"silent":    {beats: func(int) []objects.Instance { return []objects.Instance{neighbour} }, due: 15, why: "no heartbeat for 15m0s"},
		"returns":   {beats: func(m int) []objects.Instance { return map[int][]objects.Instance{14: {pod}}[m] }, due: 29, why: "no heartbeat"},
		"overtaken": {beats: func(m int) []objects.Instance { return []objects.Instance{pod, successor}[min(m/2, 1):][:1] }, due: 7, why: "replaced 5m0s ago"},
		"both live": {beats: func(int) []objects.Instance { return []objects.Instance{pod, successor} }, due: never},
		"ousted":    {beats: func(int) []objects.Instance { return []objects.Instance{pod} }, ousted: func(m int) bool { return m >= 3 }, due: 8, why: "replaced"},
		"restored":  {beats: func(int) []objects.Instance { return []objects.Instance{pod} }, ousted: func(m int) bool { return m%5 != 0 }, due: never},
	} {
		a, due, why := &absences{silentAfter: 15 * time.Minute, replacedAfter: 5 * time.Minute}, never, ""
		for minute := 0; minute < 60 && due == never; minute++ {
			now := time.Unix(1, 0).Add(time.Duration(minute) * time.Minute)
			for _, instance := range c.beats(minute) {
				a.beat(instance, now)
			}
			for _, op := range a.due([]runs.BusyInstance{{Instance: pod, Ousted: c.ousted != nil && c.ousted(minute)}}, now) {
				due, why = minute, op.Reason
			}
		}
		if due != c.due || !strings.Contains(why, c.why) {
			t.Errorf("%s: due in minute %d (%s), want %d (%s)", name, due, why, c.due, c.why)
		}
	}
}
