package server

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/varroa-fleet/recorder/internal/protocol/wire"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestAPeerThatIsBackAnswersWhileItsConnectionBacksOff(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	peer := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(peer, health.NewServer())
	go func() { _ = peer.Serve(listener) }()
	defer peer.Stop()

	var back atomic.Bool
	peers := peerConns{security: []grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			if !back.Load() {
				return nil, errors.New("the peer is away")
			}
			return wire.DialTCP(ctx, address)
		}),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Hour, MaxDelay: time.Hour}}),
	}}
	defer peers.close()
	ask := func() *pb.Refusal {
		return peers.ask(listener.Addr().String(), func(conn *grpc.ClientConn) error {
			_, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
			return err
		})
	}

	if r := ask(); r.GetCode() != pb.Code_CODE_UNAVAILABLE {
		t.Fatalf("a peer that is away gave %v, want UNAVAILABLE", r)
	}
	back.Store(true)
	if r := ask(); r != nil {
		t.Errorf("a peer that is back gave %v", r)
	}
}
