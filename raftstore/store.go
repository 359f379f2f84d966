// Package raftstore replicates a state machine with Raft: it starts a node, finds its peers,
// commits commands, confirms reads, takes snapshots and manages the members. It knows nothing of
// what the commands mean.
package raftstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/notify"
	"github.com/varroa-fleet/recorder/raftstore/gossip"
)

// Config configures a Store.
type Config[R any] struct {
	// Name is the node's name among its peers.
	Name string
	Dir  string
	// Log is the kind of log. Empty means the kind that Dir has, or LogBolt for a new one.
	Log         LogKind
	OpenMachine OpenMachine[R]

	// RaftListen and GossipListen are addresses to bind. The Advertise addresses are those that
	// peers use; APIAdvertise is only passed on to them.
	RaftListen, RaftAdvertise     string
	GossipListen, GossipAdvertise string
	APIAdvertise                  string
	// Join lists gossip addresses of peers.
	Join []string
	// Expect is how many empty nodes found a cluster together, and how many members a cluster
	// admits without being asked to.
	Expect int
	Security

	ElectionTimeout time.Duration
	// SnapshotBytes is how much log is written between snapshots, unless the state is far larger.
	SnapshotBytes int64
	// MaySnapshot reports whether the disk has room for one of about this many bytes.
	MaySnapshot func(bytes uint64) bool
	Timers      Timers
	// Now is the wall clock.
	Now    func() time.Time
	Logger *slog.Logger
}

// Store is one node of the cluster.
type Store[R any] struct {
	cfg       Config[R]
	id        NodeID
	storage   *storage[R]
	snapshots *snapshotFiles
	pool      *gossip.Pool
	peers     *peers
	transport *transport
	raft      *raft.Raft

	// started is set once raft is, for callbacks that Raft's own goroutines make.
	started    atomic.Bool
	leadership atomic.Pointer[Leadership[R]]
	changes    notify.Signal
	failed     chan error
	// reconfiguring lets one change of members happen at a time.
	reconfiguring sync.Mutex
	reloading     sync.Mutex

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open opens the data directory and joins the network. The node then follows and votes, but it
// commits nothing as a leader until Run.
func Open[R any](cfg Config[R]) (_ *Store[R], err error) {
	s := &Store[R]{cfg: cfg, failed: make(chan error, 1)}
	s.ctx, s.stop = context.WithCancel(context.Background())
	var undo []func() error
	defer func() {
		for i := len(undo) - 1; err != nil && i >= 0; i-- {
			_ = undo[i]()
		}
	}()

	dir, err := lockDataDir(cfg.Dir)
	if err != nil {
		return nil, err
	}
	undo = append(undo, dir.close)
	if err := dir.adopt(cfg.Name, cfg.Log); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(s.ctx, "tcp", cfg.RaftListen)
	if err != nil {
		return nil, fmt.Errorf("open the Raft port: %w", err)
	}
	undo = append(undo, listener.Close)
	logger := raftLogger(cfg.Logger)
	if s.storage, err = openStorage(dir, dir.path(stateFile), cfg.OpenMachine, logger); err != nil {
		return nil, err
	}
	undo = append(undo, s.storage.close)
	s.id = dir.current().ID
	log := s.storage.log
	log.synced = cfg.Timers.Sync
	s.storage.fail, log.fail, log.mayOverlap = s.Fail, s.Fail, s.leadsOtherVoters

	if s.pool, err = s.startGossip(); err != nil {
		return nil, err
	}
	undo = append(undo, s.pool.Close)
	s.peers = newPeers(s, listener, cfg.Security)
	s.transport = newTransport(s, s.peers, log, logger)
	s.transport.preVoteRetry = cfg.ElectionTimeout / 4
	undo = append(undo, s.transport.Close)

	conf := s.raftConfig()
	conf.Logger = logger
	s.snapshots = &snapshotFiles{SnapshotStore: s.storage.snapshots, dir: dir.path(snapshotDir)}
	if s.raft, err = raft.NewRaft(conf, s.storage, log, log, s.snapshots, s.transport); err != nil {
		return nil, fmt.Errorf("start Raft: %w", err)
	}
	s.started.Store(true)
	s.peers.start()
	return s, nil
}

func (s *Store[R]) raftConfig() *raft.Config {
	conf := raft.DefaultConfig()
	conf.LocalID = raft.ServerID(s.id)
	conf.HeartbeatTimeout = s.cfg.ElectionTimeout
	conf.ElectionTimeout = s.cfg.ElectionTimeout
	// Only a matter of stepping down in good time: no read relies on a leader's lease.
	conf.LeaderLeaseTimeout = s.cfg.ElectionTimeout
	conf.MaxAppendEntries = 32
	conf.ShutdownOnRemove = false
	conf.NoLegacyTelemetry = true
	// storage.catchUp restores only when the state file needs it.
	conf.NoSnapshotRestoreOnStart = true
	// takeSnapshots decides by bytes, since an entry may hold one command or thousands.
	conf.SnapshotThreshold = math.MaxUint64
	return conf
}

func (s *Store[R]) startGossip() (*gossip.Pool, error) {
	id := s.identity()
	return gossip.Start(gossip.Config{
		Self: gossip.Member{
			ID: string(id.ID), Boot: id.Boot, Cluster: id.Cluster, Founders: id.Founders,
			API: s.cfg.APIAdvertise, Raft: s.cfg.RaftAdvertise,
		},
		Listen:    s.cfg.GossipListen,
		Advertise: s.cfg.GossipAdvertise,
		Join:      s.cfg.Join,
		Expect:    s.cfg.Expect,
		Keys:      s.cfg.GossipKeys,
		Logger:    s.cfg.Logger,
	})
}

// Run starts the node's background work. Each time the node wins a term, lead is called once the
// state holds all earlier terms. It must return soon after the leadership's context ends, and the
// next call waits for that.
func (s *Store[R]) Run(lead func(*Leadership[R])) {
	s.pool.Search(true)
	s.running.Go(s.bootstrap)
	s.running.Go(s.takeSnapshots)
	s.running.Go(s.watchLeader)
	s.running.Go(func() { s.watchLeadership(lead) })
}

// Fail reports a fault after which the node must not go on.
func (s *Store[R]) Fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// Failed delivers the first such fault. The process should then exit without Close.
func (s *Store[R]) Failed() <-chan error { return s.failed }

// Close stops the node and closes its files.
func (s *Store[R]) Close() error {
	s.stop()
	// Leaders' loops end first: a future that is pending when Raft shuts down may never resolve.
	s.running.Wait()
	shutdown := s.raft.Shutdown()
	// Closing the transport frees goroutines that the shutdown waits for.
	err := s.transport.Close()
	return errors.Join(err, shutdown.Error(), s.pool.Close(), s.storage.close(), s.storage.dir.close())
}

// await waits for a Raft future, or for ctx.
func await(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
