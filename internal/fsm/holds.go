package fsm

import (
	"github.com/varroa-fleet/recorder/internal/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/refusal"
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
	if r := v.m.checkLocks(caller, lock); r != nil {
		return Standing{}, r
	}
	hold, found := v.m.findHold(lock, caller.Tenant, run, token)
	if !found {
		return Standing{}, refusal.New(pb.Code_CODE_LOCK_LOST, "run %s does not hold %s with token %d", run, keyOfLock(lock), token)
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

// release checks neither placement nor grant: a holder that has lost either must still let go.
func (m *Machine) release(caller *stored.Caller, op *stored.Release) *stored.Receipt {
	hold, found := m.findHold(op.Lock, caller.Tenant, op.Run, op.Token)
	if found {
		m.end(hold.key, hold.Claim, stored.Ending_ENDING_RELEASED)
	}
	return &stored.Receipt{Changed: found}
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
	if r := CheckAdmin(caller, "force a release"); r != nil {
		return nil, r
	}
	hold, r := m.findReleasing(keyOfLock(op.Lock), op.Run)
	if r != nil {
		return nil, r
	}
	if who := hold.Caller; m.instances.Get(instanceKey(who.Cell, who.Instance)).GetLive() {
		return nil, refusal.New(pb.Code_CODE_HOLDER_LIVE,
			"cell %s (instance %q) sent a heartbeat in the last 60s, so run %s may still be at work; end the run, or restart that cell", who.Cell, who.Instance, op.Run)
	}
	m.end(hold.key, hold.Claim, stored.Ending_ENDING_FORCED)
	m.audit(caller, &stored.Audit{
		Action: "fleetlock.force_released",
		Target: describeLocks(hold.Locks),
		Tenant: hold.Caller.Tenant,
		Run:    op.Run,
		Token:  hold.Token,
		Reason: op.Reason,
	})
	return &stored.Receipt{Token: hold.Token}, nil
}

// findReleasing returns the run's first releasing hold on a lock.
func (m *Machine) findReleasing(name lockKey, run string) (keyedClaim, *pb.Refusal) {
	holders := m.locks.Get(string(name)).GetHolders()
	if len(holders) == 0 {
		return keyedClaim{}, refusal.New(pb.Code_CODE_NOT_FOUND, "no one holds %s", name)
	}
	r := refusal.New(pb.Code_CODE_NOT_FOUND, "run %s does not hold %s: it is %s", run, name, m.describeHolders(holders))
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

// CheckToken returns nil if the token is that of a holder whose state is held. An administrator
// that names no tenant needs no export.
func (v View) CheckToken(caller *stored.Caller, lock *stored.LockName, token uint64) *pb.Refusal {
	if caller.Tenant != "" || caller.Cell != "" {
		if r := v.m.checkLocks(caller, lock); r != nil {
			return r
		}
	}
	// Only the claim counts here, not whose it is.
	switch hold, _ := v.m.findHold(lock, "", "", token); hold.GetState() {
	case stored.ClaimState_CLAIM_STATE_HELD:
		return nil
	case stored.ClaimState_CLAIM_STATE_RELEASING:
		return v.m.releasingRefusal(hold.Claim)
	default:
		return refusal.New(pb.Code_CODE_LOCK_LOST, "no holder of %s has token %d", keyOfLock(lock), token)
	}
}
