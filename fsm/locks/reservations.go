package locks

import (
	"bytes"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/journal"
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// A reservation queues as any claim does. Once granted it is not among its locks' holders, because no work runs
// under it. It is more like a freeze that lets one person in: that person's claims are its guests, and each becomes an
// ordinary hold in turn. So the end of a reservation frees nothing that is in use.

// Reserves reports whether a claim is a reservation, or a wait for one.
func Reserves(claim *stored.Claim) bool { return claim.Terms.GetReserveMs() != 0 }

// personOf returns "" for a cell. With --insecure only the tenant tells people apart.
func personOf(caller *stored.Caller) string {
	switch {
	case caller.GetCell() != "":
		return ""
	case caller.GetIdentity() == nil && caller.GetTenant() != "":
		return "tenant:" + caller.Tenant
	}
	return access.Actor(caller)
}

func isGuest(claim *stored.Claim, r *stored.Reservation) bool {
	return r != nil && !Reserves(claim) && personOf(claim.Caller) == r.Person
}

// letsIn reports whether a reserved lock can be granted to a claim now.
func (l lockEdit) letsIn(claim *stored.Claim) bool {
	guests := l.Reservation.Guests
	first := len(guests) == 0 || string(guests[0].Place) >= sortKey(claim)
	return first && len(l.Holders) == 0 && isGuest(claim, l.Reservation)
}

// setGuest adds a claim to a reservation's guests, or takes it out.
func (l lockEdit) setGuest(c KeyedClaim, waiting bool) {
	if !isGuest(c.Claim, l.Reservation) {
		return
	}
	guest, guests := &stored.Guest{Place: []byte(sortKey(c.Claim)), Claim: string(c.Key)}, slices.Clone(l.Reservation.Guests)
	i, found := slices.BinarySearchFunc(guests, guest, func(a, b *stored.Guest) int { return bytes.Compare(a.Place, b.Place) })
	if waiting {
		guests = slices.Insert(guests, i, guest)
	} else if found {
		guests = slices.Delete(guests, i, i+1)
	}
	l.Reservation = &stored.Reservation{Claim: l.Reservation.Claim, Person: l.Reservation.Person, Guests: guests}
}

// reserve gives a lock to a reservation. Its person's waiters near the head of the queue become guests.
func (w *Writer) reserve(lock lockEdit, c KeyedClaim) {
	lock.Reservation = &stored.Reservation{Claim: string(c.Key), Person: personOf(c.Caller)}
	looked := 0
	for _, waiter := range w.waiters(lock) {
		if looked++; looked > limits.Guests {
			break
		}
		lock.setGuest(w.lookAt(ClaimKey(waiter.Claim)), true)
	}
	w.reserved.Put(queuePrefix(lock.name), &stored.Ref{})
	w.thaws.Put(dueKey(c), &stored.Ref{Key: []byte(c.Key)})
}

func (w *Writer) unreserve(lock lockEdit, c KeyedClaim) {
	lock.Reservation = nil
	w.reserved.Delete(queuePrefix(lock.name))
	w.thaws.Delete(dueKey(c))
}

// dueKey is a reservation's key among the freezes that will end.
func dueKey(c KeyedClaim) string { return state.Number(uint64(max(c.Until, 0))) + string(c.Key) }

// ownReservation returns the caller's reservation of a lock, if it has one.
func (v *View) ownReservation(caller *stored.Caller, lock *stored.LockName) KeyedClaim {
	r := v.locks.Get(string(keyOfLock(lock))).GetReservation()
	if r == nil || r.Person != personOf(caller) {
		return KeyedClaim{}
	}
	return v.mustClaim(ClaimKey(r.Claim))
}

// extend sets anew the end of the reservation that the caller has of a new claim's locks. It returns no claim if
// the caller has reserved none of them.
func (w *Writer) extend(caller *stored.Caller, asked KeyedClaim) (KeyedClaim, *pb.Refusal) {
	var old KeyedClaim
	for _, lock := range asked.Locks {
		if old = w.ownReservation(caller, lock); old.Claim != nil {
			break
		}
	}
	if old.Claim == nil {
		return old, nil
	}
	if slices.ContainsFunc(asked.Locks, func(lock *stored.LockName) bool { return !hasLock(old.Locks, lock) }) {
		return KeyedClaim{}, refusal.Invalid("the caller has reserved %s already; extend that reservation, "+
			"and reserve the other locks apart from it", describeLocks(old.Locks))
	}
	next := KeyedClaim{old.Key, proto.CloneOf(old.Claim)}
	next.Until = w.tx.Now + millis(asked.Terms.ReserveMs).Microseconds()
	// A policy limits the whole of it, so that an extension is no way round.
	next.Terms.ReserveMs = uint64(max(time.Duration(next.Until-next.Granted)*time.Microsecond, time.Second).Milliseconds())
	if r := refusal.First(w.CheckAcquire(caller, next.Locks...), w.checkPolicies(next.Claim)); r != nil {
		return KeyedClaim{}, r
	}
	if asked.Note != "" {
		next.Note = asked.Note
	}
	w.tx.Spend(2 * len(next.Locks))
	w.claims.Put(string(next.Key), next.Claim)
	w.thaws.Delete(dueKey(old))
	w.thaws.Put(dueKey(next), &stored.Ref{Key: []byte(next.Key)})
	w.tx.RecordEnding(string(asked.Key), stored.Ending_ENDING_EXTENDED, false)
	w.journalEach(journal.Granted, w.recordOf(next.Claim), next.Locks...)
	return next, nil
}

// Unreserve ends the reservation of a lock, if it has one.
func (w *Writer) Unreserve(caller *stored.Caller, op *stored.Unreserve) (*stored.Receipt, *pb.Refusal) {
	c, r := w.FindToUnreserve(caller, op)
	if r != nil {
		return nil, r
	}
	if c.Claim == nil {
		return &stored.Receipt{}, nil
	}
	if personOf(caller) == personOf(c.Caller) {
		w.endBy(cause{reason: op.Reason}, c, stored.Ending_ENDING_RELEASED)
	} else {
		w.endBy(cause{caller, op.Reason}, c, stored.Ending_ENDING_FORCED)
		w.auditClaim(caller, "fleetlock.unreserved", c.Claim, txn.Forced(true, op.Reason))
	}
	return &stored.Receipt{Changed: true, Locks: c.Locks}, nil
}

// FindToUnreserve returns the reservation that the caller may end, or no claim if the lock has none. Its person needs
// no rights, as a holder needs none to release.
func (v *View) FindToUnreserve(caller *stored.Caller, op *stored.Unreserve) (KeyedClaim, *pb.Refusal) {
	const act = "end someone else's reservation"
	if own := v.ownReservation(caller, op.Lock); own.Claim != nil {
		return own, nil
	}
	if r := v.checkReader(caller, op.Lock, "end a reservation"); r != nil {
		return KeyedClaim{}, r
	}
	name := keyOfLock(op.Lock)
	reservation := v.locks.Get(string(name)).GetReservation()
	if reservation == nil {
		return KeyedClaim{}, nil
	}
	c := v.lookAt(ClaimKey(reservation.Claim))
	if r := v.CheckForce(caller, []KeyedClaim{c}, act); r != nil {
		return KeyedClaim{}, r
	}
	if !op.Force {
		return KeyedClaim{}, refusal.New(pb.Code_CODE_CONFLICT, "%s is %s. To %s, run: varroactl locks unreserve --force",
			name, v.describeReservation(caller, name, c.Claim), act)
	}
	return c, nil
}

// UnreserveRevoked ends the reservations of an owner's locks whose tenants have lost the export. A hold learns of
// that at its next renew, and a reservation has none.
func (w *Writer) UnreserveRevoked(chore *stored.Chore, owner string) (done bool) {
	return txn.Walk(w.tx, w.reserved, owner+sep, chore, func(entry string) {
		name := lockKey(entry[:len(entry)-len(sep)])
		c := w.lookAt(ClaimKey(w.locks.Get(string(name)).Reservation.Claim))
		if !w.objects.ExportsLock(name.lock(), c.Caller.Tenant) {
			w.end(c.Key, c.Claim, stored.Ending_ENDING_REVOKED)
		}
	})
}

// HasReservations reports whether some lock of an owner is reserved.
func (v *View) HasReservations(owner string) bool { return v.reserved.HasPrefix(owner + sep) }
