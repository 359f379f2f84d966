package workload

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	offerLease = time.Second
	// offerPatience bounds each step before the offer. A try that a fault holds up shows nothing, so it is given up.
	offerPatience = 2 * time.Second
)

var errNoOffer = errors.New("the lock was not offered")

// ignoreOffers keeps waiting for a lock at one node, and going silent when it is offered, as a caller that was cut off
// would. The client always accepts an offer, so the acquire is plain gRPC, and is sent once.
func (w *Workload) ignoreOffers(ctx context.Context, node pb.RecorderServiceClient, seat int) {
	c := w.offerer
	for w.awaitFormat(ctx) && pace.Sleep(ctx, poll) {
		req := &pb.AcquireRequest{
			Caller: &pb.Caller{Tenant: w.names.tenant(tenants)}, Key: c.NewKey(), WantsOffer: true,
			TtlMs: uint32(offerLease.Milliseconds()), ParkMs: uint32(offerLease.Milliseconds()),
		}
		w.record(ctx, history.Op{Kind: history.IgnoreOffer, Actor: seat}, func(ctx context.Context, op *history.Op) error {
			req.Run = w.names.numbered("offered", int(op.ID))
			req.Lock = &pb.LockName{Owner: req.Caller.Tenant, Name: req.Run}
			before := w.raftTerm(ctx)
			if op.Token = getOffer(ctx, c, node, req); op.Token == 0 {
				return errNoOffer
			}
			held := func(e *pb.LockEntry) bool { return e.State == pb.LockState_LOCK_STATE_HELD }
			for pace.Sleep(ctx, offerLease/4) {
				entries, _, err := c.LocksAt(ctx, client.LockFilter{Owner: req.Lock.Owner, Name: req.Lock.Name})
				if err == nil && !slices.ContainsFunc(entries, held) {
					op.Steady = before != 0 && w.raftTerm(ctx) == before
					break
				}
			}
			return ctx.Err()
		})
		// After an election, the lock rightly stays blocked. If this fails too, it does so under a name of its own.
		_, _ = pb.NewRecorderServiceClient(c.Conn()).Withdraw(ctx, &pb.WithdrawRequest{
			Caller: req.Caller, Run: req.Run, RequestId: req.Key.Id,
		})
	}
}

// getOffer has req wait behind a hold, and releases that. It returns the token that was offered, or 0.
func getOffer(ctx context.Context, c *client.Client, node pb.RecorderServiceClient, req *pb.AcquireRequest) uint64 {
	ctx, cancel := context.WithTimeout(ctx, offerPatience)
	defer cancel()
	ahead, err := c.Acquire(ctx, req.Lock.Name, client.TTL(offerLease), client.FreeOnExpiry())
	if err != nil {
		return 0
	}
	offered := make(chan uint64, 1)
	go func() {
		answer, _ := node.Acquire(ctx, req) // no answer is no offer
		offered <- answer.GetOffer()
	}()
	pace.Sleep(ctx, offerLease/5) // for the wait to be parked
	_ = ahead.Release(ctx)        // or else it lapses
	return <-offered
}

// raftTerm returns the term of a leader that a quorum has just confirmed, or 0.
func (w *Workload) raftTerm(ctx context.Context) uint64 {
	ctx, cancel := context.WithTimeout(ctx, offerPatience)
	defer cancel()
	status, _ := w.admin.Cluster().Status(ctx) // no status names no leader
	for _, node := range status.GetNodes() {
		if node.Id == status.Leader {
			return node.Term
		}
	}
	return 0
}
