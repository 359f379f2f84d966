// Package metrics describes one node to Prometheus.
//
// Every label has a fixed set of values: none carries a tenant, a lock or a run. A scrape reads
// counts that are already there, so its cost does not grow with the number of locks.
package metrics

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/node/glance"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	sampleInterval = time.Second
	// censusStep claims are counted at a time, which holds up the state machine for about 1 ms.
	censusStep  = 1000
	censusPause = 2 * time.Millisecond
	// Anyone who reaches the port may scrape.
	maxScrapes    = 8
	scrapeTimeout = 5 * time.Second
)

// Node is what the metrics are read from.
type Node struct {
	Store   *raftstore.Store[fsm.Result]
	Machine *fsm.Machine
	DataDir string
	// MinFreeDisk is the room below which the node takes no new work.
	MinFreeDisk uint64
	// MaxStateSize is the size of the state past which it takes none.
	MaxStateSize uint64
	// Certs is nil on a node with no TLS.
	Certs *certs.Source
	// Now is the wall clock.
	Now func() time.Time
}

// Set is the metrics of one node.
type Set struct {
	registry     *prometheus.Registry
	commit, sync prometheus.Histogram
	refusals     map[pb.Code]prometheus.Counter
	node         Node
	locks        fsm.Meter
	totals       *glance.Reader[*fsm.Totals]
	disk         atomic.Pointer[diskSample]
	pools        atomic.Pointer[[]locks.PoolUse]
}

// New returns a set that can take measurements at once, and be served after Attach.
func New() *Set {
	s := &Set{registry: prometheus.NewRegistry(), refusals: map[pb.Code]prometheus.Counter{}}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(s.registry)
	diskBuckets := []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5}
	s.commit = with.NewHistogram(prometheus.HistogramOpts{
		Name: "varroa_raft_commit_seconds", Buckets: diskBuckets,
		Help: "Time from this node's proposal of a log entry, as leader, until a majority had it and it was applied.",
	})
	s.sync = with.NewHistogram(prometheus.HistogramOpts{
		Name: "varroa_raft_fsync_seconds", Buckets: diskBuckets,
		Help: "Time of one append to this node's Raft log, with its fsyncs.",
	})
	refusals := with.NewCounterVec(prometheus.CounterOpts{
		Name: "varroa_refusals_total", Help: "Calls that this node refused, by code.",
	}, []string{"code"})
	// Each series starts at 0, so that a rate shows the first refusal too.
	for number := range pb.Code_name {
		if code := pb.Code(number); code != pb.Code_CODE_UNSPECIFIED {
			s.refusals[code] = refusals.WithLabelValues(refusal.Name(code))
		}
	}
	return s
}

// Timers returns what the store reports to.
func (s *Set) Timers() raftstore.Timers {
	return raftstore.Timers{
		Commit: func(d time.Duration) { s.commit.Observe(d.Seconds()) },
		Sync:   func(d time.Duration) { s.sync.Observe(d.Seconds()) },
	}
}

// Refused counts a refusal. A code that only a newer leader knows counts as INTERNAL.
func (s *Set) Refused(code pb.Code) {
	counter, known := s.refusals[code]
	if !known {
		counter = s.refusals[pb.Code_CODE_INTERNAL]
	}
	counter.Inc()
}

// Attach connects the set to its node, once, and returns the handler of /metrics. Neither waits for the state.
func (s *Set) Attach(node Node) http.Handler {
	s.node = node
	s.locks = newLockMeter(promauto.With(s.registry))
	s.totals = glance.New(node.Machine, func(v fsm.View) *fsm.Totals {
		totals := v.Totals()
		return &totals
	})
	s.sampleDisk()
	s.registry.MustRegister(prometheus.CollectorFunc(s.collect))
	return promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, Timeout: scrapeTimeout})
}

// Run does the work that a scrape must not wait for, until ctx ends.
func (s *Set) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { s.totals.Run(ctx) })
	loops.Go(func() { pace.Every(ctx, sampleInterval, s.sampleDisk) })
	loops.Go(func() { pace.Every(ctx, sampleInterval, s.samplePools) })
	s.node.Machine.Meter(s.locks)
	for pause := time.Duration(0); pace.Sleep(ctx, pause); {
		pause = censusPause
		if s.node.Machine.Count(censusStep) {
			pause = sampleInterval
		}
	}
}
