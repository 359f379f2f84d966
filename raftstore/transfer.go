package raftstore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

// Transfer hands the lead to the named voter, or, given "", to the first that proves to be up and
// caught up. The entry on its way is finished first, and later commands wait for the outcome.
func (l *Leadership[R]) Transfer(ctx context.Context, name string) error {
	s := l.store
	if name == s.id.Name() {
		return nil
	}
	candidates := slices.DeleteFunc(s.voters(), func(id NodeID) bool { return id == s.id || name != "" && id.Name() != name })
	if len(candidates) == 0 {
		return fmt.Errorf("%w: there is no other voter named %q", ErrNoSuchNode, name)
	}
	successor, ok := l.firstCaughtUp(ctx, candidates)
	if !ok {
		return fmt.Errorf("%w: the next leader must be up and caught up", ErrUnsafe)
	}
	l.committing.Lock()
	defer l.committing.Unlock()
	server := successor.server()
	if err := await(ctx, s.raft.LeadershipTransferToServer(server.ID, server.Address)); err != nil {
		return fmt.Errorf("hand the lead to %s: %w", successor.Name(), err)
	}
	return nil
}

func (l *Leadership[R]) firstCaughtUp(ctx context.Context, nodes []NodeID) (NodeID, bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	found := make(chan NodeID, len(nodes))
	for _, id := range nodes {
		go func() {
			for ok := true; ok; ok = pace.Sleep(ctx, pollInterval) {
				if answer, err := l.store.peers.probe(ctx, id); err == nil && caughtUp(answer.applied, l.store.Applied()) {
					found <- id
					return
				}
			}
		}()
	}
	select {
	case id := <-found:
		return id, true
	case <-ctx.Done():
		return "", false
	}
}

// StepDown hands the lead to another voter, if this node has it and there is one.
func (s *Store[R]) StepDown(ctx context.Context) error {
	if l := s.leadership.Load(); l != nil && l.ctx.Err() == nil && len(s.voters()) > 1 {
		return l.Transfer(ctx, "")
	}
	return nil
}
