//go:build linux

package suite

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/faults"
)

// checkPools fails a run in which the checks of pools, reservations, patterns or maxHold had nothing to judge.
func (r *run) checkPools() {
	p := r.summary.Pools
	shown := min(p.Grants, p.ByName, p.Edits, p.Reservations) > 0
	if r.Duration >= everyActWithin {
		shown = shown && min(p.Several, p.Removed, p.Outlasted, p.Thawed) > 0
		// A limit is judged only while the clocks are true.
		shown = shown && (p.Limited > 0 || !slices.ContainsFunc(r.Faults, func(f faults.Fault) bool { return !f.OfClocks() }))
	}
	if !shown {
		r.violate(CheckEffect, fmt.Sprintf("the run shows too little of pools: %+v", p))
	}
}

// clockFaults knows when the nodes' wall clocks were last wrong.
type clockFaults struct {
	mu       sync.Mutex
	underWay int
	ended    time.Time
}

// begin returns what to call once the clocks are true again.
func (c *clockFaults) begin() (end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.underWay++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.underWay, c.ended = c.underWay-1, time.Now()
	}
}

func (c *clockFaults) since(t time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.underWay > 0 || c.ended.After(t)
}
