package api

import (
	"encoding/json"
	"net/url"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/web/strictjson"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// waitingHeader is a header, and not a field, because a mite that does not know a field refuses the request.
const waitingHeader = "Varroa-Waiting"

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

// awaiting returns the holds that the caller keeps until the run has ended, or nil if it does not wait.
func (wait runWait) awaiting(w caller) *pb.Awaiting {
	if !wait.declared && !wait.parks {
		return nil
	}
	awaiting := &pb.Awaiting{AllHolds: !wait.declared}
	for _, outer := range wait.within {
		awaiting.Within = append(awaiting.Within, outer.of(w))
	}
	return awaiting
}
