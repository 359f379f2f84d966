package raftstore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

const (
	// successorPatience is how long a voter has to show that it keeps up, while writes go on.
	successorPatience = time.Second
	successorPoll     = time.Millisecond
)

// Transfer hands the lead to the named voter, or, given "", to the first that keeps up. It fails with ErrUnsafe
// unless that voter has applied everything.
//
// Raft takes no write during a transfer, and waits for a slow successor as long as it has to. So the successor is
// tried twice before Raft is told: first while writes go on, and then with writes paused, for half an election
// timeout at most.
func (l *Leadership[R]) Transfer(ctx context.Context, name string) error {
	s := l.store
	if name == s.id.Name() {
		return nil
	}
	candidates := slices.DeleteFunc(s.members().voters(), func(id NodeID) bool {
		return id == s.id || name != "" && id.Name() != name
	})
	if len(candidates) == 0 {
		return fmt.Errorf("%w: there is no other voter named %q", ErrNoSuchNode, name)
	}
	successor, err := l.findSuccessor(ctx, candidates, l.commit, successorPatience)
	if err != nil {
		return err
	}

	if !l.lockLog(ctx) {
		return ctx.Err()
	}
	defer l.unlockLog()
	if _, err := l.findSuccessor(ctx, []NodeID{successor}, l.commitLocked, s.cfg.ElectionTimeout/2); err != nil {
		return err
	}
	server := successor.server()
	if err := await(ctx, s.raft.LeadershipTransferToServer(server.ID, server.Address)); err != nil {
		return fmt.Errorf("hand the lead to %s: %w", successor.Name(), err)
	}
	return nil
}

// findSuccessor commits an empty entry, and returns the first candidate to store it and to apply all before it.
// The entry proves that the candidate's disk works now, and tells it that the earlier ones are committed.
func (l *Leadership[R]) findSuccessor(
	ctx context.Context, candidates []NodeID, commit commitFunc[R], patience time.Duration,
) (NodeID, error) {
	s := l.store
	applied := s.Applied()
	_, index, err := commit(&entry{}, func() {})
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found := make(chan NodeID, len(candidates))
	for _, id := range candidates {
		go func() {
			peer := &prober{peers: s.peers, peer: id}
			defer peer.close()
			for pause := successorPoll; ; pause = min(2*pause, pollInterval/4) {
				if s.transport.hasStored(id, l.term, index) {
					if answer, err := peer.probe(ctx); err == nil && answer.applied >= applied {
						found <- id
						return
					}
				}
				if !pace.Sleep(ctx, pause) {
					return
				}
			}
		}()
	}
	select {
	case id := <-found:
		return id, nil
	case <-l.ctx.Done():
		return "", ErrNotLeader
	case <-ctx.Done():
		return "", fmt.Errorf("%w: the next leader must be up and caught up", ErrUnsafe)
	}
}

// StepDown hands the lead to another voter, if this node has it and there is one. It returns when ctx ends, even if
// this node's disk hangs.
func (s *Store[R]) StepDown(ctx context.Context) error {
	if l := s.leadership.Load(); l != nil && l.ctx.Err() == nil && s.Voters() > 1 {
		return awaitCall(ctx, func() error { return l.Transfer(ctx, "") })
	}
	return nil
}
