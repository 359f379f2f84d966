package fsm

import (
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/fsm/journal"
)

// journalMany writes events directly, which is far quicker than the commands that lead to them.
func (r *replica) journalMany(n int, record journal.Record) {
	r.last++
	must(r.t, r.update(r.last, r.clock.UnixMicro(), func() {
		for range n {
			r.journal.Append(&record)
		}
	}))
}

// keptEvents returns how many of the newest events can be read, with no gap.
func (r *replica) keptEvents() (kept uint64) {
	v, pages := r.view, 0
	for revision := v.Revision(); revision > 0; pages++ {
		page, first := v.JournalPage(revision)
		if page == nil {
			break
		}
		kept, revision = kept+revision-first+1, first-1
	}
	if stored := len(keysOf(r.journalPages)); stored != pages {
		r.t.Errorf("%d pages are stored, and %d can be reached", stored, pages)
	}
	return kept
}

func TestTheJournalKeepsTheNewestMillionHolds(t *testing.T) {
	t.Parallel()
	r := newReplica(t)
	for _, n := range []int{1_000_100, 3000, 3000} {
		r.journalMany(n, journal.Record{Kind: journal.Ended, Token: 1})
		if kept := r.keptEvents(); kept < 1_000_000 || kept > 1_000_000+2*journal.PageSize {
			t.Errorf("%d holds are kept", kept)
		}
		r.reopen()
	}
}

func TestAJournalOfWaitsIsBoundedToo(t *testing.T) {
	t.Parallel()
	r := newReplica(t)
	r.journalMany(8_002_000, journal.Record{Kind: journal.Ended})
	if kept := r.keptEvents(); kept < 8_000_000 || kept > 8_000_000+journal.PageSize {
		t.Errorf("%d events are kept", kept)
	}
}

func TestTheJournalKeepsThirtyDays(t *testing.T) {
	const day = 24 * time.Hour
	r := newReplica(t)
	r.journalMany(2*journal.PageSize+1, journal.Record{Kind: journal.Ended, Token: 1})
	r.clock = r.clock.Add(day)
	r.journalMany(journal.PageSize-1, journal.Record{Kind: journal.Ended, Token: 2})
	for _, c := range []struct {
		after time.Duration
		due   bool
		pages uint64
	}{{29 * day, false, 3}, {time.Second, true, 1}, {day, true, 0}, {day, false, 0}} {
		r.clock = r.clock.Add(c.after)
		due := r.view.PruneDue(r.clock)
		r.do(pruneCommand())
		if kept := r.keptEvents(); due != c.due || kept != c.pages*journal.PageSize || r.tx.Counters.JournalHolds != kept {
			t.Errorf("%+v: due %t, with %d events kept and %d holds counted", c, due, kept, r.tx.Counters.JournalHolds)
		}
	}
	r.reopen()
	r.do(acquireOf("a", "x"))
	if got := r.eventsAfter(3 * journal.PageSize); len(got) != 1 || got[0].Run != "a" {
		t.Errorf("an emptied journal went on with %v", got)
	}
}
