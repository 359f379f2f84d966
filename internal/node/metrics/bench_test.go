package metrics

import (
	"fmt"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
)

// leader is a state machine as a leader has it, with no log and no network.
type leader struct {
	*fsm.Machine
	b     *testing.B
	index uint64
}

func newLeader(b *testing.B) *leader {
	machine, err := fsm.Open(filepath.Join(b.TempDir(), "state.db"))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = machine.Close() })
	machine.Observe(func(fsm.View, []locks.Event) {})
	l := &leader{Machine: machine, b: b}
	l.do(&stored.Command{Op: &stored.Command_Open{Open: &stored.Open{}}})
	return l
}

func (l *leader) do(cmd *stored.Command) {
	l.index++
	data, _ := cmd.MarshalVT()
	if results, err := l.Apply(l.index, time.Now(), [][]byte{data}); err != nil || results[0].Refusal != nil {
		l.b.Fatal(results, err)
	}
}

func (l *leader) acquire(id string) {
	op := &stored.Acquire{Run: id, TtlMs: 30_000, MaxClaims: 1 << 30, Locks: []*stored.LockName{{Owner: "t", Name: id}}}
	l.do(&stored.Command{Caller: &stored.Caller{Tenant: "t"}, RequestId: id, Stamp: l.index, Op: &stored.Command_Acquire{Acquire: op}})
}

func (l *leader) cycle(id string) {
	l.acquire(id)
	l.do(&stored.Command{Caller: &stored.Caller{Tenant: "t"}, RequestId: id, Stamp: l.index, Op: &stored.Command_Withdraw{Withdraw: &stored.Withdraw{Run: id}}})
}

// The two machines take turns, so that a busy computer slows both alike.
func BenchmarkMeteredCycle(b *testing.B) {
	machines := [2]*leader{newLeader(b), newLeader(b)}
	machines[1].Meter(newLockMeter(promauto.With(prometheus.NewRegistry())))
	machines[1].Count(censusStep)
	var spent [2]time.Duration
	for round := 0; b.Loop(); round++ {
		which, began := round%2, time.Now()
		for i := range 20 {
			machines[which].cycle(strconv.Itoa(20*round + i))
		}
		spent[which] += time.Since(began)
	}
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "metered/plain")
}

// This is all of a scrape that keeps the state machine waiting.
func BenchmarkTotals(b *testing.B) {
	for _, locks := range []int{100, 100_000} {
		b.Run(fmt.Sprint("locks=", locks), func(b *testing.B) {
			l := newLeader(b)
			l.Count(censusStep)
			for i := range locks {
				l.acquire(strconv.Itoa(i))
			}
			for b.Loop() {
				l.Exclusive(func(v fsm.View) {
					if v.Totals().Held != locks {
						b.Fatal(v.Totals())
					}
				})
			}
		})
	}
}
