package server

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/journal"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (s *Server) ListHistory(ctx context.Context, req *pb.ListHistoryRequest) (*pb.ListHistoryResponse, error) {
	page, r := parsePage(req.Page)
	next, err := strconv.ParseUint(cmp.Or(page.Cursor, strconv.Itoa(math.MaxInt)), 10, 64)
	if err != nil {
		r = badCursor()
	}
	if r = refusal.First(limits.CheckFilter(req.Owner, req.Name), r); r != nil {
		return nil, refusal.Err(r)
	}
	h := historyPage{
		filter: journal.Filter{Owner: req.Owner, Name: req.Name}, limit: page.Limit, waits: req.Waits, next: next,
		oldest: s.cfg.Clock.Now().Add(-limits.HistoryRetention).UnixMicro(),
	}
	for range maxReadSteps {
		if err := s.read(ctx, req.Caller, func(v fsm.View) *pb.Refusal {
			sight, r := v.Locks.Sight(storedCaller(req.Caller))
			if r == nil {
				h.filter.Sees = sight.Sees
				h.search(v)
			}
			return r
		}); err != nil {
			return nil, err
		}
		if err := h.decode(); err != nil {
			return nil, refusal.Err(refusal.New(pb.Code_CODE_INTERNAL, "%v", err))
		}
		if h.full || h.next == 0 {
			break
		}
	}
	response := &pb.ListHistoryResponse{Events: h.events, CompleteSince: timestamp(h.cut), Cut: h.cut > h.oldest}
	if h.next > 0 {
		response.NextCursor = encodeCursor(strconv.FormatUint(h.next, 10))
	}
	return response, nil
}

// historyPage is a page of the history, while it is read. Each step is a search under the state's lock, and
// then the decoding of what that found.
type historyPage struct {
	filter journal.Filter
	limit  int
	waits  bool
	// oldest is the time at which retention ends, and cut the one after which nothing is missing.
	oldest, cut int64

	// The last search went back from the revision from, and the next goes on at next.
	from, next uint64
	found      []journal.Excerpt
	records    []journal.Record

	events []*pb.LockEvent
	full   bool
}

func (h *historyPage) search(v fsm.View) {
	h.from, h.cut = h.next, v.HistoryCut(h.filter, h.oldest)
	// One more than there is room for tells whether the page needs a cursor.
	h.found, h.next = v.SearchHistory(h.filter, h.from, h.limit-len(h.events)+1)
}

func (h *historyPage) decode() (err error) {
	for _, excerpt := range h.found {
		if h.records, err = journal.Decode(h.records[:0], excerpt.Encoded); err != nil {
			return err
		}
		for i := range slices.Backward(h.records) {
			// Age is checked here too, since a page stays until its newest record is old.
			record, revision := &h.records[i], excerpt.First+uint64(i)
			wanted := record.InHistory() && (h.waits || !record.GaveUp) && h.filter.Matches(record)
			if !wanted || revision > h.from || record.Time < h.oldest {
				continue
			}
			if len(h.events) == h.limit {
				h.next, h.full = revision, true
				return nil
			}
			h.events = append(h.events, publicEvent(revision, record))
		}
	}
	return nil
}
