package journal

import (
	"strings"

	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/object/glob"
)

const (
	// Decoding so many records, or looking at so many tallies, is the work of one row.
	recordsPerRow = 32
	talliesPerRow = 8
	// cutAccounts bounds the accounts that Cut looks at.
	cutAccounts = 500
)

// Filter selects records.
type Filter struct {
	// Each of these narrows it, if set.
	Owner, Name string
	// Sees reports whether the reader may see a tenant's claim on an owner's lock.
	Sees func(owner, tenant string) bool
}

// Matches reports whether the filter selects a record.
func (f Filter) Matches(r *Record) bool { return f.Names(r) && f.Sees(r.Owner, r.Tenant) }

// OfPattern reports whether a record's name is a glob.
func (r *Record) OfPattern() bool { return r.LockKind == int64(stored.LockKind_LOCK_KIND_PATTERN) }

// Names reports whether the filter selects a record's lock, whoever may see it.
func (f Filter) Names(r *Record) bool {
	if f.Owner != "" && r.Owner != f.Owner {
		return false
	}
	return f.Name == "" || r.Name == f.Name || r.OfPattern() && glob.Match(r.Name, f.Name)
}

func (f Filter) covers(owner, tenant string) bool {
	return (f.Owner == "" || owner == f.Owner) && f.Sees(owner, tenant)
}

// expects estimates how many matching holds end in a page. It is 0 only if there are none.
func (f Filter) expects(summary *stored.PageSummary) (holds int) {
	if f.Name != "" && !mayName(summary, f.Name) {
		return 0
	}
	for _, tally := range summary.Tallies {
		if f.covers(tally.Owner, tally.Tenant) {
			holds += int(tally.Holds)
		}
	}
	if f.Name != "" {
		return min(holds, 1)
	}
	return holds
}

// Excerpt is a page of the journal, or an archived hold. Decode it after the View.
type Excerpt struct {
	// First is the revision of its first record.
	First   uint64
	Encoded []byte
}

// Search is one step of a search of the history, backwards from a revision. It returns the excerpts in
// which a matching hold may end, newest first, and the revision to go on from, or 0 at the start of the
// history. It stops early once they are likely to have the holds that are wanted.
func (l *Log) Search(f Filter, from uint64, wanted int) (excerpts []Excerpt, next uint64) {
	s := search{Log: l, Filter: f, step: l.tx.BeginRead(), next: min(from, l.tx.Counters.Revision), wanted: wanted}
	for !s.done() && s.next > l.tx.Counters.JournalStart*PageSize {
		s.lookAtPage((s.next - 1) / PageSize)
	}
	if !s.done() {
		s.lookInArchive()
	}
	return s.excerpts, s.next
}

type search struct {
	*Log
	Filter
	step     txn.ReadStep
	excerpts []Excerpt
	next     uint64
	wanted   int
}

func (s *search) done() bool { return s.wanted <= 0 || s.step.Over() }

func (s *search) lookAtPage(number uint64) {
	key := state.Number(number)
	s.next = number * PageSize
	summary := s.summaries.Get(key)
	s.step.Rows(1 + len(summary.GetTallies())/talliesPerRow)
	// The page that is filling has no summary, nor have those of format 1.
	expected := 1
	if summary != nil {
		if expected = s.expects(summary); expected == 0 {
			return
		}
	}
	page := s.pages.Get(key)
	s.step.Row(len(page.Records))
	if page.Holds == 0 {
		return
	}
	// The decoding comes after the View, but is the reader's work too.
	s.step.Rows(PageSize / recordsPerRow)
	s.excerpts = append(s.excerpts, Excerpt{First: number*PageSize + 1, Encoded: page.Records})
	s.wanted -= expected
}

func (s *search) lookInArchive() {
	look := func(revision string, row *stored.ArchivedHold) bool {
		s.step.Row(len(row.Record))
		s.next = state.ParseNumber(revision) - 1
		if s.Matches(archivedRecord(row)) {
			s.excerpts = append(s.excerpts, Excerpt{First: s.next + 1, Encoded: row.Record})
			s.wanted--
		}
		return !s.done()
	}
	if s.Owner == "" {
		for revision, row := range s.archive.ScanBack("", state.Number(s.next)) {
			if !look(revision, row) {
				return
			}
		}
	} else {
		prefix := s.Owner + state.Sep
		for key := range s.archiveOfOwner.ScanBack(prefix, prefix+state.Number(s.next)) {
			if revision := key[len(prefix):]; !look(revision, s.archive.Get(revision)) {
				return
			}
		}
	}
	s.next = 0
}

// Cut returns a time after which no matching hold has been discarded. It looks no further back than since.
// The answer errs on the late side: it ignores the filter's name, and with many accounts it is that of the fleet.
func (l *Log) Cut(f Filter, since int64) int64 {
	totals := l.editTotals()
	if totals.Cut <= since {
		return since
	}
	prefix := ""
	if f.Owner != "" {
		prefix = f.Owner + state.Sep
	}
	cut, looked := max(since, totals.UnaccountedCut), 0
	for key, row := range l.accounts.Scan(prefix, "") {
		l.tx.Spend(1)
		if looked++; looked > cutAccounts {
			return totals.Cut
		}
		if owner, tenant, _ := strings.Cut(key, state.Sep); row.Cut > cut && f.Sees(owner, tenant) {
			cut = row.Cut
		}
	}
	return cut
}
