package locks

import (
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// A lock is unsettled if its queue may be able to move. Such locks form a line, which is in memory during a
// command. If the budget runs out, the line is stored under the key of the command's chore. Meanwhile only a claim
// of a higher priority passes a waiter.

func (w *Writer) unsettle(lock lockEdit) {
	if lock.Waiters > 0 {
		w.unsettled = append(w.unsettled, lock.name)
	}
	if q, _ := w.waitedPool(lock.name); q != nil && len(lock.Holders) == 0 {
		w.unsettled = append(w.unsettled, q.name)
	}
}

// Settle grants the locks that the present command may have freed, and reports false if the budget ran out.
func (w *Writer) Settle() (done bool) {
	settled := 0
	for ; settled < len(w.unsettled) && !w.tx.Exhausted(); settled++ {
		w.grantNext(w.unsettled[settled])
	}
	w.unsettled = slices.Delete(w.unsettled, 0, settled)
	return len(w.unsettled) == 0
}

// StoreUnsettled moves the locks that Settle has not reached to the end of a chore's line.
func (w *Writer) StoreUnsettled(key string, chore *stored.Chore) {
	for _, name := range w.unsettled {
		chore.Unsettled++
		w.storedUnsettled.Insert(key+state.Number(chore.Unsettled), &stored.Ref{Key: []byte(name)})
	}
	w.unsettled = w.unsettled[:0]
}

// SettleStored is Settle for a chore's line. What it unsettles in turn is left to Settle.
func (w *Writer) SettleStored(key string) (done bool) {
	return txn.Walk(w.tx, w.storedUnsettled, key, &stored.Chore{}, func(entry string) {
		name := lockKey(w.storedUnsettled.Get(entry).Key)
		w.storedUnsettled.Delete(entry)
		w.grantNext(name)
	})
}

// grantNext grants the next waiter for a lock or a pool if it can, or drops it if it may no longer have its locks.
// Either unsettles that waiter's locks again, for the next in line.
func (w *Writer) grantNext(name lockKey) {
	w.tx.Spend(1)
	next, locks := w.nextFor(w.editLock(name))
	if locks == nil {
		return
	}
	if w.outlivesRun(next.Claim) {
		w.end(next.Key, next.Claim, stored.Ending_ENDING_RUN_ENDED)
	} else if r := w.checkLocks(next.Caller, locks...); r != nil {
		w.end(next.Key, next.Claim, endingFor(r))
	} else if !waitsForPool(next.Claim) && w.checkPolicies(next.Claim) != nil {
		w.end(next.Key, next.Claim, stored.Ending_ENDING_POLICY)
	} else {
		w.grant(next, locks)
	}
}

// nextFor returns the waiter whose turn it is, and the locks that it can have now, or nil.
func (v *View) nextFor(lock lockEdit) (next KeyedClaim, locks []*stored.LockName) {
	if lock.Waiters == 0 || lock.heldAlone() || v.CheckGranting() != nil {
		return next, nil
	}
	var key ClaimKey
	switch {
	case lock.name.kind() == kindPool:
		key, locks = v.nextInPool(v.queueOf(lock.name))
	case lock.Reservation == nil:
		_, key = v.firstWaiter(lock)
	case len(lock.Reservation.Guests) > 0:
		key = ClaimKey(lock.Reservation.Guests[0].Claim)
	}
	if key == "" {
		return next, nil
	}
	if next = v.lookAt(key); locks == nil && v.grantable(next.Claim, v.editLocks(next.Claim)) {
		locks = next.Locks
	}
	return next, locks
}

func endingFor(r *pb.Refusal) stored.Ending {
	if r.Code == pb.Code_CODE_CROSS_TENANT {
		return stored.Ending_ENDING_REVOKED
	}
	return stored.Ending_ENDING_DISPLACED
}

// DropRevoked drops the waiters on an owner's locks whose tenants have lost the export, and those for which a
// pool has too few members left.
func (w *Writer) DropRevoked(chore *stored.Chore, owner string) (done bool) {
	return txn.Walk(w.tx, w.queue, owner+sep, chore, func(place string) {
		key := ClaimKey(w.queue.Get(place).Claim)
		if strings.HasPrefix(place, owner+sep+poolMark) {
			c := w.lookAt(key)
			if how, over := w.poolEnding(c.Claim); over {
				w.end(key, c.Claim, how)
			}
			return
		}
		if key.Tenant() == owner {
			return
		}
		c := w.lookAt(key)
		lost := func(lock *stored.LockName) bool {
			return lock.Owner == owner && !w.objects.ExportsLock(lock, c.Caller.Tenant)
		}
		if slices.ContainsFunc(c.Locks, lost) {
			w.end(key, c.Claim, stored.Ending_ENDING_REVOKED)
		}
	})
}

// WakeQueues unsettles each lock and pool that has waiters, and whose key has a prefix.
func (w *Writer) WakeQueues(chore *stored.Chore, prefix string) (done bool) {
	return txn.Walk(w.tx, w.queue, prefix, chore, func(place string) {
		name := w.queue.NextGroup("", place, 2)
		w.unsettled, chore.From = append(w.unsettled, lockKey(name)), []byte(state.Past(name))
	})
}
