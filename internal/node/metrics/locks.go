package metrics

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/varroa-fleet/recorder/fsm/stored"
)

// lockMeter is the state machine's meter. It holds each series itself, since finding one by its
// labels would cost more than the measurement.
type lockMeter struct {
	granted, abandoned, held prometheus.Observer
	waitEndings, holdEndings map[stored.Ending]prometheus.Counter
}

func newLockMeter(with promauto.Factory) *lockMeter {
	// A service holds a lock for milliseconds, and a deployment for hours.
	buckets := []float64{.001, .005, .025, .1, .5, 1, 5, 15, 60, 300, 900, 1800, 3600, 4 * 3600, 24 * 3600}
	waits := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "varroa_lock_wait_seconds", Buckets: buckets,
		Help: "Time in the queue, until a grant or until the wait ended with none. Measured by the leader.",
	}, []string{"outcome"})
	endings := with.NewCounterVec(prometheus.CounterOpts{
		Name: "varroa_lock_endings_total", Help: "Holds and waits that ended, by cause. Counted by the leader.",
	}, []string{"of", "ending"})
	m := &lockMeter{
		granted: waits.WithLabelValues("granted"), abandoned: waits.WithLabelValues("abandoned"),
		held: with.NewHistogram(prometheus.HistogramOpts{
			Name: "varroa_lock_hold_seconds", Buckets: buckets,
			Help: "Time from a grant until the lock was free of it. Measured by the leader.",
		}),
		waitEndings: map[stored.Ending]prometheus.Counter{}, holdEndings: map[stored.Ending]prometheus.Counter{},
	}
	for number, name := range stored.Ending_name {
		if how := stored.Ending(number); how != stored.Ending_ENDING_UNSPECIFIED {
			label := strings.ToLower(strings.TrimPrefix(name, "ENDING_"))
			m.waitEndings[how] = endings.WithLabelValues("wait", label)
			m.holdEndings[how] = endings.WithLabelValues("hold", label)
		}
	}
	return m
}

func (m *lockMeter) Granted(waited time.Duration) { m.granted.Observe(waited.Seconds()) }

func (m *lockMeter) GaveUp(waited time.Duration, how stored.Ending) {
	m.abandoned.Observe(waited.Seconds())
	count(m.waitEndings, how)
}

func (m *lockMeter) Freed(held time.Duration, how stored.Ending) {
	m.held.Observe(held.Seconds())
	count(m.holdEndings, how)
}

// count never panics, since that would stop the state machine for the sake of a number.
func count(endings map[stored.Ending]prometheus.Counter, how stored.Ending) {
	if counter, known := endings[how]; known {
		counter.Inc()
	}
}
