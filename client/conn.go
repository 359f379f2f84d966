package client

import (
	"context"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Conn returns a connection for the generated gRPC clients, for programs that speak for others,
// such as a gateway. Requests go to the leader as they are, with their own caller and key.
//
// A unary call is repeated while the answer is UNAVAILABLE, until its deadline or the call timeout.
// A stream ends when the leader changes. Errors are gRPC's, with a Refusal as their detail.
func (c *Client) Conn() grpc.ClientConnInterface { return leaderConn{c} }

// NewKey returns a key for one write on [Client.Conn].
func (c *Client) NewKey() *pb.RequestKey {
	key := &pb.RequestKey{Id: c.newID()}
	if via := c.router.best.Load(); via != nil {
		key.Stamp = via.stamp.Load()
	}
	return key
}

type leaderConn struct{ client *Client }

func (l leaderConn) Invoke(ctx context.Context, method string, request, response any, opts ...grpc.CallOption) error {
	ctx, cancel := l.client.bounded(ctx)
	defer cancel()
	if method == pb.ClusterService_Status_FullMethodName && l.client.router.best.Load() == nil {
		// It needs no leader, and is wanted most when there is none.
		if open := l.client.router.sessions(); len(open) > 0 {
			return open[0].conn.Invoke(ctx, method, request, response, opts...)
		}
	}
	var answer *pb.Refusal
	r := l.client.retry(ctx, func(ctx context.Context, via *route) *pb.Refusal {
		_, r := invoke(ctx, via, func(ctx context.Context, conn *grpc.ClientConn) (struct{}, error) {
			return struct{}{}, conn.Invoke(ctx, method, request, response, opts...)
		})
		if r.GetCode() == pb.Code_CODE_UNAVAILABLE {
			return r
		}
		answer = r
		return nil
	})
	return refusal.Err(refusal.First(r, answer))
}

func (l leaderConn) NewStream(
	ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	patience, stopWaiting := l.client.bounded(ctx)
	defer stopWaiting()
	via := l.client.router.await(patience)
	if via == nil {
		return nil, refusal.Err(l.client.router.outage())
	}
	ctx, cancel := context.WithCancel(ctx)
	unlink := context.AfterFunc(via.ctx, cancel)
	finish := func(error) { unlink(); cancel() }
	stream, err := via.conn.NewStream(ctx, desc, method, append(opts, grpc.OnFinish(finish))...)
	if err != nil {
		finish(err)
	}
	return stream, err
}
