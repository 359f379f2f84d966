package fsm

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/fsm/stored"
)

// These functions word the state for people. Nothing may be decided by their text.

func describeLocks(locks []*stored.LockName) string {
	names := make([]string, len(locks))
	for i, lock := range locks {
		names[i] = keyOfLock(lock).String()
	}
	return strings.Join(names, ", ")
}

// describeRun names a claim on an owner's lock, as far as the caller may read it.
func (m *Machine) describeRun(caller *stored.Caller, owner string, claim *stored.Claim) string {
	if !m.mayName(caller, owner, claim) {
		return "a run of tenant " + claim.Caller.Tenant
	}
	return fmt.Sprintf("run %s of tenant %s", claim.Run, claim.Caller.Tenant)
}

// describeBlocker tells a caller what keeps a claim, new or waiting, from its locks.
func (m *Machine) describeBlocker(caller *stored.Caller, claim *stored.Claim) string {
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
			parts = append(parts, m.describeHolders(caller, lock.name, lock.Holders))
		}
		if lock.Freeze == nil && hasRoom(lock.Lock, len(lock.Holders), claim) {
			_, key := m.firstWaiter(lock)
			parts = append(parts, "promised to a waiter that is ahead in the queue, "+m.describeRun(caller, lock.name.owner(), m.mustClaim(key).Claim))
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
func (m *Machine) describeHolders(caller *stored.Caller, name lockKey, holders []*stored.Holder) string {
	holder := m.mustClaim(ClaimKey(holders[0].Claim))
	who := m.describeRun(caller, name.owner(), holder.Claim)
	if m.mayName(caller, name.owner(), holder.Claim) {
		if holder.Caller.Cell != "" {
			who += " on cell " + holder.Caller.Cell
		}
		if holder.Note != "" {
			who += fmt.Sprintf(" (%q)", holder.Note)
		}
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
func (v View) Blocker(caller *stored.Caller, claim *stored.Claim) string {
	return v.m.describeBlocker(caller, claim)
}

// describeBinding names the role and the first few subjects of a binding, or returns "".
func describeBinding(o *stored.Object) string {
	const named = 3
	role, subjects := o.GetVarroaRoleBinding().GetRoleRef(), o.GetVarroaRoleBinding().GetSubjects()
	if b := o.GetJenkinsRoleBinding(); b != nil {
		role, subjects = b.RoleRef, b.Subjects
	}
	if role == "" {
		return ""
	}
	var names []string
	for _, s := range subjects[:min(len(subjects), named)] {
		names = append(names, strings.ToLower(strings.TrimPrefix(s.Kind.String(), "SUBJECT_KIND_"))+":"+s.Name)
	}
	if len(subjects) > named {
		names = append(names, fmt.Sprintf("and %d more", len(subjects)-named))
	}
	return "role " + role + " for " + cmp.Or(strings.Join(names, ", "), "no one")
}
