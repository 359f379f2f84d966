package raftstore

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// caughtUpLag is how many entries a node may trail the leader and still count as caught up.
const caughtUpLag = 64

// Role is a node's part in the cluster.
type Role int

// The roles.
const (
	Outsider Role = iota
	Learner
	Follower
	Candidate
	Leader
)

// Status is a node's view of itself.
type Status struct {
	ID      NodeID
	Cluster string
	Log     LogKind
	Role    Role
	Term    uint64
	Applied uint64
	// Ready means that it votes, knows a leader, and has caught up.
	Ready bool
}

// Member is a node in Raft's configuration, or one that is running beside it.
type Member struct {
	ID NodeID
	// API is its advertised address, or "" if gossip has not found it.
	API      string
	Voter    bool
	Outsider bool
}

// Status describes this node.
func (s *Store[R]) Status() Status {
	id := s.identity()
	status := Status{ID: id.ID, Cluster: id.Cluster, Log: id.Log, Term: s.raft.CurrentTerm(), Applied: s.Applied()}
	_, leader := s.raft.LeaderWithID()
	switch self, member := s.server(s.id); {
	case !member:
		status.Role = Outsider
	case self.Suffrage != raft.Voter:
		status.Role = Learner
	case s.raft.State() == raft.Leader:
		status.Role, status.Ready = Leader, true
	case s.raft.State() == raft.Candidate:
		status.Role = Candidate
	default:
		commit := s.transport.leaderCommit.Load()
		// A hung disk stops Raft's loop, which then hears neither of the leader nor of its commits.
		listening := leader != "" && time.Since(s.raft.LastContact()) < stallLimit
		status.Role, status.Ready = Follower, listening && commit > 0 && caughtUp(status.Applied, commit)
	}
	return status
}

func caughtUp(applied, leader uint64) bool { return applied > 0 && applied+caughtUpLag >= leader }

// Cluster returns the id of the node's cluster, or "" while it has none.
func (s *Store[R]) Cluster() string { return s.identity().Cluster }

// Applied returns the index that this node's state has reached.
func (s *Store[R]) Applied() uint64 { return s.storage.applied.Load() }

// Advanced returns a channel that closes when this node next applies an entry.
func (s *Store[R]) Advanced() <-chan struct{} { return s.storage.advanced.Next() }

// Committed returns an index that is known to be committed, even if this node is behind.
func (s *Store[R]) Committed() uint64 { return max(s.Applied(), s.transport.leaderCommit.Load()) }

// Members returns the members, and then the nodes that only gossip knows.
func (s *Store[R]) Members() []Member {
	var members []Member
	for _, server := range s.servers() {
		known, _ := s.pool.Lookup(string(server.ID))
		members = append(members, Member{ID: NodeID(server.ID), API: known.API, Voter: server.Suffrage == raft.Voter})
	}
	for _, m := range s.pool.Alive() {
		if _, member := s.server(NodeID(m.ID)); !member {
			members = append(members, Member{ID: NodeID(m.ID), API: m.API, Outsider: true})
		}
	}
	return members
}

// RemoteLeader returns the current term, and the API address of its leader if that is another
// node and is known.
func (s *Store[R]) RemoteLeader() (term uint64, api string) {
	term = s.raft.CurrentTerm()
	if _, leader := s.raft.LeaderWithID(); leader != "" && NodeID(leader) != s.id {
		known, _ := s.pool.Lookup(string(leader))
		api = known.API
	}
	return term, api
}

// Changed returns a channel that closes when the leader or the term next changes.
func (s *Store[R]) Changed() <-chan struct{} { return s.changes.Next() }

// servers returns Raft's latest configuration. It does not wait for Raft's loop.
func (s *Store[R]) servers() []raft.Server {
	return s.raft.GetConfiguration().Configuration().Servers
}

func (s *Store[R]) server(id NodeID) (raft.Server, bool) {
	servers := s.servers()
	if i := slices.IndexFunc(servers, func(server raft.Server) bool { return NodeID(server.ID) == id }); i >= 0 {
		return servers[i], true
	}
	return raft.Server{}, false
}

func (s *Store[R]) voters() []NodeID {
	var voters []NodeID
	for _, server := range s.servers() {
		if server.Suffrage == raft.Voter {
			voters = append(voters, NodeID(server.ID))
		}
	}
	return voters
}

func (s *Store[R]) is(state raft.RaftState, term uint64) bool {
	// The term is read last: it only rises, so it was no higher when the state was read.
	return s.started.Load() && s.raft.State() == state && s.raft.CurrentTerm() == term
}

func (s *Store[R]) following(term uint64) bool { return s.is(raft.Follower, term) }

func (s *Store[R]) replicating(term uint64, peer NodeID) bool {
	if !s.is(raft.Leader, term) {
		return false
	}
	_, member := s.server(peer)
	return member
}

// leadsOtherVoters is called on Raft's own goroutine, so the answer holds until that call returns.
func (s *Store[R]) leadsOtherVoters() bool {
	return s.started.Load() && s.raft.State() == raft.Leader && len(s.voters()) > 1
}

func (s *Store[R]) identity() identity { return s.storage.dir.current() }

func (s *Store[R]) raftAddress(id NodeID) (string, bool) {
	member, ok := s.pool.Lookup(string(id))
	return member.Raft, ok
}
