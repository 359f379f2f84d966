package api

import (
	"encoding/json"
	"net/url"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/mite/builds"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/web/strictjson"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// waitingHeader is a header, and not a field, because a mite that does not know a field refuses the request.
	waitingHeader = "Varroa-Waiting"

	// How long a caller is taken to wait without asking again: one that polls, and one that long-polls.
	pollPatience, parkPatience = 2 * time.Minute, 5 * time.Second
)

// runWait is how a caller waits for the run that it starts or reads.
type runWait struct {
	// declared means that it sent waitingHeader, with the holds in within.
	declared bool
	within   []hold
	// parks means that it has asked for a long poll.
	parks bool
}

func (c *call) runWait(waitMs *uint32) (wait runWait, r *pb.Refusal) {
	wait.parks = waitMs == nil || *waitMs > 0
	switch given := c.request.Header.Values(waitingHeader); len(given) {
	case 0:
	case 1:
		wait.declared = true
		wait.within, r = parseWaiting(given[0])
	default:
		r = refusal.Invalid("the header %s is given twice", waitingHeader)
	}
	return wait, r
}

func parseWaiting(header string) ([]hold, *pb.Refusal) {
	malformed := func(why string) *pb.Refusal {
		return refusal.Invalid("the header %s takes a percent-encoded JSON list of holds, as in within, or []: %s",
			waitingHeader, why)
	}
	list, err := url.QueryUnescape(header)
	if err != nil || !json.Valid([]byte(list)) {
		return nil, malformed("it is not JSON")
	}
	body, r := strictjson.Decode[struct {
		Within []hold `json:"within"`
	}]([]byte(`{"within":` + list + `}`))
	switch {
	case r != nil:
		return nil, malformed(r.Message)
	case body.Within == nil:
		return nil, malformed("it is null")
	case len(body.Within) > limits.Nesting:
		return nil, refusal.Invalid("the header %s has %d holds; the limit is %d",
			waitingHeader, len(body.Within), limits.Nesting)
	}
	return body.Within, nil
}

func (wait runWait) waits() bool { return wait.declared || wait.parks }

// awaiting returns the holds that the caller keeps until the run has ended, or nil if it does not wait.
func (wait runWait) awaiting(w caller) *pb.Awaiting {
	if !wait.waits() {
		return nil
	}
	awaiting := &pb.Awaiting{AllHolds: !wait.declared}
	for _, outer := range wait.within {
		awaiting.Within = append(awaiting.Within, outer.of(w))
	}
	return awaiting
}

// awaitRun waits until a run is over or the time has come, and returns it as it then stands. The caller's build yields
// its slot meanwhile, and until it is due to ask again.
func (s *server) awaitRun(c *call, w caller, run *pb.Run, wait runWait, until time.Time) (*pb.Run, *pb.Refusal) {
	forRun := builds.Wait{Kind: builds.ForRun, ID: run.Id}
	if wait.waits() && !over(run) {
		patience := parkPatience
		if wait.declared {
			patience = pollPatience
		}
		s.NoteWait(w.run, forRun, time.Until(until)+patience)
	}
	var r *pb.Refusal
	if !over(run) && parkMs(until) > 0 {
		if run, r = s.getRun(c, w, run.Id, until); r != nil {
			return nil, r
		}
	}
	if over(run) {
		s.NoteWait(w.run, forRun, 0)
	}
	return run, nil
}

// noteLockWait says whether a request for a lock is in its queue.
func (s *server) noteLockWait(w caller, requestID string, queued bool) {
	var lasts time.Duration
	if queued {
		lasts = pollPatience
	}
	s.NoteWait(w.run, builds.Wait{Kind: builds.ForLock, ID: requestID}, lasts)
}
