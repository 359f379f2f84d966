package raftstore

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/pace"
)

const (
	pooledConns = 3
	rpcTimeout  = 3 * time.Second
	resendWait  = 50 * time.Millisecond
)

var errStalled = errors.New("this leader cannot commit, and is silent so that another can be elected")

// transportHost is what transport needs of the node.
type transportHost interface {
	// following reports whether the node is a follower in the term.
	following(term uint64) bool
	// replicating reports whether the node leads in the term, with the peer as a member.
	replicating(term uint64, peer NodeID) bool
	// stalled reports whether the node leads but has long been unable to commit.
	stalled() bool
}

// transport is Raft's network transport, with the corrections that its methods describe.
type transport struct {
	*raft.NetworkTransport
	host  transportHost
	log   *logStore
	inbox chan raft.RPC
	// preVoteRetry is how long after a refused pre-vote it is asked for again.
	preVoteRetry time.Duration
	// leaderCommit is the commit index that a leader last sent.
	leaderCommit atomic.Uint64

	ctx  context.Context
	stop context.CancelFunc
}

// Without this interface Raft would turn pre-vote off.
var _ raft.WithPreVote = (*transport)(nil)

func newTransport(host transportHost, stream raft.StreamLayer, log *logStore, logger hclog.Logger) *transport {
	t := &transport{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream:  stream,
			Logger:  logger,
			MaxPool: pooledConns,
			// Pipelining can deadlock replication, and would bypass AppendEntries below.
			MaxRPCsInFlight:         1,
			Timeout:                 rpcTimeout,
			MsgpackUseNewTimeFormat: true,
		}),
		host:  host,
		log:   log,
		inbox: make(chan raft.RPC, 4),
	}
	t.ctx, t.stop = context.WithCancel(context.Background())
	go t.relay()
	return t
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

func (t *transport) relay() {
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			if req, ok := rpc.Command.(*raft.AppendEntriesRequest); ok && req.LeaderCommitIndex > 0 {
				t.leaderCommit.Store(req.LeaderCommitIndex)
			}
			t.deliver(rpc)
		case <-t.ctx.Done():
			return
		}
	}
}

func (t *transport) deliver(rpc raft.RPC) {
	select {
	case t.inbox <- rpc:
	case <-t.ctx.Done():
	}
}

// SetHeartbeatHandler declines Raft's handler, which changes the term off Raft's own goroutine
// and can set it back. Heartbeats still must not wait behind a slow disk, so one that changes
// nothing is answered here, and Raft gets a copy in its own time. The answer only keeps the leader
// from stepping down; no read and no commit rests on it.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {
	t.NetworkTransport.SetHeartbeatHandler(func(rpc raft.RPC) {
		req, ok := rpc.Command.(*raft.AppendEntriesRequest)
		if !ok || !t.host.following(req.Term) {
			t.deliver(rpc)
			return
		}
		header := raft.RPCHeader{ProtocolVersion: req.ProtocolVersion}
		rpc.Respond(&raft.AppendEntriesResponse{RPCHeader: header, Term: req.Term, Success: true}, nil)
		select {
		case t.inbox <- raft.RPC{Command: req, RespChan: make(chan raft.RPCResponse, 1)}:
		default:
		}
	})
}

// AppendEntries holds a follower's answer back until the leader's own copy is durable; see
// logStore. It also resends by itself, because after a failure Raft backs off for up to 10 s, and
// a follower that is back would wait that long to be of use.
func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	heartbeat := req.PrevLogEntry == 0 && req.LeaderCommitIndex == 0 && len(req.Entries) == 0
	for try, began := 0, time.Now(); ; try++ {
		if t.host.stalled() {
			return errStalled
		}
		err := t.NetworkTransport.AppendEntries(id, to, req, resp)
		switch {
		case err == nil && len(req.Entries) > 0:
			return t.log.awaitDurable(req.Entries[len(req.Entries)-1].Index)
		case err != nil && try < pooledConns && time.Since(began) < resendWait:
			// When a certificate ends, so do all the pooled connections. Finding that out one
			// heartbeat at a time could cost an election.
		case err == nil, heartbeat, !pace.Sleep(t.ctx, resendWait), !t.host.replicating(req.Term, NodeID(id)):
			return err
		}
	}
}

// InstallSnapshot first waits until the follower can be reached, for the same reason.
func (t *transport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	for {
		knock := &raft.AppendEntriesRequest{RPCHeader: req.RPCHeader, Term: req.Term}
		err := t.NetworkTransport.AppendEntries(id, to, knock, new(raft.AppendEntriesResponse))
		if err == nil {
			return t.NetworkTransport.InstallSnapshot(id, to, req, resp, data)
		}
		if !pace.Sleep(t.ctx, resendWait) || !t.host.replicating(req.Term, NodeID(id)) {
			return err
		}
	}
}

func (t *transport) Close() error {
	t.stop()
	t.CloseStreams()
	return t.NetworkTransport.Close()
}
