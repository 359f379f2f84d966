package node

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/internal/node/clock"
	"github.com/varroa-fleet/recorder/internal/node/server"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// embeddedElectionTimeout sets how soon the node elects itself, and how often it wakes while idle.
const embeddedElectionTimeout = 20 * time.Millisecond

// RunEmbedded is Run for a cluster of one inside a test's process. It has the default settings, believes every caller
// as with --insecure, and logs nothing. It serves only gRPC, on api, and writes only its state file, into dir.
func RunEmbedded(ctx context.Context, dir string, api net.Listener) error {
	defer func() { _ = api.Close() }()
	cfg, agreed := Defaults(), clock.New(wallClock)
	n := &node{logger: slog.New(slog.DiscardHandler)}
	var err error
	n.store, err = raftstore.OpenAlone(raftstore.Config[fsm.Result]{
		Name:            "embedded",
		Dir:             dir,
		OpenMachine:     n.openMachine,
		APIAdvertise:    api.Addr().String(),
		ElectionTimeout: embeddedElectionTimeout,
		SnapshotBytes:   int64(cfg.SnapshotBytes),
		MaySnapshot:     func(uint64) bool { return true },
		Now:             agreed.Now,
		Logger:          n.logger,
	})
	if err != nil {
		return err
	}
	n.file = &stateFile{store: n.machine.File()}
	n.server = server.New(server.Config{
		Store: n.store, Machine: n.machine, Policy: cfg.Policy, MaxFormat: cfg.MaxFormat,
		DiskProblem: func() string { return "" }, Refused: func(pb.Code) {}, Clock: agreed, Logger: n.logger,
	})
	n.grpc = n.server.GRPC()

	var loops sync.WaitGroup
	loops.Go(func() { n.failOn(n.grpc.Serve(api), grpc.ErrServerStopped) })
	loops.Go(func() { n.failOn(n.file.flush(ctx), nil) })
	select {
	case err := <-n.store.Failed():
		// Raft may be parked for good, so closing the store could hang.
		return err
	case <-ctx.Done():
	}
	n.server.Drain()
	n.grpc.Stop()
	n.server.Close()
	loops.Wait()
	return n.store.Close()
}
