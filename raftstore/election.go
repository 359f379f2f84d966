package raftstore

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/pace"
)

// Left alone, Raft replaces a dead leader in about three election timeouts. A follower checks its last contact only
// every one to two timeouts; it refuses pre-votes until it has; and a candidate that was refused waits one to two
// timeouts more. The two remedies here change only when Raft checks and asks, never what it decides.

// electionDelay returns how long after a leader's last word a voter stands for election. The voters take turns, a
// sixteenth of a timeout apart, so that they seldom split the vote.
func electionDelay(timeout time.Duration, voters []NodeID, leader, self NodeID) time.Duration {
	rivals := slices.DeleteFunc(slices.Clone(voters), func(id NodeID) bool { return id == leader })
	turn := max(slices.Index(rivals, self), 0)
	return timeout + timeout/16*time.Duration(turn)
}

// watchLeader makes a follower check its last contact as soon as its electionDelay has passed.
func (s *Store[R]) watchLeader() {
	timeout := s.cfg.ElectionTimeout
	for wait := timeout; pace.Sleep(s.ctx, wait); {
		_, leader := s.raft.LeaderWithID()
		delay := electionDelay(timeout, s.members().voters(), NodeID(leader), s.id)
		wait = time.Until(s.raft.LastContact().Add(delay))
		if wait > 0 {
			continue
		}
		wait = timeout / 4
		if leader != "" && s.raft.State() == raft.Follower {
			// Raft checks whenever its timeout is lowered.
			_ = s.reload(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout, c.ElectionTimeout = timeout+1, timeout+1 })
			_ = s.reload(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout = timeout })
		}
	}
}

func (s *Store[R]) reload(change func(*raft.ReloadableConfig)) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	settings := s.raft.ReloadableConfig()
	change(&settings)
	return s.raft.ReloadConfig(settings)
}

// RequestPreVote asks a second time after a refusal. By then the voter has had its own turn, and
// has either won it or given up on the old leader.
func (t *transport) RequestPreVote(
	id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse,
) error {
	voter := raft.Server{ID: id, Address: to}
	if err := t.askPreVote(voter, req, resp); err != nil {
		return err
	}
	if resp.Granted || resp.Term > req.Term {
		return nil
	}
	if !pace.Sleep(t.ctx, t.electionTimeout/4) {
		return nil
	}
	return t.askPreVote(voter, req, resp)
}

func (t *transport) askPreVote(voter raft.Server, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return retryStaleConns(func() error { return t.NetworkTransport.RequestPreVote(voter.ID, voter.Address, req, resp) })
}

func (t *transport) RequestVote(
	id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse,
) error {
	return retryStaleConns(func() error { return t.NetworkTransport.RequestVote(id, to, req, resp) })
}
