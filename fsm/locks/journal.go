package locks

import (
	"slices"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/journal"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/format"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// termsEncoder spares an event the allocations for terms that are those of the event before, as most are.
type termsEncoder struct {
	buffer []byte
	last   string
}

func (e *termsEncoder) encode(terms *pb.Terms) string {
	size := terms.SizeVT()
	e.buffer = slices.Grow(e.buffer[:0], size)[:size]
	_, _ = terms.MarshalToSizedBufferVT(e.buffer) // the command that brought them was encoded in the same way
	if string(e.buffer) != e.last {
		e.last = string(e.buffer)
	}
	return e.last
}

// recordOf returns a claim as the journal has it, but for the kind of event and the lock.
func (w *Writer) recordOf(c *stored.Claim) journal.Record {
	r := journal.Record{
		Shared: c.Shared, FreeOnExpiry: c.FreeOnExpiry, Token: int64(c.Token),
		Arrival: int64(c.Arrival), TTLMillis: int64(c.TtlMs), Limit: int64(c.Limit), Priority: int64(c.Priority),
		Run: c.Run, Note: c.Note, Until: c.Until, WarnAt: c.WarnAt,
		Tenant: c.Caller.Tenant, Cell: c.Caller.Cell, Instance: c.Caller.Instance, Job: c.Caller.Job,
	}
	r.Terms = w.lastTerms.encode(c.Terms)
	// The wall clock may have gone back.
	r.Waited = max(w.tx.Now-c.Asked, 0)
	if c.Token != 0 {
		r.Waited, r.Held = max(c.Granted-c.Asked, 0), max(w.tx.Now-c.Granted, 0)
	}
	return r
}

func (w *Writer) journalClaim(e Event) {
	r, kind := w.recordOf(e.Claim), journal.Releasing
	switch {
	case e.Ended:
		kind, r.Ending = journal.Ended, byte(e.How)
		w.explainEnding(&r, e)
	case e.Claim.State == claimWaiting:
		kind = journal.Queued
	case e.Claim.State == claimHeld:
		kind = journal.Granted
	}
	w.journalEach(kind, r, e.Claim.Locks...)
}

// journalEach writes an event once for each of some locks.
func (w *Writer) journalEach(kind journal.Kind, r journal.Record, locks ...*stored.LockName) {
	r.Kind = kind
	for _, lock := range locks {
		r.Owner, r.Name, r.LockKind = lock.Owner, lock.Name, int64(lock.Kind)
		w.journal.Append(&r)
	}
}

// explainEnding adds what the pages of format 1 have no room for.
func (w *Writer) explainEnding(r *journal.Record, e Event) {
	if w.tx.Format() < format.Second {
		return
	}
	r.GaveUp, r.Why = e.Claim.Token == 0, e.cause.reason
	if e.Claim.State == claimReleasing {
		r.Releasing = max(w.tx.Now-e.Claim.Since, 1)
	}
	if e.cause.by != nil {
		r.By = access.Actor(e.cause.by)
	}
}
