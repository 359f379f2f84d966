package sim

import (
	"hash/fnv"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// random is one stream of a seed's numbers. Each disk, link and actor has its own, so that what one of them draws
// does not shift what the others get.
type random struct {
	mu     sync.Mutex
	source *rand.Rand
}

func newRandom(seed uint64, name string) *random {
	stream := fnv.New64a()
	stream.Write([]byte(name))
	return &random{source: rand.New(rand.NewPCG(seed, stream.Sum64()))}
}

func (r *random) float() float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.source.Float64()
}

func (r *random) chance(p float64) bool { return r.float() < p }

// between favours no order of magnitude: 1 to 10 ms is as likely as 1 to 10 s.
func (r *random) between(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), r.float()))
}

func oneOf[T any](r *random, choices ...T) T { return choices[int(r.float()*float64(len(choices)))] }
