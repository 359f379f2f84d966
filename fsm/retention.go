package fsm

import (
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
)

// pruneStep bounds the rows of each kind that one command deletes, so that locks never wait long.
const pruneStep = 1000

// agingKind says which table a key of the aging index belongs to.
type agingKind string

const (
	agingRun      agingKind = "r"
	agingInstance agingKind = "i"
)

func agingKey(changed int64, kind agingKind, key string) string {
	return number(uint64(max(changed, 0))) + string(kind) + key
}

// overdue returns up to limit keys of the aging index, and of the audit log, that are past
// their retention at the given time.
func (m *Machine) overdue(now int64, limit int) (aged, audits []string) {
	cutoff := now - limits.Retention.Microseconds()
	for key := range m.aging.Scan("", "") {
		if len(aged) == limit || int64(parseNumber(key)) >= cutoff {
			break
		}
		aged = append(aged, key)
	}
	for key, row := range m.audits.Scan("", "") {
		if len(audits) == limit || row.Time >= cutoff {
			break
		}
		audits = append(audits, key)
	}
	return aged, audits
}

func (m *Machine) prune() {
	aged, audits := m.overdue(m.now, pruneStep)
	for _, indexKey := range aged {
		m.aging.Delete(indexKey)
		switch kind, key := agingKind(indexKey[8:9]), indexKey[9:]; kind {
		case agingRun:
			m.retireRun(m.runAt(key))
		case agingInstance:
			m.instances.Delete(key)
		}
	}
	for _, key := range audits {
		m.audits.Delete(key)
	}
	for i := 0; i < pruneStep && m.journalOverdue(m.now); i++ {
		m.dropJournalPage()
	}
}

// PruneDue reports whether a Prune at the given time would delete anything.
func (v View) PruneDue(now time.Time) bool {
	aged, audits := v.m.overdue(now.UnixMicro(), 1)
	return len(aged)+len(audits) > 0 || v.m.journalOverdue(now.UnixMicro())
}
