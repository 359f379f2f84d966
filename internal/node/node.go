// Package node puts one recorder node together: its store, its state machine, its two servers,
// and the loops that flush the state and watch the disk.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/identity"
	"github.com/varroa-fleet/recorder/internal/node/clock"
	"github.com/varroa-fleet/recorder/internal/node/diskspace"
	"github.com/varroa-fleet/recorder/internal/node/server"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/version"
	"github.com/varroa-fleet/recorder/raftstore"
	"github.com/varroa-fleet/recorder/raftstore/gossip"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	checkInterval = 100 * time.Millisecond
	// stopGrace bounds the handing over of the lead, and then the wait for calls in progress.
	stopGrace = 2 * time.Second
)

type node struct {
	logger  *slog.Logger
	disk    *diskspace.Guard
	machine *fsm.Machine
	store   *raftstore.Store[fsm.Result]
	server  *server.Server
	health  *health.Server
	grpc    *grpc.Server
	http    *http.Server
	metrics *nodeMetrics
	stopWeb func()
	file    *stateFile

	// listen is the gRPC address.
	listen string
	// certs and auth are nil with --insecure.
	certs      *certs.Source
	auth       *identity.Authenticator
	gossipKeys *gossip.Keys
}

// Run serves until ctx ends, and then hands over the lead and closes the files. After an error
// the process must exit: what failed may still be running. cfg must be complete.
func Run(ctx context.Context, cfg Config, logger *slog.Logger) error {
	limits, err := currentLimits()
	if err != nil {
		return err
	}
	apiListener, err := new(net.ListenConfig).Listen(ctx, "tcp", cfg.Listen)
	if err != nil {
		return fmt.Errorf("open the gRPC port: %w", err)
	}
	defer func() { _ = apiListener.Close() }()
	httpListener, err := new(net.ListenConfig).Listen(ctx, "tcp", cfg.HTTPListen)
	if err != nil {
		return fmt.Errorf("open the HTTP port: %w", err)
	}
	defer func() { _ = httpListener.Close() }()

	apiListener = shareGRPCPort(apiListener, limits.grpc, logger)
	httpListener = limitPort("http", limits.http, logger)(httpListener)

	n, err := open(cfg, limits, logger)
	if err != nil {
		return err
	}
	status := n.store.Status()
	logger.Info("started", "version", version.String(), "incarnation", status.ID.Incarnation(), "log_store", status.Log, "applied", status.Applied,
		"grpc", cfg.Listen, "raft", cfg.RaftListen, "gossip", cfg.GossipListen, "http", cfg.HTTPListen, "tls", !cfg.Insecure)

	var loops sync.WaitGroup
	loops.Go(func() { n.failOn(n.grpc.Serve(apiListener), grpc.ErrServerStopped) })
	loops.Go(func() { n.failOn(n.http.Serve(n.secureHTTP(httpListener)), http.ErrServerClosed) })
	loops.Go(func() { n.failOn(n.file.flush(ctx), nil) })
	loops.Go(func() { n.file.compact(ctx) })
	loops.Go(func() {
		pace.Every(ctx, checkInterval, func() { n.failOn(n.followFormat(cfg.MaxFormat), nil) })
	})
	loops.Go(func() { pace.Every(ctx, checkInterval, n.disk.Check) })
	loops.Go(func() { pace.Every(ctx, checkInterval, n.reportHealth) })
	loops.Go(func() { pace.Every(ctx, certs.ReloadInterval, n.reloadCredentials) })
	loops.Go(func() { n.metrics.run(ctx, n) })
	select {
	case err := <-n.store.Failed():
		return fmt.Errorf("this node cannot safely go on: %w", err)
	case <-ctx.Done():
	}
	n.stopServing(context.WithoutCancel(ctx))
	loops.Wait()
	return errors.Join(n.followFormat(cfg.MaxFormat), n.store.Close())
}

func open(cfg Config, limits connectionLimits, logger *slog.Logger) (*node, error) {
	n := &node{logger: logger, disk: diskspace.New(cfg.DataDir, cfg.MinFreeDisk, logger), health: health.NewServer(), metrics: newMetrics(cfg)}
	n.listen = cfg.Listen
	if err := n.openSecurity(cfg); err != nil {
		return nil, err
	}
	// Before the first write, which may need the reserve.
	n.disk.Check()
	agreed := clock.New(wallClock)
	var err error
	n.store, err = raftstore.Open(raftstore.Config[fsm.Result]{
		Name:            cfg.ID,
		Dir:             cfg.DataDir,
		Log:             cfg.LogStore,
		OpenMachine:     n.openMachine,
		RaftListen:      cfg.RaftListen,
		RaftAdvertise:   cfg.RaftAdvertise,
		GossipListen:    cfg.GossipListen,
		GossipAdvertise: cfg.GossipAdvertise,
		APIAdvertise:    cfg.Advertise,
		Join:            cfg.Join,
		Expect:          cfg.BootstrapExpect,
		Security:        raftstore.Security{Certs: n.certs, GossipKeys: n.gossipKeys, Refused: n.refusedOn("raft")},
		LimitRaft:       limitPort("raft", limits.raft, logger),
		LimitGossip:     limitPort("gossip", limits.gossip, logger),
		ElectionTimeout: cfg.ElectionTimeout,
		SnapshotBytes:   int64(cfg.SnapshotBytes),
		MaySnapshot:     n.disk.Fits,
		Timers:          n.metrics.Timers(),
		Now:             agreed.Now,
		Logger:          logger,
	})
	if err != nil {
		return nil, err
	}
	if err := n.followFormat(cfg.MaxFormat); err != nil {
		return nil, errors.Join(err, n.store.Close())
	}
	n.disk.Check()
	n.file = &stateFile{store: n.machine.File(), disk: n.disk, limit: cfg.MaxStateSize, logger: logger}
	serving, dialing := n.grpcSecurity()
	n.server = server.New(server.Config{
		Auth: n.auth, PeerSecurity: dialing,
		Store: n.store, Machine: n.machine, Policy: cfg.Policy, MaxFormat: cfg.MaxFormat, DiskProblem: n.file.problem,
		Refused: n.metrics.refused, Clock: agreed, Logger: logger,
	})
	n.grpc = n.server.GRPC(serving...)
	n.reportHealth()
	grpc_health_v1.RegisterHealthServer(n.grpc, n.health)
	reflection.Register(n.grpc)
	mux := n.routes(cfg.Pprof)
	n.metrics.mount(mux, n)
	if n.stopWeb, err = n.mountWeb(mux, cfg); err != nil {
		return nil, err
	}
	n.http = n.httpServer(mux)
	return n, nil
}

func (n *node) failOn(err, expected error) {
	if err != nil && !errors.Is(err, expected) {
		n.store.Fail(err)
	}
}

func (n *node) reportHealth() {
	status := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if n.store.Status().Ready && n.server.Successor() == "" {
		status = grpc_health_v1.HealthCheckResponse_SERVING
	}
	for _, service := range []string{"", pb.RecorderService_ServiceDesc.ServiceName, pb.ClusterService_ServiceDesc.ServiceName} {
		n.health.SetServingStatus(service, status)
	}
}

// stopServing hands over the lead first, so that the calls in progress can finish on the next
// leader.
func (n *node) stopServing(ctx context.Context) {
	n.logger.Info("stopping")
	n.health.Shutdown()
	ctx, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	if err := n.store.StepDown(ctx); err != nil {
		n.logger.Warn("could not hand over the lead", "error", err)
	}
	n.stopWeb()
	n.server.Drain()
	defer time.AfterFunc(stopGrace, n.grpc.Stop).Stop()
	n.grpc.GracefulStop()
	n.server.Close()
	_ = n.http.Close()
}

// wallClock is the one place where a node reads the time of day, with no monotonic reading. Package
// clock checks it against the other nodes' before it dates a row.
func wallClock() time.Time { return time.Now().Round(0) }
