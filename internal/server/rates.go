package server

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/varroa-fleet/recorder/internal/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// maxRateBuckets bounds the tenants whose rates are tracked. Past it, all start afresh.
const maxRateBuckets = 1 << 16

// rates limits each tenant's acquires, with a burst of one second's worth.
type rates struct {
	perSecond uint32
	mu        sync.Mutex
	buckets   map[string]*rate.Limiter
}

func newRates(perSecond uint32) *rates {
	return &rates{perSecond: perSecond, buckets: map[string]*rate.Limiter{}}
}

func (r *rates) take(tenant string) *pb.Refusal {
	if r.perSecond == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	bucket := r.buckets[tenant]
	if bucket == nil {
		if len(r.buckets) == maxRateBuckets {
			clear(r.buckets)
		}
		bucket = rate.NewLimiter(rate.Limit(r.perSecond), int(r.perSecond))
		r.buckets[tenant] = bucket
	}
	if bucket.Allow() {
		return nil
	}
	return refusal.Throttled(time.Second/time.Duration(r.perSecond), "tenant %s is past its limit of %d acquires a second", tenant, r.perSecond)
}
