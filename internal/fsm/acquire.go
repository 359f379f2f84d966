package fsm

import (
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/internal/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// quotaRetry is the delay that a refusal for a full quota asks for.
const quotaRetry = time.Second

// Standing is where a live claim stands.
type Standing struct {
	Key   ClaimKey
	Claim *stored.Claim
	// Position is the place in the queue of a claim that has just joined it, and otherwise 0.
	Position uint32
}

func (m *Machine) acquire(cmd *stored.Command, op *stored.Acquire) Result {
	caller := cmd.Caller
	key := KeyOf(op.Run, caller.Tenant, cmd.RequestId)
	if result, known := m.recall(key, caller, op); known {
		return result
	}
	if cmd.Stamp != 0 && cmd.Stamp < m.counters.EndingsFloor {
		return Result{Refusal: staleRequest()}
	}
	if r := refusal.First(m.checkRunOpen(caller.Tenant, op.Run), m.checkGranting()); r != nil {
		return Result{Refusal: r}
	}

	name := keyOfLock(op.Locks[0])
	lock := m.locks.Get(string(name))
	used := m.usage.Get(caller.Tenant).GetClaims()
	switch {
	case used >= op.MaxClaims:
		return Result{Refusal: refusal.Throttled(quotaRetry, "tenant %s has reached its limit of %d holds and waits", caller.Tenant, op.MaxClaims)}
	case lock != nil && op.NoQueue:
		return Result{Refusal: refusal.New(pb.Code_CODE_TIMEOUT, "%s is not free: %s", name, m.describeBlocker(name))}
	case lock != nil && lock.Waiters >= op.MaxWaiters:
		return Result{Refusal: refusal.Throttled(quotaRetry, "%s has reached its limit of %d waiters", name, op.MaxWaiters)}
	}

	m.counters.Arrival++
	claim := &stored.Claim{
		Caller:       caller,
		Run:          op.Run,
		Locks:        op.Locks,
		Arrival:      m.counters.Arrival,
		TtlMs:        op.TtlMs,
		FreeOnExpiry: op.FreeOnExpiry,
		Since:        m.now,
	}
	standing := Standing{Key: key, Claim: claim}
	if lock == nil {
		claim.State, claim.Token = stored.ClaimState_CLAIM_STATE_HELD, m.nextToken()
		m.locks.Insert(string(name), &stored.Lock{Holders: []*stored.Holder{{Token: claim.Token, Claim: string(key)}}})
	} else {
		claim.State = stored.ClaimState_CLAIM_STATE_WAITING
		standing.Position = m.enqueue(name, key, claim)
	}
	m.begin(key, claim, used)
	return Result{Standing: standing}
}

// recall answers an acquire that must not become a new claim: one that the caller may not make,
// or a copy of one that was seen before.
func (m *Machine) recall(key ClaimKey, caller *stored.Caller, op *stored.Acquire) (result Result, known bool) {
	// A copy renews its lease, so it is checked as a renew is.
	if r := m.checkLocks(caller, op.Locks...); r != nil {
		return Result{Refusal: r}, true
	}
	claim := m.claims.Get(string(key))
	switch {
	case claim == nil:
		end, ended := m.endings.find(key)
		if ended {
			result.Refusal = end.refusal(keyOfLock(op.Locks[0]))
		}
		return result, ended
	case !slices.EqualFunc(claim.Locks, op.Locks, sameLock):
		result.Refusal = refusal.Invalid("this request id was already used for %s", keyOfLock(claim.Locks[0]))
	case claim.State == stored.ClaimState_CLAIM_STATE_RELEASING:
		result.Refusal = m.releasingRefusal(claim)
	default:
		result.Standing = Standing{Key: key, Claim: claim}
	}
	return result, true
}

func sameLock(a, b *stored.LockName) bool { return a.Owner == b.Owner && a.Name == b.Name }

// Recall gives the answer to a copy of an acquire, with no need for the log. It reports false if
// the request is not known.
func (v View) Recall(cmd *stored.Command) (Result, bool) {
	op := cmd.GetAcquire()
	return v.m.recall(KeyOf(op.Run, cmd.Caller.Tenant, cmd.RequestId), cmd.Caller, op)
}

// withdraw ends a request's claim, and makes sure that no copy of the request begins another.
func (m *Machine) withdraw(cmd *stored.Command, op *stored.Withdraw) Result {
	key := KeyOf(op.Run, cmd.Caller.Tenant, cmd.RequestId)
	response := &pb.WithdrawResponse{Ending: pb.Ending_ENDING_WITHDRAWN}
	switch claim := m.claims.Get(string(key)); {
	case claim == nil:
		if end, ended := m.endings.find(key); ended {
			response.Ending = end.public()
		} else {
			m.recordEnding(key, newEnding(stored.Ending_ENDING_WITHDRAWN, false))
		}
	case claim.State == stored.ClaimState_CLAIM_STATE_WAITING:
		response.Blocker = m.describeBlocker(keyOfLock(claim.Locks[0]))
		m.end(key, claim, stored.Ending_ENDING_WITHDRAWN)
	default:
		response.Ending = pb.Ending_ENDING_RELEASED
		m.end(key, claim, stored.Ending_ENDING_RELEASED)
	}
	return Result{Withdrawn: response}
}
