package txn

import (
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
)

// PruneStep bounds the rows of each kind that one command deletes, so that locks never wait long.
const PruneStep = 1000

// AgingKind says which table a key of the aging index belongs to.
type AgingKind string

// The kinds of row that are deleted when their retention is over.
const (
	AgingRun      AgingKind = "r"
	AgingInstance AgingKind = "i"
)

func agingKey(changed int64, kind AgingKind, key string) string {
	return state.Number(uint64(max(changed, 0))) + string(kind) + key
}

// Retain starts a row's retention now.
func (tx *Tx) Retain(kind AgingKind, key string) {
	tx.aging.Put(agingKey(tx.Now, kind, key), &stored.Ref{})
}

// Unretain undoes the Retain that was made at the given time.
func (tx *Tx) Unretain(kind AgingKind, key string, at int64) {
	tx.aging.Delete(agingKey(at, kind, key))
}

// overdue returns up to limit keys of the aging index, and of the audit log, that are past
// their retention at the given time.
func (tx *Tx) overdue(now int64, limit int) (aged, audits []string) {
	cutoff := now - limits.Retention.Microseconds()
	for key := range tx.aging.Scan("", "") {
		if len(aged) == limit || int64(state.ParseNumber(key)) >= cutoff {
			break
		}
		aged = append(aged, key)
	}
	for key, row := range tx.audits.Scan("", "") {
		if len(audits) == limit || row.Time >= cutoff {
			break
		}
		audits = append(audits, key)
	}
	return aged, audits
}

// Prune deletes one step of old audit rows, and calls retire for one step of other overdue rows.
func (tx *Tx) Prune(retire func(kind AgingKind, key string)) {
	aged, audits := tx.overdue(tx.Now, PruneStep)
	for _, key := range aged {
		tx.aging.Delete(key)
		retire(AgingKind(key[8:9]), key[9:])
	}
	for _, key := range audits {
		tx.audits.Delete(key)
	}
}

// PruneDue reports whether a Prune at the given time would find anything.
func (tx *Tx) PruneDue(now int64) bool {
	aged, audits := tx.overdue(now, 1)
	return len(aged)+len(audits) > 0
}
