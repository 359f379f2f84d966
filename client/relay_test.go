package client_test

import (
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/protocol/wire"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// relay carries sessions to a real node. It counts renews, and can lose what passes through it.
type relay struct {
	pb.UnimplementedRecorderServiceServer
	node pb.RecorderServiceClient

	renews atomic.Int64
	// cut loses everything both ways, and leaves the connection open.
	cut atomic.Bool
	// breakAtGrant breaks the session in place of the next grant, and stores its token.
	breakAtGrant atomic.Bool
	lostToken    atomic.Uint64
	// grantDelay holds up the next grant. writes counts the acquires that do not say that they are copies.
	grantDelay, writes atomic.Int64
}

// relayed returns a client whose only way to the cluster is a relay.
func (f *fixture) relayed() (*client.Client, *relay) {
	f.t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+f.Nodes[0].Endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	f.ok(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.ok(err)
	r, server := &relay{node: pb.NewRecorderServiceClient(conn)}, grpc.NewServer()
	pb.RegisterRecorderServiceServer(server, r)
	go func() { _ = server.Serve(listener) }() // until Stop
	f.t.Cleanup(func() {
		server.Stop()
		_ = conn.Close()
	})
	return f.Client(client.Config{Tenant: f.tenant, Endpoints: []string{listener.Addr().String()}}), r
}

func (r *relay) Session(caller pb.RecorderService_SessionServer) error {
	node, err := r.node.Session(caller.Context())
	if err != nil {
		return err
	}
	go func() {
		for frame, err := caller.Recv(); err == nil; frame, err = caller.Recv() {
			for _, call := range frame.Calls {
				if call.GetRenew() != nil {
					r.renews.Add(1)
				}
				if req := wire.AcquireOf(call); req != nil && !req.Queued {
					r.writes.Add(1)
				}
			}
			if !r.cut.Load() && node.Send(frame) != nil {
				return
			}
		}
	}()
	for {
		frame, err := node.Recv()
		if err != nil {
			return err
		}
		for _, reply := range frame.Replies {
			if token := reply.GetAcquire().GetToken(); token != 0 && r.breakAtGrant.Swap(false) {
				r.lostToken.Store(token)
				return net.ErrClosed
			} else if token != 0 {
				pulseFor(time.Duration(r.grantDelay.Swap(0)), caller)
			}
		}
		if !r.cut.Load() {
			if err := caller.Send(frame); err != nil {
				return err
			}
		}
	}
}

// pulseFor lets time pass without the silence for which a client would give its session up.
func pulseFor(length time.Duration, caller pb.RecorderService_SessionServer) {
	for began := time.Now(); time.Since(began) < length; time.Sleep(wire.Pulse / 10) {
		_ = caller.Send(&pb.SessionResponse{}) // a broken session also fails the next frame
	}
}
