package locks

import (
	"bytes"
	"iter"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// ListWork bounds the work of one page. A narrow filter over many locks gives short pages
	// instead of holding up the machine. Passing over a lock by its name alone counts 1.
	ListWork = 20_000 * RowWork
	// RowWork is what reading one row counts.
	RowWork = 8
)

// Query selects one page of holds and waits.
type Query struct {
	// Each of these narrows the list, if set. Contains is a part of "owner/name", and State that of
	// any entry of the lock.
	Owner, Name, Contains string
	State                 pb.LockState
	// After is the cursor that the page before returned.
	After string
	Limit int
}

// Entry is one claim on one lock, or its freeze.
type Entry struct {
	Lock   *stored.LockName
	Claim  *stored.Claim
	Freeze *stored.Freeze
	// Position is the place in this lock's queue, or 0 for a holder.
	Position uint32
	// Cursor continues the list after this entry.
	Cursor string
}

// A cursor is a lock's key, a separator, and then how far into that lock the list has come:
// markFreeze, a holder's token after markHolder, a waiter's place after markWaiter, or markDone.
const (
	markFreeze = "f"
	markHolder = "h"
	markWaiter = "q"
	markDone   = "z"
)

type lockLister struct {
	*View
	Query
	sight   *Sight
	entries []Entry
	work    int
	// The last row looked at is that of this lock and mark.
	lock    lockKey
	mark    string
	scratch []byte
}

// List returns a page, and the cursor of the next, or "" after the last. That cursor may name a
// lock that is out of sight.
func (v *View) List(sight *Sight, q Query) (entries []Entry, next string) {
	prefix := ""
	if q.Owner != "" {
		prefix = q.Owner + sep + q.Name
	}
	l := &lockLister{View: v, Query: q, sight: sight}
	if parts := strings.SplitN(q.After, sep, 3); len(parts) == 3 {
		l.lock, l.mark = lockKey(parts[0]+sep+parts[1]), parts[2]
	}
	for key := range l.candidates(prefix, string(l.lock)) {
		if q.Owner != "" && q.Name != "" && key != prefix {
			break
		}
		if l.work >= ListWork || !l.consider(lockKey(key)) {
			return l.entries, queuePrefix(l.lock) + l.mark
		}
	}
	return l.entries, ""
}

// candidates yields the keys of locks. For the rarer states it reads an index, and skips the other locks.
func (l *lockLister) candidates(prefix, from string) iter.Seq[string] {
	switch l.State {
	case pb.LockState_LOCK_STATE_WAITING:
		return locksIn(l.queue, prefix, from)
	case pb.LockState_LOCK_STATE_RELEASING:
		return locksIn(l.releasing, prefix, from)
	case pb.LockState_LOCK_STATE_FROZEN:
		return locksIn(l.frozen, prefix, from)
	default:
		return l.locks.Keys(prefix, from)
	}
}

// locksIn yields, once each, the locks that have entries in an index.
func locksIn[R state.Row](index state.Table[R], prefix, from string) iter.Seq[string] {
	return func(yield func(string) bool) {
		lock := index.NextGroup(prefix, from, 2)
		for lock != "" && yield(lock) {
			lock = index.NextGroup(prefix, state.Past(lock), 2)
		}
	}
}

// consider adds one lock's rows if it matches, and reports whether the page had room for them all.
func (l *lockLister) consider(key lockKey) bool {
	l.work++
	if l.named(key) {
		lock := lockEdit{name: key, Lock: l.locks.Get(string(key))}
		matches, work := l.inState(lock)
		if matches && !l.list(lock) {
			return false
		}
		// Counted last, so that a page always gets somewhere.
		l.work += work
	}
	l.lock, l.mark = key, markDone
	return true
}

func (l *lockLister) named(key lockKey) bool {
	owner, name, _ := strings.Cut(string(key), sep)
	if l.Name != "" && name != l.Name {
		return false
	}
	l.scratch = append(append(append(l.scratch[:0], owner...), '/'), name...)
	return bytes.Contains(l.scratch, []byte(l.Contains))
}

// inState reports whether a lock has an entry in sight that is in the state asked for.
func (l *lockLister) inState(lock lockEdit) (matches bool, work int) {
	found := func(key string) bool {
		work += RowWork
		claim := l.mustClaim(ClaimKey(key))
		return pb.LockState(claim.State) == l.State && l.sight.Sees(lock.name.owner(), claim.Caller.Tenant)
	}
	switch l.State {
	case pb.LockState_LOCK_STATE_UNSPECIFIED:
		return true, 0
	case pb.LockState_LOCK_STATE_FROZEN:
		return l.sight.Sees(lock.name.owner(), ""), RowWork
	case pb.LockState_LOCK_STATE_WAITING:
		for _, waiter := range l.waiters(lock) {
			if found(waiter.Claim) {
				return true, work
			}
		}
	default:
		for _, holder := range lock.Holders {
			if found(holder.Claim) {
				return true, work
			}
		}
	}
	return false, work + RowWork
}

func (l *lockLister) list(lock lockEdit) bool {
	name := lock.name.lock()
	if lock.Freeze != nil && !l.visit(lock.name, markFreeze, Entry{Lock: name, Freeze: lock.Freeze}, "") {
		return false
	}
	for _, holder := range lock.Holders {
		if !l.visit(lock.name, markHolder+state.Number(holder.Token), Entry{Lock: name}, ClaimKey(holder.Claim)) {
			return false
		}
	}
	var position uint32
	for place, waiter := range l.waiters(lock) {
		position++
		if !l.visit(lock.name, markWaiter+place, Entry{Lock: name, Position: position}, ClaimKey(waiter.Claim)) {
			return false
		}
	}
	return true
}

// visit adds an entry, with the claim of the key if there is one, if it is in sight. It reports
// false if the page is full.
func (l *lockLister) visit(lock lockKey, mark string, entry Entry, key ClaimKey) bool {
	entry.Cursor = queuePrefix(lock) + mark
	if entry.Cursor <= l.After {
		return true
	}
	if len(l.entries) == l.Limit || l.work >= ListWork {
		return false
	}
	l.work += RowWork
	l.lock, l.mark = lock, mark
	if key != "" {
		entry.Claim = l.mustClaim(key).Claim
	}
	if l.sight.Sees(entry.Lock.Owner, entry.Claim.GetCaller().GetTenant()) {
		l.entries = append(l.entries, entry)
	}
	return true
}
