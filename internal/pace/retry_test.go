package pace_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

func TestRetryPausesAsItIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The deadline falls within a pause. At the end of one, either timer could fire first.
		ctx, cancel := context.WithTimeout(t.Context(), 23*time.Second)
		defer cancel()
		closed := make(chan struct{})
		close(closed)
		b := &pace.Backoff{First: time.Second, Max: 3 * time.Second}
		var pauses []time.Duration
		last := time.Now()
		for attempt := range pace.Retry(ctx, b) {
			pauses, last = append(pauses, time.Since(last)), time.Now()
			switch attempt {
			case 3:
				b.AtLeast(9 * time.Second)
			case 5:
				b.WakeOn(closed)
			case 6:
				b.Reset()
			}
		}
		if got, want := fmt.Sprint(pauses), "[0s 1s 2s 3s 9s 3s 0s 1s 2s]"; got != want {
			t.Errorf("paused for %s, want %s", got, want)
		}
	})
}

func TestRetryMakesOneAttemptAfterTheContextHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	attempts := 0
	for range pace.Retry(ctx, pace.Fixed(0)) {
		attempts++
	}
	if attempts != 1 {
		t.Errorf("made %d attempts", attempts)
	}
}

func TestJitterAddsUpToHalf(t *testing.T) {
	b := pace.Backoff{First: time.Second, Max: time.Second, Jitter: true}
	seen := map[time.Duration]bool{}
	for range 100 {
		pause := b.Next()
		if pause < time.Second || pause > 1500*time.Millisecond {
			t.Fatalf("paused for %s", pause)
		}
		seen[pause] = true
	}
	if len(seen) < 2 {
		t.Error("all pauses were the same")
	}
}
