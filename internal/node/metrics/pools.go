package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
)

// maxPools bounds the pools that have series.
const maxPools = 1000

var (
	poolMembers = prometheus.NewDesc("varroa_pool_members",
		"A pool's members, by state, in this node's replica.", []string{"owner", "pool", "state"}, nil)
	poolWaiters = prometheus.NewDesc("varroa_pool_waiters",
		"Acquires that wait for a pool.", []string{"owner", "pool"}, nil)
	poolWait = prometheus.NewDesc("varroa_pool_wait_seconds",
		"How long the first in a pool's queue has waited, or 0.", []string{"owner", "pool"}, nil)
)

// samplePools takes the state's lock once for each pool.
func (s *Set) samplePools() {
	var pools []locks.PoolUse
	var after *stored.LockName
	for found := true; found && len(pools) < maxPools; {
		var use locks.PoolUse
		if s.node.Machine.Exclusive(func(v fsm.View) { use, found = v.Locks.NextPoolUse(after) }); found {
			pools, after = append(pools, use), use.Lock
		}
	}
	s.pools.Store(&pools)
}

func (s *Set) collectPools(out chan<- prometheus.Metric) {
	pools := s.pools.Load()
	if pools == nil {
		return
	}
	for _, p := range *pools {
		set := func(desc *prometheus.Desc, value float64, state ...string) {
			labels := append([]string{p.Lock.Owner, p.Lock.Name}, state...)
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		}
		for state, members := range map[string]int{"free": p.Free, "held": p.Held, "reserved": p.Reserved, "frozen": p.Frozen} {
			set(poolMembers, float64(members), state)
		}
		var since time.Time
		if p.Waiters > 0 {
			since = time.UnixMicro(p.FirstAsked)
		}
		set(poolWaiters, float64(p.Waiters))
		set(poolWait, s.secondsSince(since))
	}
}

// secondsSince is 0 for the zero time, and for one that is yet to come.
func (s *Set) secondsSince(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return max(s.node.Now().Sub(t).Seconds(), 0)
}
