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

// LockEntry is one claim on one lock.
type LockEntry struct {
	Lock  *stored.LockName
	Claim *stored.Claim
	// Position is the place in this lock's queue, or 0 for a holder.
	Position uint32
}

// A cursor is a lock's key, a separator, and then how far into that lock the list has come:
// a holder's token after markHolder, a waiter's place after markWaiter, or markDone.
const (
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

// Locks returns a page, and the cursor of the next, or "" after the last. An administrator sees
// all; a cell sees its tenant's locks, and its tenant's claims on others.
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
	owner, name, _ := strings.Cut(string(key), sep)
	if l.Name != "" && name != l.Name {
		return l.visit(queuePrefix(key)+markDone, nil, "", 0)
	}
	lock := &stored.LockName{Owner: owner, Name: name}
	for _, holder := range row.Holders {
		if !l.visit(queuePrefix(key)+markHolder+number(holder.Token), lock, ClaimKey(holder.Claim), 0) {
			return false
		}
	}
	var position uint32
	for place, claim := range l.waiters(key, row) {
		position++
		if !l.visit(queuePrefix(key)+markWaiter+place, lock, claim, position) {
			return false
		}
	}
	return true
}

// visit looks at one row, or with a nil lock only passes the cursor. It reports false if the
// page is full.
func (l *lockLister) visit(cursor string, lock *stored.LockName, key ClaimKey, position uint32) bool {
	if cursor <= l.After {
		return true
	}
	if len(l.entries) == l.Limit || l.work == listWork {
		return false
	}
	l.work++
	l.reached = cursor
	if lock == nil {
		return true
	}
	claim := l.mustClaim(key).Claim
	if tenant := l.Caller.GetTenant(); l.Caller.GetCell() == "" || lock.Owner == tenant || claim.Caller.Tenant == tenant {
		l.entries = append(l.entries, LockEntry{lock, claim, position})
	}
	return true
}
