package locks

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// findHold returns the hold on a lock that has this tenant, run and token.
func (v *View) findHold(lock *stored.LockName, tenant, run string, token uint64) (KeyedClaim, bool) {
	for _, holder := range v.locks.Get(string(keyOfLock(lock))).GetHolders() {
		if holder.Token == token {
			c := v.mustClaim(ClaimKey(holder.Claim))
			return c, c.Caller.Tenant == tenant && c.Run == run
		}
	}
	return KeyedClaim{}, false
}

// Named is a claim as its holder names it: by its token, or else by the id of its request.
type Named struct {
	// Lock is any of its locks, or its pool. With no owner, any lock of that name will do.
	Lock        *stored.LockName
	Tenant, Run string
	Token       uint64
	RequestID   string
}

// Find returns the claim that is named, or nil, and the lock that was meant, which is nil if the claim is on
// another. For a token on a lock of unknown owner, it looks at the first few claims of the run.
func (v *View) Find(n Named) (*stored.Claim, *stored.LockName) {
	claim := v.findNamed(n)
	for _, lock := range claim.GetLocks() {
		name := lock.Name
		if n.Lock.Kind == kindPool {
			name = claim.Pool
		} else if lock.Kind == kindPool {
			continue
		}
		if name == n.Lock.Name && cmp.Or(n.Lock.Owner, lock.Owner) == lock.Owner {
			return claim, lock
		}
	}
	return claim, nil
}

func (v *View) findNamed(n Named) *stored.Claim {
	if n.Token == 0 {
		return v.claims.Get(string(KeyOf(n.Run, n.Tenant, n.RequestID)))
	}
	lock := &stored.LockName{Owner: cmp.Or(n.Lock.Owner, n.Tenant), Name: n.Lock.Name}
	if hold, found := v.findHold(lock, n.Tenant, n.Run, n.Token); found {
		return hold.Claim
	}
	if n.Lock.Owner != "" && n.Lock.Kind != kindPool {
		return nil
	}
	looked := 0
	for _, claim := range v.claims.Scan(runPrefix(n.Run, n.Tenant), "") {
		if v.tx.Spend(1); claim.Token == n.Token {
			return claim
		}
		if looked++; looked == ruleLook {
			break
		}
	}
	return nil
}

// CheckRenew returns the hold if its lease may be extended. A renew changes no replicated state.
func (v *View) CheckRenew(caller *stored.Caller, lock *stored.LockName, run string, token uint64) (Standing, *pb.Refusal) {
	v.tx.Spend(2)
	if r := v.CheckAcquire(caller, lock); r != nil {
		return Standing{}, r
	}
	hold, found := v.findHold(lock, caller.Tenant, run, token)
	if !found {
		return Standing{}, refusal.New(pb.Code_CODE_LOCK_LOST,
			"run %s does not hold %s with token %d", run, keyOfLock(lock), token)
	}
	if r := v.checkHolder(caller, hold.Claim, "renew that hold"); r != nil {
		return Standing{}, r
	}
	// Whoever sends the renew, the hold itself must still have its place, and all its grants.
	if r := v.checkLocks(hold.Caller, hold.Locks...); r != nil {
		return Standing{}, r
	}
	if hold.State != claimHeld || v.outlivesRun(hold.Claim) {
		return Standing{}, v.releasingRefusal(hold.Claim)
	}
	return Standing{Key: hold.Key, Claim: hold.Claim}, nil
}

func (v *View) releasingRefusal(claim *stored.Claim) *pb.Refusal {
	why := pb.Ending_ENDING_LAPSED
	if checkRunOpen(claim.Run, v.runStatus(claim.Run, claim.Caller.Tenant)) != nil {
		why = pb.Ending_ENDING_RUN_ENDED
	}
	r := refusal.New(pb.Code_CODE_LOCK_LOST, "%s is releasing: %s", describeLocks(claim.Locks), refusal.Ended(why))
	r.Ending = why
	return r
}

// Release ends the hold that has a token, if there is one.
func (w *Writer) Release(cmd *stored.Command, op *stored.Release) (*stored.Receipt, *pb.Refusal) {
	hold, r := w.FindToRelease(cmd, op, nil)
	if r != nil {
		return nil, r
	}
	if hold.Claim != nil {
		w.endForCaller(cmd.Caller, hold, stored.Ending_ENDING_RELEASED)
	}
	return &stored.Receipt{Changed: hold.Claim != nil}, nil
}

// FindToRelease returns no claim if there is no such hold.
func (v *View) FindToRelease(cmd *stored.Command, op *stored.Release, s *Screening) (KeyedClaim, *pb.Refusal) {
	caller := cmd.Caller
	hold, found := v.findHold(op.Lock, caller.Tenant, op.Run, op.Token)
	if !found {
		hold = KeyedClaim{}
	}
	r := v.checkHolder(caller, hold.Claim, "release that hold")
	if r == nil && found && v.tx.Guarded() {
		r = v.checkNotAtWork(caller, cmd.RequestId, hold, s)
	}
	return hold, r
}

// Expire applies a lapsed lease. A silent holder may still be at work, so its lock stays blocked in the
// state releasing. The lock is freed at once only if the holder asked for that, or never heard of the grant.
//
// If a hold has turned releasing, it returns that claim, whose run must then be interrupted.
func (w *Writer) Expire(op *stored.Expire) (lapsed *stored.Claim) {
	key := ClaimKey(op.Claim)
	claim := w.claims.Get(op.Claim)
	switch {
	case claim == nil, claim.Token != op.Token:
		// The claim has moved on since the leader decided.
	case claim.State == claimReleasing && !claim.FreeOnExpiry:
		// It is blocked already, and stays so. But a holder that was interrupted has now had its time to stop.
		if claim.Terms.GetAttended() {
			w.claims.Put(op.Claim, unattended(claim))
		}
	case claim.State == claimWaiting, claim.FreeOnExpiry, op.Unsent:
		w.end(key, claim, stored.Ending_ENDING_LAPSED)
	case Reserves(claim):
		// It has no lease, once its person has heard of it.
	default:
		w.block(key, unattended(claim))
		return claim
	}
	return nil
}

// unattended returns a claim without the mark that a process looks after it.
func unattended(claim *stored.Claim) *stored.Claim {
	if !claim.Terms.GetAttended() {
		return claim
	}
	next := proto.CloneOf(claim)
	next.Terms.Attended = false
	next.Terms = nonEmpty(next.Terms)
	return next
}

// CheckToken returns nil if the token is that of a holder whose state is held. A caller that names
// no tenant needs no export, but must be allowed to read the owner's locks.
func (v *View) CheckToken(caller *stored.Caller, lock *stored.LockName, token uint64) *pb.Refusal {
	const act = "validate a token"
	var r *pb.Refusal
	if caller.Tenant != "" || caller.Cell != "" {
		r = v.checkLocksFor(caller, access.LocksRead|access.LocksAcquire, act, lock)
	} else {
		r = v.objects.CheckAllowed(caller, access.LocksRead, lock.Owner, act)
	}
	if r != nil {
		return r
	}
	// Only the claim counts here, not whose it is.
	switch hold, _ := v.findHold(lock, "", "", token); {
	case hold.GetState() == claimHeld && !v.outlivesRun(hold.Claim):
		return nil
	case hold.Claim != nil:
		// The claim's other locks may be those of other owners.
		return v.releasingRefusal(&stored.Claim{Caller: hold.Caller, Run: hold.Run, Locks: []*stored.LockName{lock}})
	default:
		return refusal.New(pb.Code_CODE_LOCK_LOST, "no holder of %s has token %d", keyOfLock(lock), token)
	}
}
