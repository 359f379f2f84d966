package raftstore

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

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
	inboxHost
	// leading reports whether the node leads in the term.
	leading(term uint64) bool
	// stalled reports whether the node leads but has long been unable to commit.
	stalled() bool
}

// transport is Raft's network transport, with the corrections that its methods describe.
type transport struct {
	*raft.NetworkTransport
	host            transportHost
	log             *logStore
	inbox           *inbox
	electionTimeout time.Duration

	mu sync.Mutex
	// acked has the last entry that each follower said it had stored. Raft keeps the same, but does not tell.
	acked map[NodeID]position

	ctx  context.Context
	stop context.CancelFunc
}

// Without this interface Raft would turn pre-vote off.
var _ raft.WithPreVote = (*transport)(nil)

func newTransport(
	host transportHost, stream raft.StreamLayer, log *logStore, snapshots *snapshotStore, conf *raft.Config,
) *transport {
	t := &transport{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream:  stream,
			Logger:  conf.Logger,
			MaxPool: pooledConns,
			// Pipelining can deadlock replication, and would bypass AppendEntries below.
			MaxRPCsInFlight:         1,
			Timeout:                 rpcTimeout,
			MsgpackUseNewTimeFormat: true,
		}),
		host:            host,
		log:             log,
		electionTimeout: conf.ElectionTimeout,
		acked:           map[NodeID]position{},
	}
	t.ctx, t.stop = context.WithCancel(context.Background())
	t.inbox = newInbox(t.ctx, host, snapshots)
	go t.inbox.receive(t.NetworkTransport.Consumer())
	return t
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox.toRaft }

// SetHeartbeatHandler declines Raft's handler, which changes the term off Raft's own goroutine and can set it back.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {
	t.NetworkTransport.SetHeartbeatHandler(t.inbox.heartbeat)
}

// AppendEntries holds a follower's answer back until the leader's own copy is durable; see
// logStore. It also resends by itself, because after a failure Raft backs off for up to 10 s, and
// a follower that is back would wait that long to be of use.
//
// It sends nothing for a term that is over. Raft may build such a request while the next leader rewrites the log,
// and so mix the entries of two histories.
func (t *transport) AppendEntries(
	id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	send := func() error {
		if !t.host.leading(req.Term) {
			return ErrNotLeader
		}
		if t.host.stalled() {
			return errStalled
		}
		return t.NetworkTransport.AppendEntries(id, to, req, resp)
	}
	heartbeat := req.PrevLogEntry == 0 && req.LeaderCommitIndex == 0 && len(req.Entries) == 0
	err := retryStaleConns(send)
	for err != nil && !heartbeat && !errors.Is(err, errStalled) && t.awaitResend(req.Term, NodeID(id)) {
		err = send()
	}
	if err != nil || len(req.Entries) == 0 {
		return err
	}
	last := req.Entries[len(req.Entries)-1]
	if resp.Success {
		t.mu.Lock()
		t.acked[NodeID(id)] = position{last.Index, req.Term}
		t.mu.Unlock()
	}
	return t.log.awaitDurable(last.Index)
}

// hasStored reports whether a follower has told this node, as the leader of a term, that it has an entry.
func (t *transport) hasStored(follower NodeID, term, index uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	acked := t.acked[follower]
	return acked.Term == term && acked.Index >= index
}

// awaitResend pauses, and reports whether the follower should then be called again.
func (t *transport) awaitResend(term uint64, follower NodeID) bool {
	return pace.Sleep(t.ctx, resendWait) && t.host.leading(term) && t.host.members().has(follower)
}

// retryStaleConns repeats a call that fails at once. The pooled connections may all date from before the peer's
// restart, or from a certificate that has ended. To find that out one call at a time could cost an election.
func retryStaleConns(call func() error) error {
	began := time.Now()
	err := call()
	for i := 0; i < pooledConns && err != nil && time.Since(began) < resendWait; i++ {
		err = call()
	}
	return err
}

// InstallSnapshot first waits until the follower can be reached, so that Raft does not back off.
func (t *transport) InstallSnapshot(
	id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse,
	data io.Reader,
) error {
	for {
		heartbeat := &raft.AppendEntriesRequest{RPCHeader: req.RPCHeader, Term: req.Term}
		err := t.NetworkTransport.AppendEntries(id, to, heartbeat, new(raft.AppendEntriesResponse))
		if err == nil {
			return t.NetworkTransport.InstallSnapshot(id, to, req, resp, data)
		}
		if !t.awaitResend(req.Term, NodeID(id)) {
			return err
		}
	}
}

// TimeoutNow gives up after an election timeout, because Raft takes no write until it returns.
func (t *transport) TimeoutNow(
	id raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse,
) error {
	ctx, cancel := context.WithTimeout(t.ctx, t.electionTimeout)
	defer cancel()
	return awaitCall(ctx, func() error {
		return t.NetworkTransport.TimeoutNow(id, to, req, new(raft.TimeoutNowResponse))
	})
}

func (t *transport) Close() error {
	t.stop()
	t.CloseStreams()
	return t.NetworkTransport.Close()
}
