package client

import (
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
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

	also            []*pb.LockName
	shared, counted bool
	limit, priority int
	note            string
	within          []Hold
	outside         bool
	partOf          string
	detached        bool
	requestID       string
	holder          *HolderDetails
	pool            bool
	quantity        int
	selector        string
	maxHold         time.Duration
	reserveFor      time.Duration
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

// Run names the unit of work that holds the lock. By default that is the run of the hold that the
// acquire runs inside, or else a new one.
func Run(id string) Option { return func(o *options) { o.run = id } }

// TTL sets the lease, from 1 s to 24 h. The default is 30 s. With 10 s or more, an election alone
// does not cost the holder its lock.
func TTL(lease time.Duration) Option { return func(o *options) { o.ttl = lease } }

// FreeOnExpiry frees the lock when its lease lapses. Without it the lock stays releasing, and
// blocks everyone, until someone confirms that the holder has stopped.
func FreeOnExpiry() Option { return func(o *options) { o.freeOnExpiry = true } }

// Detached is for a process that exits while the hold lasts, and leaves it to [Client.RenewHold] and
// [Client.ReleaseHold]. Without it, no other client can end the run until the lease has lapsed.
func Detached() Option { return func(o *options) { o.detached = true } }

// Key names the acquire, so that a repeat from any process gets the same hold, or the same place in the queue.
// If the wait times out, that place is kept for up to a lease. The run defaults to the key. A key serves once: after its
// hold or wait has ended, an acquire with it fails with [ErrLockLost] for as long as the recorder remembers.
// Two callers that must exclude each other need different keys.
func Key(key string) Option { return func(o *options) { o.requestID = key } }

// HeldBy gives the holder's details for this acquire, in place of the client's own.
func HeldBy(holder HolderDetails) Option { return func(o *options) { o.holder = &holder } }

// Also adds a lock, up to 16 in all. They are granted together or not at all, in whatever order
// callers name them, and share one token. An empty owner means that of the first lock.
func Also(owner, name string) Option {
	return func(o *options) { o.also = append(o.also, &pb.LockName{Owner: owner, Name: name}) }
}

// FromPool takes the name of the acquire as that of a pool, and asks for so many of its members, from 1 to 16. They
// are granted together, under one token. [Lock.Members] tells which they are.
func FromPool(quantity int) Option { return func(o *options) { o.pool, o.quantity = true, quantity } }

// Selector narrows [FromPool] to the members whose labels meet it. It has up to 8 requirements with commas between
// them, each KEY=VALUE, KEY!=VALUE, KEY or !KEY.
func Selector(text string) Option { return func(o *options) { o.selector = text } }

// MaxHold limits how long the hold may last, to 1 s or more. The owner's policy may set a shorter limit. The lock's
// context ends in time, as for any loss, which may be up to one lease before the limit.
func MaxHold(limit time.Duration) Option { return func(o *options) { o.maxHold = limit } }

// Shared holds the lock together with other shared holders. A waiting exclusive acquire keeps later
// shared ones out.
func Shared() Option { return func(o *options) { o.shared = true } }

// Limit holds the lock as one of at most n holders, 1 to 1,000. Callers that are on the lock at the
// same time must agree on n.
func Limit(n int) Option { return func(o *options) { o.counted, o.limit = true, n } }

// Priority passes the waiters of a lower priority, but never a holder. The default is 0.
func Priority(n int) Option { return func(o *options) { o.priority = n } }

// Note attaches one line for people, such as "deploying 1.4.0", of at most 512 bytes.
func Note(text string) Option { return func(o *options) { o.note = text } }

// Within names holds that the acquire runs inside, besides those of its context. It is for a
// process that was given another's [Lock.Scope].
func Within(holds ...Hold) Option {
	return func(o *options) { o.within = append(o.within, holds...) }
}

// Outside ignores the holds of the context, for work that the holder starts and does not wait for.
func Outside() Option { return func(o *options) { o.outside = true } }

// PartOf names the triggered run whose build this process is, as VARROA_RUN_ID does. If the acquire could only follow a
// hold under which that run is [Trigger.Awaited], it gets DEADLOCK. Unlike with [Run], the hold stays the client's own.
func PartOf(run string) Option { return func(o *options) { o.partOf = run } }

// MaxWait bounds the wait and nothing else, which matters to [Client.WithLock], whose context
// also covers the work. However short it is, the recorder gets one whole try. Zero or less means only that.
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
