package client

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// withdrawGrace is how long past its deadline an acquire waits to see its request withdrawn,
	// so that whoever looks next finds nothing of it.
	withdrawGrace = 250 * time.Millisecond
	// closeGrace bounds each of the two steps in which Close disposes of what is left.
	closeGrace = 400 * time.Millisecond
	// deniedRetry is the pause after the client's credentials were refused.
	deniedRetry = 250 * time.Millisecond
	// maxBacklog bounds the withdrawals that wait for the cluster. Past it, leases clean up.
	maxBacklog = 1 << 16
)

// withdrawer ends waits and holds, and keeps at it when the recorder cannot be reached: what an
// acquire leaves behind would block the lock for everyone.
type withdrawer struct {
	client  *Client
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	backlog map[string]*pb.WithdrawRequest // by request id
	closing bool
}

func newWithdrawer(c *Client) *withdrawer {
	w := &withdrawer{client: c, backlog: map[string]*pb.WithdrawRequest{}}
	w.ctx, w.stop = context.WithCancel(context.Background())
	return w
}

// attempt returns one try of a withdrawal, which leaves its answer in response.
func (*withdrawer) attempt(req *pb.WithdrawRequest, response **pb.WithdrawResponse) attemptFunc {
	return func(ctx context.Context, via *route) *pb.Refusal {
		reply, r := via.exchange(ctx, &pb.Call{Request: &pb.Call_Withdraw{Withdraw: req}})
		*response = reply.GetWithdraw()
		return r
	}
}

// now withdraws before ctx ends, or else returns an error and goes on in the background.
func (w *withdrawer) now(ctx context.Context, req *pb.WithdrawRequest) (response *pb.WithdrawResponse, err error) {
	if err = w.client.callOnSession(ctx, w.attempt(req, &response)); err != nil {
		w.later(req)
	}
	return response, err
}

// briefly withdraws within withdrawGrace, or else in the background. It returns nil if the recorder did not answer.
func (w *withdrawer) briefly(req *pb.WithdrawRequest) *pb.WithdrawResponse {
	if w.client.router.best.Load() == nil {
		w.later(req)
		return nil
	}
	ctx, cancel := context.WithTimeout(w.ctx, withdrawGrace)
	defer cancel()
	// Not through now, which refuses once Close has begun.
	var response *pb.WithdrawResponse
	if temporary(retryingDenial(w.client.retry(ctx, w.attempt(req, &response)))) {
		w.later(req)
	}
	return response
}

// later withdraws in the background.
func (w *withdrawer) later(req *pb.WithdrawRequest) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing || len(w.backlog) >= maxBacklog || w.backlog[req.RequestId] != nil {
		return
	}
	w.backlog[req.RequestId] = req
	w.running.Go(func() {
		for range pace.Retry(w.ctx, pace.Fixed(deniedRetry)) {
			r := w.client.retry(w.ctx, w.attempt(req, new(*pb.WithdrawResponse)))
			if !temporary(retryingDenial(r)) {
				w.mu.Lock()
				delete(w.backlog, req.RequestId)
				w.mu.Unlock()
				return
			}
		}
	})
}

// close gives the backlog a last moment, and leaves the rest with the nodes, which outlive this
// process and will see the next leader.
func (w *withdrawer) close() {
	w.mu.Lock()
	w.closing = true
	w.mu.Unlock()
	if w.client.router.best.Load() == nil {
		w.stop()
	}
	defer time.AfterFunc(closeGrace, w.stop).Stop()
	w.running.Wait()
	w.stop()

	left := slices.Collect(maps.Values(w.backlog))
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	for _, s := range w.client.router.sessions() {
		w.running.Go(func() {
			for _, req := range left {
				detached := &pb.WithdrawRequest{Caller: req.Caller, Run: req.Run, RequestId: req.RequestId, Detach: true}
				if _, err := pb.NewRecorderServiceClient(s.conn).Withdraw(ctx, detached); err != nil {
					return
				}
			}
		})
	}
	w.running.Wait()
}
