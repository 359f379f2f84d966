package locks

import (
	"slices"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
)

// lockEdit is a copy of a lock's row, to change and save. The slices in it are shared.
type lockEdit struct {
	name lockKey
	*stored.Lock
	absent bool // the lock has no row yet
}

func (v *View) editLock(name lockKey) lockEdit {
	row := v.locks.Get(string(name))
	if row == nil {
		return lockEdit{name: name, Lock: &stored.Lock{}, absent: true}
	}
	return lockEdit{name: name, Lock: &stored.Lock{
		Holders:     row.Holders,
		Waiters:     row.Waiters,
		QueueStart:  row.QueueStart,
		Levels:      row.Levels,
		HeldShared:  row.HeldShared,
		HeldLimit:   row.HeldLimit,
		Limit:       row.Limit,
		Counted:     row.Counted,
		Freeze:      row.Freeze,
		Reservation: row.Reservation,
	}}
}

func (v *View) editLocks(claim *stored.Claim) []lockEdit {
	locks := make([]lockEdit, len(claim.Locks))
	for i, name := range claim.Locks {
		locks[i] = v.editLock(keyOfLock(name))
	}
	return locks
}

func (w *Writer) saveLock(lock lockEdit) {
	w.tx.Spend(1 + (len(lock.Holders)+len(lock.Levels))/256 + len(lock.Reservation.GetGuests())/16)
	if q, member := w.indexOfMember(lock.name); q != nil && q.built {
		q.follow(member, lock)
	}
	switch {
	case len(lock.Holders) == 0 && lock.Waiters == 0 && lock.Freeze == nil && lock.Reservation == nil:
		w.locks.Delete(string(lock.name))
	case lock.absent:
		w.locks.Insert(string(lock.name), lock.Lock)
	default:
		w.locks.Put(string(lock.name), lock.Lock)
	}
}

func (l lockEdit) heldAlone() bool { return len(l.Holders) > 0 && !l.HeldShared && l.HeldLimit == 0 }

// seat gives a lock to a claim that has been granted. The caller saves the lock.
func (w *Writer) seat(l lockEdit, c KeyedClaim) {
	if Reserves(c.Claim) {
		w.reserve(l, c)
		return
	}
	l.Holders = append(slices.Clip(l.Holders), &stored.Holder{Token: c.Token, Claim: string(c.Key)})
	l.HeldShared, l.HeldLimit = c.Shared, c.Limit
}

func (l lockEdit) removeHolder(token uint64) {
	if len(l.Holders) == 1 {
		l.Holders, l.HeldShared, l.HeldLimit = nil, false, 0
		return
	}
	l.Holders = slices.DeleteFunc(slices.Clone(l.Holders), func(h *stored.Holder) bool { return h.Token == token })
}

// hasRoom reports whether a claim could join a lock that had only so many of its holders left.
func hasRoom(lock *stored.Lock, holders int, claim *stored.Claim) bool {
	switch {
	case holders == 0:
		return true
	case claim.Limit != 0:
		return lock.HeldLimit == claim.Limit && holders < int(claim.Limit)
	default:
		return claim.Shared && lock.HeldShared && holders < limits.Holders
	}
}

// grantable reports whether a claim, new or waiting, may have all its locks now.
//
// No claim passes one that is ahead of it, even where there is room, so neither an exclusive claim
// nor one on several locks can starve. All queues share one order, so the first of all waiters is
// first in each of its queues, and claims on several locks cannot block each other in a circle.
func (v *View) grantable(claim *stored.Claim, locks []lockEdit) bool {
	return !slices.ContainsFunc(locks, func(lock lockEdit) bool { return !v.admits(lock, claim) })
}

// admits is grantable for one lock.
func (v *View) admits(lock lockEdit, claim *stored.Claim) bool {
	switch {
	case lock.Freeze != nil, v.patternFreeze(lock.name).Lock != nil:
		return false
	case lock.Reservation != nil:
		return lock.letsIn(claim)
	case !hasRoom(lock.Lock, len(lock.Holders), claim):
		return false
	}
	return !v.behindAnother(lock, claim) && !v.promised(lock.name, claim)
}

// behindAnother reports whether a lock's queue has a waiter ahead of a claim.
func (v *View) behindAnother(lock lockEdit, claim *stored.Claim) bool {
	if lock.Waiters == 0 {
		return false
	}
	first, _ := v.firstWaiter(lock)
	return first < sortKey(claim)
}
