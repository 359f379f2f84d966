package server

import (
	"golang.org/x/time/rate"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/journal"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/runs"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// batchValueBytes is how much of values ends a batch of events.
	batchValueBytes = 16 << 10
	// valueBytesPerSecond paces such full batches, among all of a node's watches. A thousand watches of one large
	// value would otherwise take all its processors and gigabytes of buffers. Smaller batches never wait.
	valueBytesPerSecond = 64 << 20
)

func newValuePace() *rate.Limiter { return rate.NewLimiter(valueBytesPerSecond, 1<<20) }

func valueBytes(events []*pb.LockEvent) (bytes int) {
	for _, event := range events {
		bytes += len(event.GetValue())
	}
	return bytes
}

// watcher is one caller's place in the journal.
type watcher struct {
	feed    *journalFeed
	machine *fsm.Machine
	caller  *stored.Caller
	// The filter's Sees is nil while the caller may see no lock. It holds for states of the version access.
	filter journal.Filter
	access fsm.AccessVersion
	after  uint64

	sight *locks.Sight
	// imports spares the state's lock all but the first event of an owner.
	imports map[string]objects.Imports // by owner
}

// follow returns up to a page of the next events. It reads no further than the tip, which is no later than
// a state that gave the caller its sight.
func (w *watcher) follow(tip journalTip) (events []*pb.LockEvent, r *pb.Refusal) {
	if w.filter.Sees == nil || w.access != tip.access {
		w.filter.Sees, w.access = nil, tip.access
		if w.machine.Exclusive(func(v fsm.View) { w.sight, r = v.Locks.Sight(w.caller) }); r != nil {
			return nil, r
		}
		w.filter.Sees, w.imports = w.sight.Sees, map[string]objects.Imports{}
	}
	if w.after >= tip.revision {
		return nil, nil
	}
	page, err := w.feed.page(w.after+1, w.machine)
	switch {
	case err != nil:
		return nil, refusal.New(pb.Code_CODE_INTERNAL, "%v", err)
	case !page.has(w.after+1) || tip.revision-w.after > limits.WatchLag:
		return nil, refusal.New(pb.Code_CODE_TOO_SLOW,
			"the watch is %d events behind, past the limit of %d or past what is kept; list again, and watch from there",
			tip.revision-w.after, limits.WatchLag)
	}
	for bytes := 0; w.after < tip.revision && page.has(w.after+1) && bytes < batchValueBytes; {
		w.after++
		record := &page.records[w.after-page.first]
		event := w.eventOf(record)
		if event == nil {
			continue
		}
		if record.Kind == journal.ValueSet && w.filter.Owner != "" && w.filter.Name != "" {
			if event.Value, r = w.written(record); r != nil {
				return nil, r
			}
		}
		events, bytes = append(events, event), bytes+len(event.GetValue())
	}
	return events, nil
}

// eventOf returns as much of the record at w.after as the caller may see, or nil.
func (w *watcher) eventOf(record *journal.Record) *pb.LockEvent {
	if w.filter.Matches(record) {
		return publicEvent(w.after, record)
	}
	// As in a list: an importer who asks for an owner or a name sees the freezes, and the bare fact of each hold.
	ofWait := record.Run != "" && record.Token == 0
	if ofWait || !w.filter.Names(record) || !w.isImported(record) {
		return nil
	}
	event := publicEvent(w.after, record)
	if record.Run != "" {
		event.Entry, event.EndedBy, event.Reason = redacted(event.Entry), "", ""
	}
	return event
}

func (w *watcher) isImported(record *journal.Record) bool {
	if w.filter.Owner == "" && w.filter.Name == "" {
		return false
	}
	imports, known := w.imports[record.Owner]
	if !known {
		w.machine.Exclusive(func(v fsm.View) { imports = v.Locks.Imports(w.sight, record.Owner) })
		w.imports[record.Owner] = imports
	}
	row := &stored.LockName{Name: record.Name, Kind: stored.LockKind(record.LockKind)}
	return imports.Concern(row, w.filter.Name, func(int) {}) // outside the state's lock, so no one waits for it
}

// written returns the value that the record at w.after wrote.
func (w *watcher) written(record *journal.Record) (*string, *pb.Refusal) {
	var text string
	var kept bool
	if w.machine.Exclusive(func(v fsm.View) { text, kept = v.Locks.Written(record.Tenant, w.after) }); !kept {
		return nil, refusal.New(pb.Code_CODE_TOO_SLOW, "the watch is more than %d MiB of values behind; "+
			"read the value again, and watch from there", limits.WrittenValues>>20)
	}
	return &text, nil
}

func publicEvent(revision uint64, r *journal.Record) *pb.LockEvent {
	entry := &pb.LockEntry{
		Lock:   &pb.LockName{Owner: r.Owner, Name: r.Name, Kind: pb.LockKind(r.LockKind)},
		Tenant: r.Tenant, Run: r.Run, Token: uint64(r.Token), Cell: r.Cell, Instance: r.Instance, Job: r.Job,
		TtlMs: uint32(r.TTLMillis), FreeOnExpiry: r.FreeOnExpiry, Since: timestamp(r.Time), Until: runs.OptionalTime(r.Until),
		Shared: r.Shared, Limit: uint32(r.Limit), Priority: int32(r.Priority), Note: r.Note,
		WarnAt: runs.OptionalTime(r.WarnAt),
	}
	if r.Terms != "" {
		entry.Terms = &pb.Terms{}
		_ = entry.Terms.UnmarshalVT([]byte(r.Terms)) // the rules encoded them
	}
	switch r.Kind {
	case journal.Queued:
		entry.State = pb.LockState_LOCK_STATE_WAITING
	case journal.Granted, journal.ValueSet:
		entry.State = pb.LockState_LOCK_STATE_HELD
	case journal.Releasing:
		entry.State = pb.LockState_LOCK_STATE_RELEASING
	case journal.Frozen:
		entry.State = pb.LockState_LOCK_STATE_FROZEN
	case journal.Ended, journal.Thawed:
	}
	markReserved(entry)
	return &pb.LockEvent{
		Revision: revision, Kind: pb.EventKind(r.Kind), Entry: entry, Ending: pb.Ending(r.Ending),
		WaitedUs: uint64(r.Waited), HeldUs: uint64(r.Held), Claim: uint64(r.Arrival),
		ReleasingUs: uint64(r.Releasing), EndedBy: r.By, Reason: r.Why,
	}
}
