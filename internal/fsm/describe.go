package fsm

import (
	"fmt"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/fsm/stored"
)

// These functions word the state for people. Nothing may be decided by their text.

func describeLocks(locks []*stored.LockName) string {
	names := make([]string, len(locks))
	for i, lock := range locks {
		names[i] = keyOfLock(lock).String()
	}
	return strings.Join(names, ", ")
}

// describeBlocker says what keeps a claim, new or waiting, from its locks.
func (m *Machine) describeBlocker(claim *stored.Claim) string {
	if r := m.checkGranting(); r != nil {
		return r.Message
	}
	var reasons []string
	for _, lock := range m.editLocks(claim) {
		if m.grantable(claim, []lockEdit{lock}) {
			continue
		}
		var parts []string
		if lock.Freeze != nil {
			parts = append(parts, describeFreeze(lock.Freeze))
		}
		if len(lock.Holders) > 0 {
			parts = append(parts, m.describeHolders(lock.Holders))
		}
		if lock.Freeze == nil && hasRoom(lock.Lock, len(lock.Holders), claim) {
			_, key := m.firstWaiter(lock)
			first := m.mustClaim(key)
			parts = append(parts, fmt.Sprintf("promised to a waiter that is ahead in the queue, run %s of tenant %s", first.Run, first.Caller.Tenant))
		}
		reason := strings.Join(parts, ", and ")
		if len(claim.Locks) > 1 {
			reason = lock.name.String() + " is " + reason
		}
		reasons = append(reasons, reason)
	}
	return strings.Join(reasons, "; ")
}

func describeFreeze(freeze *stored.Freeze) string {
	if freeze.Until == 0 {
		return fmt.Sprintf("frozen (%q)", freeze.Reason)
	}
	return fmt.Sprintf("frozen until %s (%q)", time.UnixMicro(freeze.Until).UTC().Format(time.RFC3339), freeze.Reason)
}

// describeHolders names the oldest holder, and counts the rest.
func (m *Machine) describeHolders(holders []*stored.Holder) string {
	holder := m.mustClaim(ClaimKey(holders[0].Claim))
	who := fmt.Sprintf("run %s of tenant %s", holder.Run, holder.Caller.Tenant)
	if holder.Caller.Cell != "" {
		who += " on cell " + holder.Caller.Cell
	}
	if holder.Note != "" {
		who += fmt.Sprintf(" (%q)", holder.Note)
	}
	text := "held by " + who
	if holder.State == stored.ClaimState_CLAIM_STATE_RELEASING {
		until := "that run ends or an operator forces the release"
		if holder.FreeOnExpiry {
			until = "its lease lapses"
		}
		text = "releasing, last held by " + who + "; it stays blocked until " + until
	}
	if len(holders) > 1 {
		text += fmt.Sprintf(", with %d more holding it", len(holders)-1)
	}
	return text
}

// Blocker says, for people, what keeps a waiting claim from its locks.
func (v View) Blocker(claim *stored.Claim) string { return v.m.describeBlocker(claim) }
