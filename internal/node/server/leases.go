package server

import (
	"context"
	"time"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/node/server/lease"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	expiryInterval  = 25 * time.Millisecond
	revokedInterval = 200 * time.Millisecond
	// expiryStep bounds the timers that are looked at while the state's lock is held.
	expiryStep = 1000
)

// leaseManager times the leases of one term, and answers the acquires that wait.
//
// Its fields are used only within Machine.Exclusive or the machine's observer, which exclude each
// other. So it never decides on a state that is older or newer than its timers.
type leaseManager struct {
	leader *leader
	began  time.Time
	timers *lease.Table
	lapses *lapses
	parked map[locks.ClaimKey]*acquireCall
	// numberings has the queues in which some position is not exact.
	numberings map[queueName]*numbering
	closed     bool
	// screened is the count of changes of access that the parked calls have been checked against.
	screened uint64
}

func newLeaseManager(l *leader) *leaseManager {
	return &leaseManager{
		leader: l,
		began:  time.Now(),
		timers: lease.NewTable(),
		lapses: newLapses(func(cmd *stored.Command, done func(fsm.Result)) *pb.Refusal {
			return l.tryPropose(cmd, raftstore.Essential, done)
		}),
		parked:     map[locks.ClaimKey]*acquireCall{},
		numberings: map[queueName]*numbering{},
	}
}

func (m *leaseManager) now() time.Duration { return time.Since(m.began) }

func ttlOf(claim *stored.Claim) time.Duration { return time.Duration(claim.TtlMs) * time.Millisecond }

func (m *leaseManager) adopt(key locks.ClaimKey, claim *stored.Claim, now time.Duration) *lease.Lease {
	return m.timers.Adopt(string(key), claim.Token, ttlOf(claim), now)
}

// lapseMatters reports whether a claim needs a timer. An interrupted hold is renewed no more, but its lapse
// may free it, or show that its holder has had the time to stop. A reservation needs one only until its person
// has heard of it.
func lapseMatters(claim *stored.Claim) bool {
	if locks.Reserves(claim) {
		return claim.Token == 0
	}
	return claim.State != stored.ClaimState_CLAIM_STATE_RELEASING || claim.FreeOnExpiry || claim.Terms.GetAttended()
}

// renewed is for a locks.Screening. A hold from an earlier term may have been renewed then.
func (m *leaseManager) renewed(key locks.ClaimKey) bool {
	timer := m.timers.Get(string(key))
	return timer == nil || !timer.NeverRenewed
}

// observe follows the claims through one entry, and then wakes the calls that wait on them.
func (m *leaseManager) observe(v fsm.View, events []locks.Event) {
	now := m.now()
	for _, e := range events {
		switch {
		case e.Ended:
			m.timers.Drop(string(e.Key))
		case e.Claim.State == stored.ClaimState_CLAIM_STATE_RELEASING:
			if !lapseMatters(e.Claim) {
				m.timers.Drop(string(e.Key))
			}
		case e.Claim.State == stored.ClaimState_CLAIM_STATE_HELD:
			m.timers.Granted(string(e.Key), e.Claim.Token, ttlOf(e.Claim), now)
		default:
			m.adopt(e.Key, e.Claim, now)
		}
	}
	// A few answers go out at once, for a quick hand-off. The rest of a crowd waits for its tenant's turns.
	step, more := beginStep(v), true
	for _, e := range events {
		if !e.Dequeued && !e.Passed {
			continue
		}
		m.noteMoved(v, e)
		switch call := m.unpark(e.Key); {
		case call == nil:
		case more:
			if !e.Ended {
				// On a busy lock the last holder now queues again, and the next soon releases.
				m.leader.term.Expect(2)
			}
			m.recall(v, call)
			more = step.spend(rowsOf(e.Claim))
		default:
			m.leader.inTurn(fsm.PayerOf(e.Claim.Caller), func(v fsm.View) { m.recall(v, call) })
		}
	}
}

// adoptAll starts a lease for each claim of earlier terms, in steps, while calls are served.
func (m *leaseManager) adoptAll(ctx context.Context) {
	began, adopted := time.Now(), 0
	var from locks.ClaimKey
	m.leader.inSteps(ctx, func(v fsm.View) (done bool) {
		now, step, more := m.now(), beginStep(v), true
		for key, claim := range v.Locks.Claims(from) {
			if !more {
				from = key
				return false
			}
			adopted++
			more = step.spend(rowsOf(claim))
			if lapseMatters(claim) {
				m.adopt(key, claim, now)
			}
		}
		return true
	})
	m.leader.Logger.Info("took over the leases", "claims", adopted, "took", time.Since(began))
}

// expire sends the lapse of each lease that is due on its way.
func (m *leaseManager) expire() {
	m.lapses.retry()
	m.leader.inSteps(m.leader.term.Context(), func(fsm.View) (done bool) {
		now, budget := m.now(), expiryStep
		for l := m.timers.Due(now, &budget); l != nil; l = m.timers.Due(now, &budget) {
			m.lapses.add(locks.ClaimKey(l.Key).Tenant(), &stored.Expire{Claim: l.Key, Token: l.Token, Unsent: l.Unsent})
		}
		return budget > 0
	})
}

// leaseLeft returns the longest lease that a claim may be promised now: its own, or less near the limit of a hold.
func (m *leaseManager) leaseLeft(claim *stored.Claim) time.Duration {
	if claim.Until == 0 || locks.Reserves(claim) {
		return ttlOf(claim)
	}
	return min(ttlOf(claim), time.UnixMicro(claim.Until).Sub(m.leader.Clock.Now()).Truncate(time.Millisecond))
}

// atMaxHold refuses to extend a hold past its limit. Until that has come, the refusal is a temporary one, so that
// a client of any version works on under its present lease, and stops before the end of that.
func atMaxHold(claim *stored.Claim, left time.Duration) *pb.Refusal {
	limit := time.Duration(claim.Until-claim.Granted) * time.Microsecond
	r := refusal.Throttled(left, "the hold may last %s (maxHold), so its present lease is its last", limit)
	if left <= 0 {
		r = refusal.New(pb.Code_CODE_LOCK_LOST, "the hold has reached its limit of %s (maxHold)", limit)
	}
	r.Ending, r.ClaimRemains = pb.Ending_ENDING_MAX_HOLD, true
	return r
}

// extend restarts the lease of a live claim whose caller is about to be answered, for the length given.
func (m *leaseManager) extend(standing locks.Standing, length time.Duration) (*lease.Lease, *pb.Refusal) {
	// Only the leader that made a grant may send it, because only that one tracks whether it was sent.
	if m.closed || !m.leader.term.Current() {
		return nil, storeRefusal(raftstore.ErrNotLeader)
	}
	if r := m.leader.cluster.server.checkCurrent(pb.Code_CODE_UNAVAILABLE); r != nil {
		return nil, r
	}
	now := m.now()
	l := m.adopt(standing.Key, standing.Claim, now)
	if !l.Renew(now, length) {
		// Not LOCK_LOST yet: if the leader falls before the lapse commits, the lease lives on.
		return nil, refusal.Unavailable("the lease is lapsing")
	}
	return l, nil
}
