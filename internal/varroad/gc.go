package varroad

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

// gcHeadroom is how much garbage may gather between collections, as far as gcPercent allows.
const gcHeadroom = 64 << 20

// gcPercent returns the GOGC for a heap. A node's heap is usually small, and Go's default would
// collect it many times a second under load. A large heap gets that default.
func gcPercent(liveBytes uint64) int {
	return int(min(max(100*gcHeadroom/max(liveBytes, 1), 100), 400))
}

// paceGC applies gcPercent until ctx ends.
func paceGC(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for applied := 0; ctx.Err() == nil; {
		metrics.Read(live)
		if percent := gcPercent(live[0].Value.Uint64()); percent != applied {
			applied = percent
			debug.SetGCPercent(percent)
		}
		pace.Sleep(ctx, time.Second)
	}
}
