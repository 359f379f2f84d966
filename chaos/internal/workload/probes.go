package workload

import (
	"context"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/protocol/wire"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	slideInterval = 150 * time.Millisecond
	probeInterval = 50 * time.Millisecond
	probeTimeout  = 2 * time.Second
)

// slide keeps revoking one name and exporting another, so that a node that has missed a moment
// of the log has a wrong answer to give.
func (w *Workload) slide(ctx context.Context) {
	for n := 1; pace.Sleep(ctx, slideInterval); n++ {
		locks := make([]string, history.Window)
		for i := range locks {
			locks[i] = strconv.Itoa(n + i)
		}
		op := w.record(ctx, history.Op{Kind: history.Slide, Number: n}, func(ctx context.Context, _ *history.Op) error {
			_, err := w.admin.Apply(ctx, w.names.team(w.names.slider(), locks...))
			return err
		})
		if op.Outcome == history.OK {
			w.slid.Store(int64(n))
		}
	}
}

// probeNode sends grant checks to one node without waiting for the answers, so that a paused
// leader wakes to find some that were sent after its successor's first revocation. Half go through
// the client. The others are plain gRPC, since the client hangs up on a silent node.
func (w *Workload) probeNode(ctx context.Context, i int) {
	cfg := w.config(i, w.names.tenant(0), w.cfg.Endpoints[i:i+1])
	c, err := client.New(cfg)
	if err != nil {
		w.cfg.Logger.Error("cannot probe a node", "error", err)
		return
	}
	defer func() { _ = c.Close() }()
	conn, err := dialNode(cfg)
	if err != nil {
		w.cfg.Logger.Error("cannot probe a node", "error", err)
		return
	}
	defer func() { _ = conn.Close() }()
	node := pb.NewRecorderServiceClient(conn)
	viaClient := func(ctx context.Context, op *history.Op) error {
		return c.CheckGrant(ctx, client.Grant{Owner: w.names.slider(), Lock: strconv.Itoa(op.Number)})
	}
	direct := func(ctx context.Context, op *history.Op) error {
		_, err := node.CheckGrant(ctx, &pb.CheckGrantRequest{
			Caller: &pb.Caller{Tenant: cfg.Tenant},
			Owner:  w.names.slider(),
			Target: &pb.CheckGrantRequest_Lock{Lock: strconv.Itoa(op.Number)},
		})
		if refusal.From(err).GetCode() == pb.Code_CODE_CROSS_TENANT {
			return &client.Error{Code: client.ErrCrossTenant}
		}
		return err
	}
	var probes sync.WaitGroup
	defer probes.Wait()
	probes.Go(func() { w.ignoreOffers(ctx, node, i) })
	probes.Go(func() { w.probeLeaders(ctx, cfg, i) })
	for round := 0; pace.Sleep(ctx, probeInterval); round++ {
		// The name revoked last, or now and then the one exported last.
		number := int(w.slid.Load()) - 1
		if round%4 == 0 {
			number += history.Window
		}
		for _, check := range []callFunc{viaClient, direct} {
			probes.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, probeTimeout)
				defer cancel()
				w.record(ctx, history.Op{Kind: history.Probe, Actor: i, Number: number}, check)
			})
		}
	}
}

// dialNode opens a plain gRPC connection to the first endpoint.
func dialNode(cfg client.Config) (*grpc.ClientConn, error) {
	if cfg.Dial == nil {
		cfg.Dial = wire.DialTCP
	}
	var security []grpc.DialOption
	if cfg.TLS != nil {
		security = append(security, wire.TLS(cfg.TLS, nil))
	}
	return wire.Dial(cfg.Endpoints[0], cfg.Dial, security...)
}
