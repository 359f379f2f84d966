package fsm

import (
	"fmt"
	"iter"
	"slices"

	"github.com/varroa-fleet/recorder/internal/fsm/stored"
)

// begin stores a new claim that its lock already lists. used is its tenant's count until now.
func (m *Machine) begin(key ClaimKey, claim *stored.Claim, used uint32) {
	m.claims.Insert(string(key), claim)
	m.usage.Put(claim.Caller.Tenant, &stored.Usage{Claims: used + 1})
	if claim.Caller.Instance != "" {
		m.byInstance.Insert(instanceClaimKey(claim.Caller, key), &stored.Ref{})
	}
	m.events = append(m.events, Event{Key: key, Claim: claim})
}

// advance stores a claim in its next state.
func (m *Machine) advance(key ClaimKey, claim *stored.Claim, state stored.ClaimState, token uint64) {
	next := &stored.Claim{
		Caller:       claim.Caller,
		Run:          claim.Run,
		Locks:        claim.Locks,
		State:        state,
		Token:        token,
		Arrival:      claim.Arrival,
		TtlMs:        claim.TtlMs,
		FreeOnExpiry: claim.FreeOnExpiry,
		Since:        m.now,
	}
	m.claims.Put(string(key), next)
	m.events = append(m.events, Event{Key: key, Claim: next, Dequeued: claim.Token == 0})
}

// end removes a claim in any state. Its locks pass on once the command is done, so that a command
// that ends several claims never grants to one of them on the way.
func (m *Machine) end(key ClaimKey, claim *stored.Claim, how stored.Ending) {
	for _, lock := range claim.Locks {
		name := keyOfLock(lock)
		row := m.editLock(name)
		if claim.State == stored.ClaimState_CLAIM_STATE_WAITING {
			m.dequeue(name, row, claim)
		} else {
			row.Holders = slices.DeleteFunc(slices.Clone(row.Holders), func(h *stored.Holder) bool { return h.Token == claim.Token })
		}
		m.saveLock(name, row)
		if row.Waiters > 0 {
			m.unsettled = append(m.unsettled, name)
		}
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
	m.recordEnding(key, newEnding(how, claim.Token != 0))
	m.events = append(m.events, Event{Key: key, Claim: claim, Ended: true, Dequeued: claim.Token == 0})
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
