package fsm

import (
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/stored"
)

// begin stores a new claim, a hold or a wait. used is its tenant's count of claims until now, and
// passes says whether it goes ahead of another waiter.
func (m *Machine) begin(c keyedClaim, locks []lockEdit, used uint32, passes bool) {
	for i, lock := range locks {
		if c.Limit != 0 {
			lock.Limit, lock.Counted = c.Limit, lock.Counted+1
		}
		if c.Token != 0 {
			lock.addHolder(c)
		} else {
			m.enqueue(lock, c, i > 0)
		}
		m.saveLock(lock)
	}
	m.counters.Arrival = c.Arrival
	m.claims.Insert(string(c.key), c.Claim)
	m.usage.Put(c.Caller.Tenant, &stored.Usage{Claims: used + 1})
	if c.Caller.Instance != "" {
		m.byInstance.Insert(instanceClaimKey(c.Caller, c.key), &stored.Ref{})
	}
	if c.Token == 0 {
		m.linkToParents(c)
	}
	m.emit(Event{Key: c.key, Claim: c.Claim, Passed: passes}, stored.Ending_ENDING_UNSPECIFIED)
}

// advance stores a claim in its next state, and returns that row.
func (m *Machine) advance(key ClaimKey, claim *stored.Claim, state stored.ClaimState, token uint64) keyedClaim {
	next := proto.CloneOf(claim)
	next.State, next.Token, next.Since = state, token, m.now
	if claim.Token == 0 {
		next.Granted = m.now
		m.unlinkFromParents(keyedClaim{key, claim})
	}
	m.claims.Put(string(key), next)
	if state == stored.ClaimState_CLAIM_STATE_RELEASING {
		for _, lock := range claim.Locks {
			m.stuck.Put(stuckKey(keyOfLock(lock), token), &stored.Ref{})
		}
	}
	m.emit(Event{Key: key, Claim: next, Dequeued: claim.Token == 0}, stored.Ending_ENDING_UNSPECIFIED)
	return keyedClaim{key, next}
}

func stuckKey(name lockKey, token uint64) string { return queuePrefix(name) + number(token) }

// end removes a claim in any state. Its locks pass on once the command is done, so that a command
// that ends several claims never grants to one of them on the way.
func (m *Machine) end(key ClaimKey, claim *stored.Claim, how stored.Ending) {
	for _, name := range claim.Locks {
		lock := m.editLock(keyOfLock(name))
		if claim.Token == 0 {
			m.dequeue(lock, claim)
		} else {
			lock.removeHolder(claim.Token)
		}
		if claim.State == stored.ClaimState_CLAIM_STATE_RELEASING {
			m.stuck.Delete(stuckKey(lock.name, claim.Token))
		}
		if claim.Limit != 0 {
			if lock.Counted--; lock.Counted == 0 {
				lock.Limit = 0
			}
		}
		m.saveLock(lock)
		m.unsettle(lock)
	}
	m.claims.Delete(string(key))
	if tenant, used := claim.Caller.Tenant, m.usage.Get(claim.Caller.Tenant).Claims; used > 1 {
		m.usage.Put(tenant, &stored.Usage{Claims: used - 1})
	} else {
		m.usage.Delete(tenant)
	}
	if claim.Caller.Instance != "" {
		m.byInstance.Delete(instanceClaimKey(claim.Caller, key))
	}
	if claim.Token == 0 {
		m.unlinkFromParents(keyedClaim{key, claim})
	}
	m.recordEnding(key, newEnding(how, claim.Token != 0))
	m.emit(Event{Key: key, Claim: claim, Ended: true, Dequeued: claim.Token == 0}, how)
}

// emit tells the observer, the journal and the metrics of a change.
func (m *Machine) emit(e Event, how stored.Ending) {
	m.events = append(m.events, e)
	m.journalClaim(e, how)
	m.measure(e, how)
}

// keyedClaim is a claim that was read in order to change it once the scan is over.
type keyedClaim struct {
	key ClaimKey
	*stored.Claim
}

// endAll ends claims, and counts the holds and the waits among them.
func (m *Machine) endAll(claims []keyedClaim, how stored.Ending) *stored.Receipt {
	receipt := &stored.Receipt{}
	for _, c := range claims {
		if c.State == stored.ClaimState_CLAIM_STATE_WAITING {
			receipt.Waits++
		} else {
			receipt.Holds++
		}
		m.end(c.key, c.Claim, how)
	}
	return receipt
}

// mustClaim returns a claim that another row refers to.
func (m *Machine) mustClaim(key ClaimKey) keyedClaim {
	claim := m.claims.Get(string(key))
	if claim == nil {
		panic(fmt.Sprintf("a row refers to the claim %q, which does not exist", key))
	}
	return keyedClaim{key, claim}
}

// Claims yields the claims whose keys do not sort before from.
func (v View) Claims(from ClaimKey) iter.Seq2[ClaimKey, *stored.Claim] {
	return func(yield func(ClaimKey, *stored.Claim) bool) {
		for key, claim := range v.m.claims.Scan("", string(from)) {
			if !yield(ClaimKey(key), claim) {
				return
			}
		}
	}
}
