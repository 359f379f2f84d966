// Package limits holds the recorder's bounds and the checks of single values against them.
// The client, the server and the state machine share it, so that they refuse in the same words.
package limits

import "time"

// Sizes, in bytes.
const (
	// Name bounds a lock name, run id, request id, tenant, cell and instance.
	Name = 253
	// Path bounds a job path and a glob.
	Path = 1024
	// Text bounds a reason.
	Text = 1024
	// Note bounds a hold's note, and the reason of a cancellation.
	Note = 512
	// Version bounds the version that a mite reports.
	Version = 64
	// Link bounds the URL of a holder's CI job.
	Link = 512
	// Value bounds a lock's value.
	Value = 64 << 10
	// Object bounds one configuration object.
	Object = 256 << 10
	// Apply bounds the objects of one apply.
	Apply = 8 << 20
	// Message bounds one gRPC message. It leaves room for an apply past its limit to arrive and be
	// refused by name.
	Message = 16 << 20
)

// Leases.
const (
	MinLease     = time.Second
	DefaultLease = 30 * time.Second
	MaxLease     = 24 * time.Hour
	// Park bounds how long the server holds back the answer to a waiter.
	Park = 30 * time.Second
	// Liveness is how long a heartbeat shields its instance's holds from a force release.
	Liveness = 60 * time.Second
)

// Counts.
const (
	// Waiters is the default quota of waiters on one lock.
	Waiters = 10_000
	// Claims is the default quota of one tenant's holds and waits.
	Claims = 200_000
	// ClaimBytes is how much they may weigh on average, in a tenant that has that many.
	ClaimBytes = 2 << 10
	// Page bounds the rows of one page, and the holds of one renew.
	Page = 1000
	// Locks bounds the locks of one acquire, and Nesting the holds that it runs inside.
	Locks   = 16
	Nesting = 64
	// Awaiting bounds the holds that are known to wait for one run. Each claim of the run is charged for them.
	Awaiting = 16
	// Holders bounds the holders of a shared or counted lock.
	Holders = 1000
	// Freezes bounds the locks of one owner that are frozen at one time.
	Freezes = 10_000
	// WatchLag is how many events a watch may fall behind.
	WatchLag = 200_000
	// HistoryHolds is how many ended holds the history keeps.
	HistoryHolds = 1_000_000
	// Slots and Standbys bound one tenant's places on cells.
	Slots    = 16
	Standbys = 8
	// Token is the first value that a JSON number cannot hold exactly. Tokens stay below it.
	Token = 1 << 53
	// MinToken bounds an operator's floor for tokens, so that a typo cannot use up the counter.
	MinToken = Token - 1<<50
)

// Work, in rows. One row takes a few microseconds.
const (
	// Budget is the default of what one command may spend, and one payer in one log entry.
	Budget = 2000
	// ReadStep is what a read spends before it lets go of the state's lock.
	ReadStep = 2000
	// Chores bounds one payer's commands that the budget has cut short, and that are not yet done.
	Chores = 256
)

// Ages.
const (
	// Retention is how long ended runs, gone instances and audit rows are kept.
	Retention = 365 * 24 * time.Hour
	// HistoryRetention is how long the history of locks is kept.
	HistoryRetention = 30 * 24 * time.Hour
)
