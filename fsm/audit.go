package fsm

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
)

// audit adds a row in the same entry as the act that it records.
func (m *Machine) audit(caller *stored.Caller, row *stored.Audit) {
	row.Time, row.Actor = m.now, cmp.Or(row.Actor, Actor(caller))
	m.counters.Audit++
	m.audits.Insert(number(m.counters.Audit), row)
}

// auditClaim records an act on one claim.
func (m *Machine) auditClaim(caller *stored.Caller, action string, c *stored.Claim, reason string) {
	row := &stored.Audit{Action: action, Target: describeLocks(c.Locks), Tenant: c.Caller.Tenant, Run: c.Run, Token: c.Token, Reason: reason}
	for _, lock := range c.Locks {
		if !slices.Contains(row.Owners, lock.Owner) {
			row.Owners = append(row.Owners, lock.Owner)
		}
	}
	m.audit(caller, row)
}

// describeFreed names the first few locks that the holds among claims have.
func describeFreed(claims []keyedClaim) string {
	const named = 5
	var locks []string
	for _, c := range claims {
		if c.Token != 0 {
			for _, lock := range c.Locks {
				locks = append(locks, keyOfLock(lock).String())
			}
		}
	}
	switch {
	case len(locks) == 0:
		return "freed no lock"
	case len(locks) > named:
		return fmt.Sprintf("freed %s and %d more", strings.Join(locks[:named], ", "), len(locks)-named)
	}
	return "freed " + strings.Join(locks, ", ")
}

// Audit yields the audit rows, with their numbers, from the given number on.
func (v View) Audit(from uint64) iter.Seq2[uint64, *stored.Audit] {
	return func(yield func(uint64, *stored.Audit) bool) {
		for key, row := range v.m.audits.Scan("", number(from)) {
			if !yield(parseNumber(key), row) {
				return
			}
		}
	}
}

// AuditBack yields the audit rows, with their numbers, from the given number back.
func (v View) AuditBack(from uint64) iter.Seq2[uint64, *stored.Audit] {
	return func(yield func(uint64, *stored.Audit) bool) {
		// The numbers have no gaps, and rows are pruned oldest first.
		for id := min(from, v.m.counters.Audit); id > 0; id-- {
			if row := v.m.audits.Get(number(id)); row == nil || !yield(id, row) {
				return
			}
		}
	}
}

// MayAudit reports whether rights allow reading a row: on its tenant, or on the owners of all its
// locks. A row that concerns no tenant takes the permission on the whole fleet.
func MayAudit(rights access.Rights, row *stored.Audit) bool {
	hidden := func(tenant string) bool { return !rights.Allows(access.AuditRead, tenant, "") }
	return !hidden(row.Tenant) || len(row.Owners) > 0 && !slices.ContainsFunc(row.Owners, hidden)
}
