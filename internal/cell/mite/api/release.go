package api

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// Past either bound, the end of the run cleans up.
	maxBacklog      = 4096
	backlogPatience = 10 * time.Minute
)

type releaseRequest struct {
	identified
}

type released struct {
	Ending string `json:"ending" enum:"released,withdrawn,lapsed,forced,run_ended,instance_gone,revoked,displaced,dropped,too_few,deadlock,policy"`
	Reason string `json:"reason" jsonschema:"What a wait was waiting for, or else the ending in words."`
}

// release ends whatever a request has led to. Going by its id, and not by a token, makes one call
// right for a hold, a wait, a re-entry and a request whose answer was lost.
func (s *server) release(c *call, body *releaseRequest) (reply, *pb.Refusal) {
	w, r := s.identify(c, checkRequestID(body.RequestID))
	if r != nil {
		return reply{}, r
	}
	s.noteLockWait(w, body.RequestID, false)
	req := &pb.WithdrawRequest{Caller: s.as(w), Run: w.run, RequestId: body.RequestID}
	response, err := s.Cell.Recorder.Withdraw(c.ctx, req)
	if r := refusal.From(err); r != nil {
		if r.Code == pb.Code_CODE_UNAVAILABLE {
			s.releaseLater(w.scoped(body.RequestID), req)
		}
		return reply{}, r
	}
	return done(released{Ending: endingName(response.Ending), Reason: cmp.Or(response.Blocker, refusal.Ended(response.Ending))})
}

// backlog is the releases that wait for the recorder.
type backlog struct {
	mu      sync.Mutex
	pending map[string]bool
}

// releaseLater keeps at a release that its caller may give up on, which would block the lock.
func (s *server) releaseLater(key string, req *pb.WithdrawRequest) {
	b := &s.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pending[key] || len(b.pending) >= maxBacklog {
		return
	}
	b.pending[key] = true
	go func() {
		ctx, cancel := context.WithTimeout(s.life, backlogPatience)
		defer cancel()
		if _, err := s.Cell.Recorder.Withdraw(ctx, req); err != nil {
			s.Cell.Logger.Warn("gave up on a release; the end of the run will free its locks", "run", req.Run, "error", refusal.From(err).Message)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.pending, key)
	}()
}
