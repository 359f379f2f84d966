package raftstore

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/raftstore/gossip"
)

// MaxVoters bounds a cluster's size.
const MaxVoters = 9

var (
	// ErrNoSuchNode means that no member, or no running node, has the name.
	ErrNoSuchNode = errors.New("no such node")
	// ErrUnsafe means that a change of members was refused, because it could cost the quorum.
	ErrUnsafe = errors.New("refused")
)

func quorum(voters int) int { return voters/2 + 1 }

// membership is Raft's configuration. Its methods decide which changes are safe, and members.go makes them.
type membership []raft.Server

// countAnswering returns how many of the nodes are up.
type countAnswering func(nodes []NodeID) int

func (m membership) where(keep func(raft.Server) bool) []NodeID {
	ids := make([]NodeID, 0, len(m))
	for _, server := range m {
		if keep(server) {
			ids = append(ids, NodeID(server.ID))
		}
	}
	return ids
}

func (m membership) voters() []NodeID {
	return m.where(func(s raft.Server) bool { return s.Suffrage == raft.Voter })
}

// learners are the members that get the log, and have no vote yet.
func (m membership) learners() []NodeID {
	return m.where(func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}

// named returns more than one member while a wiped node takes the place of its former self.
func (m membership) named(name string) []NodeID {
	return m.where(func(s raft.Server) bool { return NodeID(s.ID).Name() == name })
}

func (m membership) has(id NodeID) bool {
	return slices.ContainsFunc(m, func(s raft.Server) bool { return NodeID(s.ID) == id })
}

func (m membership) votes(id NodeID) bool { return slices.Contains(m.voters(), id) }

// wants reports whether a node is admitted without being asked for. It must be empty, and either stand in for a
// member of its name that is down, or fill a vacancy.
func (m membership) wants(node gossip.Member, size int, answering countAnswering) bool {
	id := NodeID(node.ID)
	if m.has(id) || node.Cluster != "" {
		return false
	}
	if namesakes := m.named(id.Name()); len(namesakes) > 0 {
		return answering(namesakes) == 0
	}
	return len(m) < size
}

// checkAdmission refuses a name for which there is no room.
func (m membership) checkAdmission(name string) error {
	if len(m)-len(m.named(name)) >= MaxVoters {
		return fmt.Errorf("%w: the cluster has reached its limit of %d members", ErrUnsafe, MaxVoters)
	}
	return nil
}

// replacedBy returns the members that must leave before a learner gets its vote: its former incarnations.
func (m membership) replacedBy(learner NodeID, answering countAnswering) ([]NodeID, error) {
	former := slices.DeleteFunc(m.named(learner.Name()), func(id NodeID) bool { return id == learner })
	if answering(former) > 0 {
		return nil, fmt.Errorf("two running nodes are named %s", learner.Name())
	}
	return former, nil
}

// checkRemoval refuses to remove a name if the voters that are left would have no quorum.
func (m membership) checkRemoval(name string, answering countAnswering) error {
	if len(m.named(name)) == 0 {
		return fmt.Errorf("%w: no member is named %s", ErrNoSuchNode, name)
	}
	rest := slices.DeleteFunc(m.voters(), func(id NodeID) bool { return id.Name() == name })
	if len(rest) == 0 {
		return fmt.Errorf("%w: %s is the last voter, and a quorum takes at least one", ErrUnsafe, name)
	}
	if up := answering(rest); up < quorum(len(rest)) {
		return fmt.Errorf("%w: without %s, %d of %d voters would be up, and a quorum takes %d; "+
			"bring back or remove the nodes that are down first", ErrUnsafe, name, up, len(rest), quorum(len(rest)))
	}
	return nil
}
