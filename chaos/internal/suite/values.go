//go:build linux

package suite

import "fmt"

// checkValues fails a run in which the checks of values, elections or offers had nothing to judge.
func (r *run) checkValues() {
	v := r.summary.Values
	shown := min(v.Writes, v.Reads, v.StaleWrites, v.Terms, v.Replaced, v.Observed) > 0
	if r.Duration >= everyActWithin {
		// An offer counts only if its whole lease passes without an election in the cluster.
		shown = shown && v.Offers > 0
	}
	if !shown {
		r.violate(CheckEffect, fmt.Sprintf("the run shows too little of values, elections and offers: %+v", v))
	}
}
