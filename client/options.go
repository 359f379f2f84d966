package client

import (
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
)

// Option adjusts an acquire.
type Option func(*options)

type options struct {
	owner, run, job string
	generation      uint64
	ttl             time.Duration
	freeOnExpiry    bool
	once            bool
	maxWait         time.Duration
	onWait          func(Wait)
}

func newOptions(opts []Option) *options {
	o := &options{ttl: limits.DefaultLease}
	for _, opt := range opts {
		opt(o)
	}
	return o
}

// Owner names the tenant that owns the lock. The default is the client's tenant; any other must
// export the lock to it.
func Owner(tenant string) Option { return func(o *options) { o.owner = tenant } }

// Run names the unit of work that holds the lock. By default each acquire is a run of its own.
func Run(id string) Option { return func(o *options) { o.run = id } }

// TTL sets the lease, from 1 s to 24 h. The default is 30 s. With 10 s or more, an election alone
// does not cost the holder its lock.
func TTL(lease time.Duration) Option { return func(o *options) { o.ttl = lease } }

// FreeOnExpiry frees the lock when its lease lapses. Without it the lock stays releasing, and
// blocks everyone, until someone confirms that the holder has stopped.
func FreeOnExpiry() Option { return func(o *options) { o.freeOnExpiry = true } }

// MaxWait bounds the wait and nothing else, which matters to [Client.WithLock], whose context
// also covers the work. Zero or less means one try.
func MaxWait(d time.Duration) Option {
	return func(o *options) { o.maxWait, o.once = d, d <= 0 }
}

// Job names the job that calls. A cell must be its home slot.
func Job(path string) Option { return func(o *options) { o.job = path } }

// Generation gives the newest generation of its Placement that the cell has seen. The acquire
// waits until the recorder has it too.
func Generation(n uint64) Option { return func(o *options) { o.generation = n } }

// OnWait calls report, on the acquiring goroutine, when the acquire starts to wait and when the
// reason changes. It must return quickly: the wait is not renewed meanwhile.
func OnWait(report func(Wait)) Option { return func(o *options) { o.onWait = report } }

// Wait says why an acquire has not returned yet.
type Wait struct {
	// Position is the place in the queue, from 1, or 0 if the acquire is not in it.
	Position int
	// Reason says, for people, who holds the lock, or which temporary refusal is being retried.
	Reason string
}
