package fsm

import (
	"cmp"
	"fmt"
	"iter"
	"strings"

	"github.com/varroa-fleet/recorder/internal/fsm/stored"
)

// audit adds a row in the same entry as the act that it records.
func (m *Machine) audit(caller *stored.Caller, row *stored.Audit) {
	row.Time, row.Actor = m.now, cmp.Or(row.Actor, "admin")
	if cell := caller.GetCell(); cell != "" {
		row.Actor = "cell:" + cell
	}
	m.counters.Audit++
	m.audits.Insert(number(m.counters.Audit), row)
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
