package load

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Each power of two has 64 buckets, so a bucket's middle is within 0.8% of all that it holds.
const (
	precision = 6
	buckets   = (64 - precision) << precision
)

// histogram counts durations in fixed memory. It is safe for concurrent use.
type histogram struct{ counts [buckets]atomic.Uint64 }

func (h *histogram) record(d time.Duration) {
	ns := uint64(max(d, 0))
	shift := max(bits.Len64(ns)-precision-1, 0)
	h.counts[shift<<precision+int(ns>>shift)].Add(1)
}

func middle(bucket int) time.Duration {
	shift := max(bucket>>precision-1, 0)
	return time.Duration(bucket-shift<<precision)<<shift + time.Duration(1)<<shift/2
}

func (h *histogram) total() (n uint64) {
	for i := range h.counts {
		n += h.counts[i].Load()
	}
	return n
}

// quantile returns the least duration that the share q of all durations do not exceed, or 0 if
// there are none.
func (h *histogram) quantile(q float64) time.Duration {
	rank := max(uint64(math.Ceil(q*float64(h.total()))), 1)
	var seen uint64
	for i := range h.counts {
		if seen += h.counts[i].Load(); seen >= rank {
			return middle(i)
		}
	}
	return 0
}
