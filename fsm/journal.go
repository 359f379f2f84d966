package fsm

import (
	"slices"

	"github.com/varroa-fleet/recorder/fsm/journal"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
)

// The journal numbers every change of a lock, the same on each replica. Watches and the history
// both read it, so a watcher costs no memory, and can resume on any node.
const (
	// JournalPageSize is the events in a page. Revision n is in page (n-1)/JournalPageSize.
	JournalPageSize = 512
	// maxJournalPages bounds a journal that is mostly waits, which the limit on holds would not.
	maxJournalPages = 8 * limits.HistoryHolds / JournalPageSize
)

// journalTail is the page that is filling. Appending to it leaves the saved prefix as it was.
type journalTail struct {
	records []byte
	holds   uint32
	last    journal.Record
	unsaved bool
}

func (m *Machine) loadJournal() {
	m.journal = journalTail{}
	if m.counters.Revision%JournalPageSize == 0 {
		return
	}
	page := m.journalPages.Get(number(m.counters.Revision / JournalPageSize))
	records, err := journal.Decode(nil, page.Records)
	if err != nil {
		panic(err)
	}
	m.journal = journalTail{records: slices.Clone(page.Records), holds: page.Holds, last: records[len(records)-1]}
}

func (m *Machine) journalClaim(e Event, how stored.Ending) {
	c := e.Claim
	r := journal.Record{
		Ending: byte(how), Shared: c.Shared, FreeOnExpiry: c.FreeOnExpiry,
		Token: int64(c.Token), Arrival: int64(c.Arrival), TTLMillis: int64(c.TtlMs), Limit: int64(c.Limit), Priority: int64(c.Priority),
		Run: c.Run, Tenant: c.Caller.Tenant, Cell: c.Caller.Cell, Instance: c.Caller.Instance, Job: c.Caller.Job, Note: c.Note,
	}
	switch {
	case e.Ended:
		r.Kind = journal.Ended
	case c.State == stored.ClaimState_CLAIM_STATE_WAITING:
		r.Kind = journal.Queued
	case c.State == stored.ClaimState_CLAIM_STATE_HELD:
		r.Kind = journal.Granted
	default:
		r.Kind = journal.Releasing
	}
	// The wall clock may have gone back.
	if r.Waited = max(m.now-c.Asked, 0); c.Token != 0 {
		r.Waited, r.Held = max(c.Granted-c.Asked, 0), max(m.now-c.Granted, 0)
	}
	for _, lock := range c.Locks {
		r.Owner, r.Name = lock.Owner, lock.Name
		m.record(&r)
	}
}

// record gives an event the next revision.
func (m *Machine) record(r *journal.Record) {
	tail := &m.journal
	r.Time = m.now
	tail.records = journal.Append(tail.records, &tail.last, r)
	tail.last, tail.unsaved = *r, true
	if r.Kind == journal.Ended && r.Token != 0 {
		tail.holds++
	}
	if m.counters.Revision++; m.counters.Revision%JournalPageSize != 0 {
		return
	}
	m.saveJournal()
	m.counters.JournalHolds += uint64(tail.holds)
	*tail = journalTail{records: make([]byte, 0, min(len(tail.records)*9/8, 64<<10))}
	for m.fullJournalPages() > maxJournalPages ||
		m.counters.JournalHolds > limits.HistoryHolds && m.counters.JournalHolds-uint64(m.oldestJournalPage().Holds) >= limits.HistoryHolds {
		m.dropJournalPage()
	}
}

func (m *Machine) saveJournal() {
	if tail := &m.journal; tail.unsaved {
		tail.unsaved = false
		m.journalPages.Put(number((m.counters.Revision-1)/JournalPageSize), &stored.JournalPage{Records: tail.records, Holds: tail.holds, Time: m.now})
	}
}

func (m *Machine) fullJournalPages() uint64 {
	return m.counters.Revision/JournalPageSize - m.counters.JournalStart
}

func (m *Machine) oldestJournalPage() *stored.JournalPage {
	return m.journalPages.Get(number(m.counters.JournalStart))
}

// journalOverdue reports whether the oldest full page is past its retention.
func (m *Machine) journalOverdue(now int64) bool {
	return m.fullJournalPages() > 0 && m.oldestJournalPage().Time < now-limits.HistoryRetention.Microseconds()
}

func (m *Machine) dropJournalPage() {
	m.counters.JournalHolds -= uint64(m.oldestJournalPage().Holds)
	m.journalPages.Delete(number(m.counters.JournalStart))
	m.counters.JournalStart++
}

// Revision returns the revision of the newest event.
func (v View) Revision() uint64 { return v.m.counters.Revision }

// JournalPage returns the encoded page that has a revision, and the revision of its first record.
// The page is nil if it has been dropped or does not exist yet. Decode it after the View.
func (v View) JournalPage(revision uint64) (page []byte, first uint64) {
	n := (revision - 1) / JournalPageSize
	return v.m.journalPages.Get(number(n)).GetRecords(), n*JournalPageSize + 1
}
