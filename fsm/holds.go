package fsm

import (
	"fmt"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// findHold returns the hold on a lock that has this tenant, run and token.
func (m *Machine) findHold(lock *stored.LockName, tenant, run string, token uint64) (keyedClaim, bool) {
	for _, holder := range m.locks.Get(string(keyOfLock(lock))).GetHolders() {
		if holder.Token == token {
			c := m.mustClaim(ClaimKey(holder.Claim))
			return c, c.Caller.Tenant == tenant && c.Run == run
		}
	}
	return keyedClaim{}, false
}

// CheckRenew returns the hold if its lease may be extended. A renew changes no replicated state.
func (v View) CheckRenew(caller *stored.Caller, lock *stored.LockName, run string, token uint64) (Standing, *pb.Refusal) {
	if r := v.m.checkAcquire(caller, lock); r != nil {
		return Standing{}, r
	}
	hold, found := v.m.findHold(lock, caller.Tenant, run, token)
	if !found {
		return Standing{}, refusal.New(pb.Code_CODE_LOCK_LOST, "run %s does not hold %s with token %d", run, keyOfLock(lock), token)
	}
	if r := v.m.checkHolder(caller, hold.Claim, "renew that hold"); r != nil {
		return Standing{}, r
	}
	// Whoever sends the renew, the hold itself must still have its place, and all its grants.
	if r := v.m.checkLocks(hold.Caller, hold.Locks...); r != nil {
		return Standing{}, r
	}
	if hold.State != stored.ClaimState_CLAIM_STATE_HELD {
		return Standing{}, v.m.releasingRefusal(hold.Claim)
	}
	return Standing{Key: hold.key, Claim: hold.Claim}, nil
}

func (m *Machine) releasingRefusal(claim *stored.Claim) *pb.Refusal {
	why := pb.Ending_ENDING_LAPSED
	if m.checkRunOpen(claim.Caller.Tenant, claim.Run) != nil {
		why = pb.Ending_ENDING_RUN_ENDED
	}
	r := refusal.New(pb.Code_CODE_LOCK_LOST, "%s is releasing: %s", describeLocks(claim.Locks), refusal.Ended(why))
	r.Ending = why
	return r
}

func (m *Machine) release(caller *stored.Caller, op *stored.Release) (*stored.Receipt, *pb.Refusal) {
	hold, r := m.findToRelease(caller, op)
	if r != nil {
		return nil, r
	}
	if hold.Claim != nil {
		m.letGo(caller, hold, stored.Ending_ENDING_RELEASED)
	}
	return &stored.Receipt{Changed: hold.Claim != nil}, nil
}

// findToRelease returns no claim if there is no such hold.
func (m *Machine) findToRelease(caller *stored.Caller, op *stored.Release) (keyedClaim, *pb.Refusal) {
	hold, found := m.findHold(op.Lock, caller.Tenant, op.Run, op.Token)
	if !found {
		hold = keyedClaim{}
	}
	return hold, m.checkHolder(caller, hold.Claim, "release that hold")
}

// expire applies a lapsed lease. A silent holder may still be at work, so its lock stays blocked,
// unless it asked otherwise or cannot have learnt of its grant.
func (m *Machine) expire(op *stored.Expire) {
	key := ClaimKey(op.Claim)
	claim := m.claims.Get(op.Claim)
	switch {
	case claim == nil, claim.Token != op.Token:
		// The claim has moved on since the leader decided.
	case claim.State == stored.ClaimState_CLAIM_STATE_RELEASING && !claim.FreeOnExpiry:
	case claim.State == stored.ClaimState_CLAIM_STATE_WAITING, claim.FreeOnExpiry, op.Unsent:
		m.end(key, claim, stored.Ending_ENDING_LAPSED)
	default:
		m.advance(key, claim, stored.ClaimState_CLAIM_STATE_RELEASING, claim.Token)
		if run := m.runOf(claim.Run, claim.Caller.Tenant); run.recorded() {
			m.interrupt(run, "the lease of one of its locks lapsed")
		}
	}
}

func (m *Machine) forceRelease(caller *stored.Caller, op *stored.ForceRelease) (*stored.Receipt, *pb.Refusal) {
	if r := m.checkAllowed(caller, access.LocksRelease, op.Lock.Owner, "force a release"); r != nil {
		return nil, r
	}
	hold, r := m.findReleasing(caller, keyOfLock(op.Lock), op.Run)
	if r == nil {
		r = m.checkForce(caller, []keyedClaim{hold}, "force this release")
	}
	if r != nil {
		return nil, r
	}
	if who := hold.Caller; m.instances.Get(instanceKey(who.Cell, who.Instance)).GetLive() {
		cell := "a cell of tenant " + who.Tenant
		if m.mayName(caller, op.Lock.Owner, hold.Claim) {
			cell = fmt.Sprintf("cell %s (instance %q)", who.Cell, who.Instance)
		}
		return nil, refusal.New(pb.Code_CODE_HOLDER_LIVE,
			"%s sent a heartbeat in the last 60s, so run %s may still be at work; stop the build on that cell, or restart the cell", cell, op.Run)
	}
	m.end(hold.key, hold.Claim, stored.Ending_ENDING_FORCED)
	m.auditClaim(caller, "fleetlock.force_released", hold.Claim, op.Reason)
	return &stored.Receipt{Token: hold.Token}, nil
}

// findReleasing returns the run's first releasing hold on a lock.
func (m *Machine) findReleasing(caller *stored.Caller, name lockKey, run string) (keyedClaim, *pb.Refusal) {
	holders := m.locks.Get(string(name)).GetHolders()
	if len(holders) == 0 {
		return keyedClaim{}, refusal.New(pb.Code_CODE_NOT_FOUND, "no one holds %s", name)
	}
	r := refusal.New(pb.Code_CODE_NOT_FOUND, "run %s does not hold %s: it is %s", run, name, m.describeHolders(caller, name, holders))
	for _, holder := range holders {
		switch hold := m.mustClaim(ClaimKey(holder.Claim)); {
		case hold.Run != run:
		case hold.State == stored.ClaimState_CLAIM_STATE_RELEASING:
			return hold, nil
		default:
			r = refusal.New(pb.Code_CODE_NOT_RELEASING, "run %s holds %s and its lease has not lapsed; stop its work, and interrupt the run first", run, name)
		}
	}
	return keyedClaim{}, r
}

// CheckToken returns nil if the token is that of a holder whose state is held. A caller that names
// no tenant needs no export, but must be allowed to read the owner's locks.
func (v View) CheckToken(caller *stored.Caller, lock *stored.LockName, token uint64) *pb.Refusal {
	const act = "validate a token"
	var r *pb.Refusal
	if caller.Tenant != "" || caller.Cell != "" {
		r = v.m.checkLocksFor(caller, access.LocksRead|access.LocksAcquire, act, lock)
	} else {
		r = v.m.checkAllowed(caller, access.LocksRead, lock.Owner, act)
	}
	if r != nil {
		return r
	}
	// Only the claim counts here, not whose it is.
	switch hold, _ := v.m.findHold(lock, "", "", token); hold.GetState() {
	case stored.ClaimState_CLAIM_STATE_HELD:
		return nil
	case stored.ClaimState_CLAIM_STATE_RELEASING:
		// The claim's other locks may be those of other owners.
		return v.m.releasingRefusal(&stored.Claim{Caller: hold.Caller, Run: hold.Run, Locks: []*stored.LockName{lock}})
	default:
		return refusal.New(pb.Code_CODE_LOCK_LOST, "no holder of %s has token %d", keyOfLock(lock), token)
	}
}
