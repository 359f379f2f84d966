package server

import (
	"context"
	"runtime"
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
	expiryInterval = 25 * time.Millisecond
	// keeperStep bounds the leases handled while the machine is held up.
	keeperStep = 1000
)

// keeper times the leases of one term, and answers the acquires that wait.
//
// Its fields are used only within a View or the machine's observer, which exclude each other. So
// it never decides on a state that is older or newer than its timers.
type keeper struct {
	leader *leader
	began  time.Time
	leases *lease.Table
	parked map[locks.ClaimKey]*acquireCall
	// moved holds the locks whose waiters have stale positions.
	moved  map[queueName]struct{}
	closed bool
	// screened is the count of changes of access that the parked calls have been checked against.
	screened uint64
}

func newKeeper(l *leader) *keeper {
	return &keeper{
		leader: l,
		began:  time.Now(),
		leases: lease.NewTable(),
		parked: map[locks.ClaimKey]*acquireCall{},
		moved:  map[queueName]struct{}{},
	}
}

func (k *keeper) now() time.Duration { return time.Since(k.began) }

func ttlOf(claim *stored.Claim) time.Duration { return time.Duration(claim.TtlMs) * time.Millisecond }

func (k *keeper) adopt(key locks.ClaimKey, claim *stored.Claim, now time.Duration) *lease.Lease {
	return k.leases.Adopt(string(key), claim.Token, ttlOf(claim), now)
}

// observe follows the claims through one entry, and then wakes the calls that wait on them.
func (k *keeper) observe(v fsm.View, events []locks.Event) {
	now := k.now()
	for _, e := range events {
		switch {
		case e.Ended:
			k.leases.Drop(string(e.Key))
		case e.Claim.State == stored.ClaimState_CLAIM_STATE_RELEASING:
			// An interrupted hold is renewed no more. Its lapse matters only if that frees it.
			if !e.Claim.FreeOnExpiry {
				k.leases.Drop(string(e.Key))
			}
		case e.Claim.State == stored.ClaimState_CLAIM_STATE_HELD:
			k.leases.Granted(string(e.Key), e.Claim.Token, ttlOf(e.Claim), now)
		default:
			k.adopt(e.Key, e.Claim, now)
		}
	}
	for _, e := range events {
		if !e.Dequeued && !e.Passed {
			continue
		}
		for _, lock := range e.Claim.Locks {
			k.moved[queueName{lock.Owner, lock.Name}] = struct{}{}
		}
		if call := k.unpark(e.Key); call != nil {
			k.recall(v, call)
		}
	}
}

// adoptAll starts a lease for each claim of earlier terms, in steps, while calls are served.
func (k *keeper) adoptAll(ctx context.Context) {
	began, adopted := time.Now(), 0
	for from, more := locks.ClaimKey(""), true; more && ctx.Err() == nil; runtime.Gosched() {
		k.leader.Machine.Exclusive(func(v fsm.View) {
			now, limit := k.now(), adopted+keeperStep
			more = false
			for key, claim := range v.Locks.Claims(from) {
				if from, more = key, adopted == limit; more {
					return
				}
				if adopted++; claim.State != stored.ClaimState_CLAIM_STATE_RELEASING || claim.FreeOnExpiry {
					k.adopt(key, claim, now)
				}
			}
		})
	}
	k.leader.Logger.Info("took over the leases", "claims", adopted, "took", time.Since(began))
}

// expire proposes the lapse of each lease that is due.
func (k *keeper) expire() {
	for budget := 0; budget == 0; {
		budget = keeperStep
		k.leader.Machine.Exclusive(func(fsm.View) {
			now := k.now()
			for l := k.leases.Due(now, &budget); l != nil; l = k.leases.Due(now, &budget) {
				op := &stored.Expire{Claim: l.Key, Token: l.Token, Unsent: l.Unsent}
				if k.leader.tryPropose(&stored.Command{Op: &stored.Command_Expire{Expire: op}}, raftstore.Ordinary, func(fsm.Result) {}) != nil {
					k.leases.Reprieve(l)
					budget = -1
				}
			}
		})
	}
}

// extend restarts the lease of a live claim whose caller is about to be answered.
func (k *keeper) extend(standing locks.Standing) (*lease.Lease, *pb.Refusal) {
	// A grant of the next leader is for that one to send: it keeps the record of who was told.
	if k.closed || !k.leader.term.Current() {
		return nil, storeRefusal(raftstore.ErrNotLeader)
	}
	now := k.now()
	l := k.adopt(standing.Key, standing.Claim, now)
	if !l.Renew(now) {
		// Not LOCK_LOST yet: if the leader falls before the lapse commits, the lease lives on.
		return nil, refusal.Unavailable("the lease is lapsing")
	}
	l.Unsent = false
	return l, nil
}

// refuseRevoked tells parked users that they have lost the right to wait, so that they withdraw.
// The state cannot drop their waits itself, because it does not keep their groups.
func (k *keeper) refuseRevoked(v fsm.View) {
	if k.screened == v.Objects.AccessChanges() {
		return
	}
	k.screened = v.Objects.AccessChanges()
	for key, call := range k.parked {
		if call.claim.Caller.Identity != nil && v.Screen(call.cmd) != nil {
			k.recall(v, k.unpark(key))
		}
	}
}

func (k *keeper) close() {
	k.leader.Machine.Exclusive(func(fsm.View) {
		k.closed = true
		for key := range k.parked {
			k.unpark(key).reply(nil, storeRefusal(raftstore.ErrNotLeader))
		}
	})
}
