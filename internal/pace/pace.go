// Package pace times loops that end with a context: periodic work, and retries.
package pace

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool { return SleepOrWake(ctx, d, nil) }

// SleepOrWake is a Sleep that also ends, and reports true, when wake delivers or is closed.
func SleepOrWake(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-wake:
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
