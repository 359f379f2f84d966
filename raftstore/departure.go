package raftstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/pace"
)

// When a leader's process ends, its host closes its connections and refuses new ones. Its followers then need not
// wait for the election timeout. Silence proves nothing, so a lost host, a pause or a dead link still takes that time.

// callers knows which peers have Raft connections open to this node.
type callers struct {
	// hungUp gets a value when some peer has closed its last one.
	hungUp chan struct{}

	mu   sync.Mutex
	open map[NodeID]int
	// departed has no connection, and its port has refused one since.
	departed NodeID
}

func newCallers() *callers { return &callers{hungUp: make(chan struct{}, 1), open: map[NodeID]int{}} }

// add counts a connection, until closed is called.
func (c *callers) add(peer NodeID) (closed func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[peer]++; c.departed == peer {
		c.departed = ""
	}
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.open[peer]--; c.open[peer] == 0 {
			delete(c.open, peer)
			wake(c.hungUp)
		}
	})
}

func (c *callers) connected(peer NodeID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open[peer] > 0
}

// refusedBy notes that a peer's port has refused a connection.
func (c *callers) refusedBy(peer NodeID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[peer] == 0 {
		c.departed = peer
	}
}

func (c *callers) hasDeparted(peer NodeID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return peer != "" && c.departed == peer
}

func (s *Store[R]) departed(peer NodeID) bool { return s.peers.callers.hasDeparted(peer) }

// watchDepartures replaces each leader whose process has ended.
func (s *Store[R]) watchDepartures() {
	for {
		select {
		case <-s.peers.callers.hungUp:
		case <-s.ctx.Done():
			return
		}
		term := s.raft.CurrentTerm()
		if _, leader := s.view(); leader != "" {
			s.replace(leader, term)
		}
	}
}

// replace stands for election once the leader has departed and the other voters agree. It gives up after an election
// timeout, when watchLeader takes over.
func (s *Store[R]) replace(leader NodeID, term uint64) {
	ctx, cancel := context.WithTimeout(s.ctx, s.cfg.ElectionTimeout)
	defer cancel()
	for range pace.Retry(ctx, &pace.Backoff{First: time.Millisecond, Max: s.cfg.ElectionTimeout / 16}) {
		if !s.following(term) || s.peers.callers.connected(leader) {
			return
		}
		if !s.departed(leader) {
			// A process closes its sockets one by one, so the first try may still be accepted, and then reset.
			_, err := s.peers.probe(ctx, leader)
			if err == nil {
				return
			}
			if errors.Is(err, syscall.ECONNREFUSED) {
				s.cfg.Logger.Info("the leader has closed its connections, and its port refuses new ones", "leader", leader.Name())
				s.peers.callers.refusedBy(leader)
			}
		}
		if s.departed(leader) && s.canvass(ctx, leader, term) && s.following(term) {
			s.cfg.Logger.Info("the leader's process has ended; standing for election", "leader", leader.Name(), "term", term)
			s.transport.inbox.takeOverFrom(leader)
			return
		}
	}
}

// canvass holds a pre-vote, and reports whether a majority has granted it and no one has refused. A voter refuses
// until it has seen the leader depart too, and if it is the better candidate. So only one stands, and the vote is not split.
func (s *Store[R]) canvass(ctx context.Context, leader NodeID, term uint64) bool {
	voters := s.members().voters()
	turn := slices.Index(voters, s.id)
	var last raft.Log
	if turn < 0 || s.storage.log.GetLog(s.raft.LastIndex(), &last) != nil {
		return false
	}
	type verdict struct{ answered, granted bool }
	verdicts, asked := make(chan verdict, len(voters)), 0
	for i, voter := range voters {
		if voter == s.id || voter == leader {
			continue
		}
		req := &raft.RequestPreVoteRequest{RPCHeader: headerOf(s.id), Term: term + 1, LastLogIndex: last.Index, LastLogTerm: last.Term}
		if i < turn {
			req.LastLogIndex-- // of two equal logs, the earlier voter's is the better
		}
		asked++
		go func() {
			var resp raft.RequestPreVoteResponse
			err := s.transport.askPreVote(voter.server(), req, &resp)
			verdicts <- verdict{err == nil, resp.Granted}
		}()
	}
	// Of five voters, a second may be silent.
	granted, patience := 1, time.After(s.cfg.ElectionTimeout/4)
	for asked > 0 && (patience != nil || granted < quorum(len(voters))) {
		select {
		case v := <-verdicts:
			if asked--; v.granted {
				granted++
			} else if v.answered {
				return false
			}
		case <-patience:
			patience = nil
		case <-ctx.Done():
			return false
		}
	}
	return granted >= quorum(len(voters))
}

func headerOf(sender NodeID) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(sender), Addr: []byte(sender)}
}

// takeOverFrom has Raft stand for election at once, as if the leader had handed over.
func (in *inbox) takeOverFrom(leader NodeID) {
	in.route(raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: headerOf(leader)}, RespChan: make(chan raft.RPCResponse, 1)})
}
