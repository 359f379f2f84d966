package fsm

import (
	"strings"

	"github.com/varroa-fleet/recorder/internal/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// listWork bounds the rows that one page looks at. A narrow filter over many locks gives short
// pages instead of holding up the machine.
const listWork = 20_000

// LockQuery selects one page of holds and waits.
type LockQuery struct {
	Caller *stored.Caller
	// Owner and Name each narrow the list, if set.
	Owner, Name string
	// After is the cursor that the page before returned.
	After string
	Limit int
}

// LockEntry is one claim on one lock, or its freeze.
type LockEntry struct {
	Lock   *stored.LockName
	Claim  *stored.Claim
	Freeze *stored.Freeze
	// Position is the place in this lock's queue, or 0 for a holder.
	Position uint32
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
	*Machine
	LockQuery
	entries []LockEntry
	work    int
	reached string // the cursor of the last row looked at
}

// Locks returns a page, and the cursor of the next, or "" after the last.
func (v View) Locks(q LockQuery) (entries []LockEntry, next string, r *pb.Refusal) {
	if r := v.m.checkPlace(q.Caller); r != nil {
		return nil, "", r
	}
	prefix := ""
	if q.Owner != "" {
		prefix = q.Owner + sep + q.Name
	}
	from := ""
	if parts := strings.SplitN(q.After, sep, 3); len(parts) == 3 {
		from = parts[0] + sep + parts[1]
	}
	l := &lockLister{Machine: v.m, LockQuery: q, reached: q.After}
	for key, row := range v.m.locks.Scan(prefix, from) {
		if q.Owner != "" && q.Name != "" && key != prefix {
			break
		}
		if !l.list(lockKey(key), row) {
			return l.entries, l.reached, nil
		}
	}
	return l.entries, "", nil
}

// list adds one lock's rows, and reports whether the page had room for them all.
func (l *lockLister) list(key lockKey, row *stored.Lock) bool {
	lock, prefix := key.lock(), queuePrefix(key)
	if l.Name != "" && lock.Name != l.Name {
		return l.visit(prefix+markDone, LockEntry{}, "")
	}
	if row.Freeze != nil && !l.visit(prefix+markFreeze, LockEntry{Lock: lock, Freeze: row.Freeze}, "") {
		return false
	}
	for _, holder := range row.Holders {
		if !l.visit(prefix+markHolder+number(holder.Token), LockEntry{Lock: lock}, ClaimKey(holder.Claim)) {
			return false
		}
	}
	var position uint32
	for place, waiter := range l.waiters(lockEdit{name: key, Lock: row}) {
		position++
		if !l.visit(prefix+markWaiter+place, LockEntry{Lock: lock, Position: position}, ClaimKey(waiter.Claim)) {
			return false
		}
	}
	return true
}

// visit adds an entry, with the claim of the key if there is one. For an empty entry it only moves
// the cursor. It reports false if the page is full.
func (l *lockLister) visit(cursor string, entry LockEntry, key ClaimKey) bool {
	if cursor <= l.After {
		return true
	}
	if len(l.entries) == l.Limit || l.work == listWork {
		return false
	}
	l.work++
	l.reached = cursor
	if key != "" {
		entry.Claim = l.mustClaim(key).Claim
	}
	if entry.Lock != nil && MaySee(l.Caller, entry.Lock.Owner, entry.Claim.GetCaller().GetTenant()) {
		l.entries = append(l.entries, entry)
	}
	return true
}

// MaySee reports whether a caller may see a tenant's claim on an owner's lock. An administrator
// sees all; a cell sees its tenant's locks, and its tenant's claims on others.
func MaySee(caller *stored.Caller, owner, tenant string) bool {
	return caller.GetCell() == "" || owner == caller.Tenant || tenant == caller.Tenant
}
