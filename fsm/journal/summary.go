package journal

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/varroa-fleet/recorder/fsm/stored"
)

// The Bloom filter of a summary is a stored format. With 256 names in a page, it passes 3% of the others.
const (
	filterBits   = 2048
	filterProbes = 3
)

// nameBits returns the bits of the filter that a lock's name sets.
func nameBits(name string) (bits [filterProbes]uint64) {
	hash := xxhash.Sum64String(name)
	for i := range bits {
		bits[i], hash = hash%filterBits, hash/filterBits
	}
	return bits
}

// mayName reports false only if no hold of a lock of that name ends in the page.
func mayName(summary *stored.PageSummary, name string) bool {
	if len(summary.Names) == 0 {
		return false
	}
	for _, bit := range nameBits(name) {
		if summary.Names[bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

// summarizer builds the summary of a page, a record at a time. The zero value is ready.
type summarizer struct {
	tallies   []*stored.PageTally // in the order of their first holds
	byAccount map[account]*stored.PageTally
	last      *stored.PageTally
	names     [filterBits / 8]byte
}

// add counts a record that ends a hold.
func (s *summarizer) add(r *Record) {
	if s.last == nil || s.last.Owner != r.Owner || s.last.Tenant != r.Tenant {
		s.last = s.tallyOf(account{r.Owner, r.Tenant})
	}
	s.last.Holds++
	s.last.Latest = max(s.last.Latest, r.Time)
	for _, bit := range nameBits(r.Name) {
		s.names[bit/8] |= 1 << (bit % 8)
	}
}

func (s *summarizer) tallyOf(a account) *stored.PageTally {
	tally := s.byAccount[a]
	if tally == nil {
		if s.byAccount == nil {
			s.byAccount = map[account]*stored.PageTally{}
		}
		tally = &stored.PageTally{Owner: a.owner, Tenant: a.tenant}
		s.byAccount[a], s.tallies = tally, append(s.tallies, tally)
	}
	return tally
}

func summarize(records []Record) (s summarizer) {
	for i := range records {
		if records[i].InHistory() {
			s.add(&records[i])
		}
	}
	return s
}

func (s *summarizer) row(pageBytes int) *stored.PageSummary {
	row := &stored.PageSummary{Tallies: s.tallies, Bytes: uint32(pageBytes)}
	if len(s.tallies) > 0 {
		row.Names = slices.Clone(s.names[:])
	}
	return row
}
