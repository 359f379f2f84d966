package fsm

import (
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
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
	// Reentered means that the claim is an enclosing hold, and the acquire made none of its own.
	Reentered bool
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
	if r := refusal.First(m.checkRunOpen(caller.Tenant, op.Run), m.checkJoin(caller, op.Run)); r != nil {
		return Result{Refusal: r}
	}
	claim := &stored.Claim{
		Caller:       keptCaller(caller),
		Run:          op.Run,
		Locks:        op.Locks,
		State:        stored.ClaimState_CLAIM_STATE_WAITING,
		Arrival:      m.counters.Arrival + 1,
		TtlMs:        op.TtlMs,
		FreeOnExpiry: op.FreeOnExpiry,
		Shared:       op.Shared && op.Limit == 0,
		Limit:        op.Limit,
		Priority:     op.Priority,
		Note:         op.Note,
		Since:        m.now,
		Asked:        m.now,
	}
	if len(op.Within) > 0 {
		outer, r := m.nest(caller, claim, op.Within)
		if r != nil {
			return Result{Refusal: r}
		}
		if len(claim.Locks) == 0 {
			return Result{Standing: Standing{Key: outer.key, Claim: outer.Claim, Reentered: true}}
		}
	}
	standing, r := m.admit(caller, keyedClaim{key, claim}, op)
	return Result{Standing: standing, Refusal: r}
}

// admit grants a new claim, queues it, or refuses it.
func (m *Machine) admit(caller *stored.Caller, c keyedClaim, op *stored.Acquire) (Standing, *pb.Refusal) {
	if r := m.checkGranting(); r != nil {
		return Standing{}, r
	}
	used := m.usage.Get(c.Caller.Tenant).GetClaims()
	if used >= op.MaxClaims {
		return Standing{}, refusal.Throttled(quotaRetry, "tenant %s has reached its limit of %d holds and waits", c.Caller.Tenant, op.MaxClaims)
	}
	locks := m.editLocks(c.Claim)
	for _, lock := range locks {
		if c.Limit != 0 && lock.Counted > 0 && lock.Limit != c.Limit {
			return Standing{}, refusal.Invalid("%s is in use with a limit of %d holders, and this acquire says %d; its callers must agree", lock.name, lock.Limit, c.Limit)
		}
	}
	standing := Standing{Key: c.key, Claim: c.Claim}
	if m.grantable(c.Claim, locks) {
		c.State, c.Token, c.Granted = stored.ClaimState_CLAIM_STATE_HELD, m.nextToken(), m.now
		m.begin(c, locks, used, false)
		return standing, nil
	}

	if op.NoQueue {
		return Standing{}, refusal.New(pb.Code_CODE_TIMEOUT, "%s is not free: %s", describeLocks(c.Locks), m.describeBlocker(caller, c.Claim))
	}
	passes := false
	for _, lock := range locks {
		if lock.Waiters >= op.MaxWaiters {
			return Standing{}, refusal.Throttled(quotaRetry, "%s has reached its limit of %d waiters", lock.name, op.MaxWaiters)
		}
		passes = passes || lock.positionFor(c.Claim) <= lock.Waiters
	}
	if r := m.checkDeadlock(caller, c, passes); r != nil {
		return Standing{}, r
	}
	standing.Position = locks[0].positionFor(c.Claim)
	m.begin(c, locks, used, passes)
	return standing, nil
}

// recall answers an acquire that must not become a new claim: one that the caller may not make,
// or a copy of one that was seen before.
func (m *Machine) recall(key ClaimKey, caller *stored.Caller, op *stored.Acquire) (result Result, known bool) {
	claim := m.claims.Get(string(key))
	// A copy renews its lease, so it is checked as a renew is.
	if r := m.checkAcquire(caller, op.Locks...); r != nil {
		r.ClaimRemains = claim != nil && m.madeBy(caller, claim)
		return Result{Refusal: r}, true
	}
	switch {
	case claim == nil:
		end, ended := m.endings.find(key)
		if ended {
			result.Refusal = end.refusal(keyOfLock(op.Locks[0]))
		}
		return result, ended
	case !m.madeBy(caller, claim):
		result.Refusal = refusal.Invalid("this request id was already used by another caller")
	case slices.ContainsFunc(claim.Locks, func(lock *stored.LockName) bool { return !hasLock(op.Locks, lock) }):
		result.Refusal = refusal.Invalid("this request id was already used for %s", describeLocks(claim.Locks))
	case claim.State == stored.ClaimState_CLAIM_STATE_RELEASING:
		result.Refusal = m.releasingRefusal(claim)
		result.Refusal.ClaimRemains = true
	default:
		result.Standing = Standing{Key: key, Claim: claim}
	}
	return result, true
}

func hasLock(locks []*stored.LockName, lock *stored.LockName) bool {
	return slices.ContainsFunc(locks, func(l *stored.LockName) bool { return l.Owner == lock.Owner && l.Name == lock.Name })
}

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
	claim := m.claims.Get(string(key))
	if r := m.checkWithdraw(cmd.Caller, key, claim); r != nil {
		return Result{Refusal: r}
	}
	switch {
	case claim == nil:
		if end, ended := m.endings.find(key); ended {
			response.Ending = end.public()
		} else {
			m.recordEnding(key, newEnding(stored.Ending_ENDING_WITHDRAWN, false))
		}
	case claim.State == stored.ClaimState_CLAIM_STATE_WAITING:
		response.Blocker = m.describeBlocker(cmd.Caller, claim)
		m.letGo(cmd.Caller, keyedClaim{key, claim}, stored.Ending_ENDING_WITHDRAWN)
	default:
		response.Ending = pb.Ending_ENDING_RELEASED
		m.letGo(cmd.Caller, keyedClaim{key, claim}, stored.Ending_ENDING_RELEASED)
	}
	return Result{Withdrawn: response}
}

func (m *Machine) checkWithdraw(caller *stored.Caller, key ClaimKey, claim *stored.Claim) *pb.Refusal {
	r := m.checkHolder(caller, claim, "withdraw that request")
	if r != nil && claim == nil {
		// A holder that has lost its rights may repeat a withdrawal whose answer was lost.
		if _, ended := m.endings.find(key); ended {
			return nil
		}
	}
	return r
}
