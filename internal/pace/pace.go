// Package pace times the loops of a node, each of which ends with a context.
package pace

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Every calls do after each pause of the given length, until ctx ends.
func Every(ctx context.Context, pause time.Duration, do func()) {
	for Sleep(ctx, pause) {
		do()
	}
}
