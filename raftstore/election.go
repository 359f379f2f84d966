package raftstore

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/pace"
)

// Left alone, Raft replaces a dead leader in about three election timeouts. A follower looks at
// its last contact only every one to two timeouts; it refuses pre-votes until it has; and a
// candidate that was refused waits one to two timeouts more. The two remedies here change only
// when Raft looks and asks, never what it decides.

// watchLeader makes a follower look as soon as its leader has been silent for a timeout. Voters
// take turns, a sixteenth of a timeout apart, so that they do not split the vote.
func (s *Store[R]) watchLeader() {
	timeout := s.cfg.ElectionTimeout
	for wait := timeout; pace.Sleep(s.ctx, wait); {
		_, leader := s.raft.LeaderWithID()
		rivals := slices.DeleteFunc(s.voters(), func(id NodeID) bool { return id == NodeID(leader) })
		turn := timeout / 16 * time.Duration(max(slices.Index(rivals, s.id), 0))
		if wait = time.Until(s.raft.LastContact().Add(timeout + turn)); wait > 0 {
			continue
		}
		wait = timeout / 4
		if leader != "" && s.raft.State() == raft.Follower {
			// Raft looks whenever its timeout is lowered.
			_ = s.reload(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout = timeout + 1; c.ElectionTimeout = timeout + 1 })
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
func (t *transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	ask := func() error { return t.NetworkTransport.RequestPreVote(id, to, req, resp) }
	if err := pastStale(ask); err != nil || resp.Granted || resp.Term > req.Term || !pace.Sleep(t.ctx, t.preVoteRetry) {
		return err
	}
	return pastStale(ask)
}

func (t *transport) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return pastStale(func() error { return t.NetworkTransport.RequestVote(id, to, req, resp) })
}

// pastStale repeats a call that fails at once. Followers seldom call each other, so the pooled
// connections may date from before the peer's restart, and each would cost a whole election.
func pastStale(call func() error) error {
	began := time.Now()
	err := call()
	for i := 0; i < pooledConns && err != nil && time.Since(began) < resendWait; i++ {
		err = call()
	}
	return err
}
