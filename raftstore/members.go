package raftstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/raftstore/gossip"
)

var (
	// ErrNoSuchNode means that no member, or no running node, has the name.
	ErrNoSuchNode = errors.New("no such node")
	// ErrUnsafe means that a change of members was refused, because it could cost the quorum.
	ErrUnsafe = errors.New("refused")
)

const tendInterval = 200 * time.Millisecond

// tendMembers admits the empty nodes that the cluster lacks, and gives learners their votes.
func (l *Leadership[R]) tendMembers() {
	s := l.store
	for pace.Sleep(l.ctx, tendInterval) {
		s.reconfiguring.Lock()
		var err error
		for _, m := range s.pool.Alive() {
			if l.wanted(m) {
				err = errors.Join(err, l.admit(l.ctx, NodeID(m.ID)))
			}
		}
		for _, server := range s.servers() {
			if server.Suffrage != raft.Voter {
				err = errors.Join(err, l.promote(NodeID(server.ID)))
			}
		}
		s.reconfiguring.Unlock()
		if err != nil {
			s.cfg.Logger.Debug("a change of members must wait", "error", err)
		}
	}
}

// wanted reports whether an empty node fills a vacancy, or stands in for a wiped member.
func (l *Leadership[R]) wanted(m gossip.Member) bool {
	s, id := l.store, NodeID(m.ID)
	if _, member := s.server(id); member || m.Cluster != "" {
		return false
	}
	if namesakes := s.membersNamed(id.Name()); len(namesakes) > 0 {
		return len(l.answering(l.ctx, namesakes)) == 0
	}
	return len(s.servers()) < s.cfg.Expect
}

func (s *Store[R]) membersNamed(name string) []NodeID {
	var named []NodeID
	for _, server := range s.servers() {
		if id := NodeID(server.ID); id.Name() == name {
			named = append(named, id)
		}
	}
	return named
}

// answering returns the progress of those of the nodes that answer a probe.
func (l *Leadership[R]) answering(ctx context.Context, nodes []NodeID) map[NodeID]progress {
	var mu sync.Mutex
	var probes sync.WaitGroup
	answers := map[NodeID]progress{}
	for _, id := range nodes {
		probes.Go(func() {
			if answer, err := l.store.peers.probe(ctx, id); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[id] = answer
			}
		})
	}
	probes.Wait()
	return answers
}

// admit makes a node a learner, which has no vote and so cannot weaken the quorum.
func (l *Leadership[R]) admit(ctx context.Context, id NodeID) error {
	if _, err := l.store.peers.probe(ctx, id); err != nil {
		return fmt.Errorf("%w: %s does not answer on its Raft port: %w", ErrNoSuchNode, id.Name(), err)
	}
	l.store.cfg.Logger.Info("admitting a node", "peer", id)
	server := id.server()
	return l.reconfigure(ctx, l.store.raft.AddNonvoter(server.ID, server.Address, 0, time.Second))
}

// promote gives a learner that has caught up its vote, in place of its name's earlier lives.
func (l *Leadership[R]) promote(id NodeID) error {
	s := l.store
	answer, err := s.peers.probe(l.ctx, id)
	if err != nil || !caughtUp(answer.applied, s.Applied()) {
		return err
	}
	earlier := slices.DeleteFunc(s.membersNamed(id.Name()), func(other NodeID) bool { return other == id })
	if len(l.answering(l.ctx, earlier)) > 0 {
		return fmt.Errorf("two running nodes are named %s", id.Name())
	}
	for _, old := range earlier {
		if err := l.reconfigure(l.ctx, s.raft.RemoveServer(raft.ServerID(old), 0, time.Second)); err != nil {
			return err
		}
	}
	s.cfg.Logger.Info("a node has caught up, and gets its vote", "peer", id)
	server := id.server()
	return l.reconfigure(l.ctx, s.raft.AddVoter(server.ID, server.Address, 0, time.Second))
}

func (l *Leadership[R]) reconfigure(ctx context.Context, future raft.Future) error {
	if err := await(ctx, future); err != nil {
		return fmt.Errorf("%w: %w", ErrInDoubt, err)
	}
	// Raft takes no snapshot until some command has followed the change, which stands either way.
	_, _, _ = l.commit(&entry{}, func() {})
	return nil
}

// AddNode admits the running node of this name, and waits until it votes. It reports whether the
// node was new.
func (l *Leadership[R]) AddNode(ctx context.Context, name string) (added bool, err error) {
	s := l.store
	if added, err = l.admitNamed(ctx, name); err != nil {
		return false, err
	}
	for len(l.answering(ctx, slices.DeleteFunc(s.voters(), func(id NodeID) bool { return id.Name() != name }))) == 0 {
		if !pace.Sleep(ctx, pollInterval) || l.ctx.Err() != nil {
			return added, fmt.Errorf("%s is a member, and will vote once it has caught up", name)
		}
	}
	return added, nil
}

func (l *Leadership[R]) admitNamed(ctx context.Context, name string) (added bool, err error) {
	s := l.store
	s.reconfiguring.Lock()
	defer s.reconfiguring.Unlock()
	namesakes := s.membersNamed(name)
	if len(l.answering(ctx, namesakes)) > 0 {
		return false, nil
	}
	if len(s.servers())-len(namesakes) >= MaxVoters {
		return false, fmt.Errorf("%w: the cluster has reached its limit of %d members", ErrUnsafe, MaxVoters)
	}
	err = fmt.Errorf("%w: gossip knows no running node named %s; start it with --join, and with an empty data directory if it was ever in another cluster", ErrNoSuchNode, name)
	for _, m := range s.pool.Alive() {
		if id := NodeID(m.ID); id.Name() == name && !slices.Contains(namesakes, id) {
			if err = l.admit(ctx, id); err == nil {
				return true, nil
			}
		}
	}
	return false, err
}

// RemoveNode removes the member of this name. If that is this node, it hands over the lead and
// returns ErrNotLeader, for the call to be made again.
func (l *Leadership[R]) RemoveNode(ctx context.Context, name string) error {
	s := l.store
	s.reconfiguring.Lock()
	defer s.reconfiguring.Unlock()
	leaving := s.membersNamed(name)
	if len(leaving) == 0 {
		return fmt.Errorf("%w: no member is named %s", ErrNoSuchNode, name)
	}
	rest := slices.DeleteFunc(s.voters(), func(id NodeID) bool { return id.Name() == name })
	if len(rest) == 0 {
		return fmt.Errorf("%w: %s is the last voter, and a quorum takes at least one", ErrUnsafe, name)
	}
	if up, quorum := len(l.answering(ctx, rest)), len(rest)/2+1; up < quorum {
		return fmt.Errorf("%w: without %s, %d of %d voters would be up, and a quorum takes %d; bring back or remove the nodes that are down first", ErrUnsafe, name, up, len(rest), quorum)
	}
	if name == s.id.Name() {
		return errors.Join(ErrNotLeader, l.Transfer(ctx, ""))
	}
	for _, id := range leaving {
		if err := l.reconfigure(ctx, s.raft.RemoveServer(raft.ServerID(id), 0, time.Second)); err != nil {
			return err
		}
	}
	return nil
}
