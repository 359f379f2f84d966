package raftstore

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/raftstore/gossip"
)

// parseMembers reads ids such as "a@1", each followed by "-" if it is down, and by "?" if it is a learner.
func parseMembers(text string) (m membership, answering countAnswering) {
	var down []NodeID
	for word := range strings.FieldsSeq(text) {
		server := NodeID(strings.TrimRight(word, "-?")).server()
		if strings.Contains(word, "?") {
			server.Suffrage = raft.Nonvoter
		}
		if strings.Contains(word, "-") {
			down = append(down, NodeID(server.ID))
		}
		m = append(m, server)
	}
	return m, func(nodes []NodeID) int {
		return len(slices.DeleteFunc(slices.Clone(nodes), func(id NodeID) bool { return slices.Contains(down, id) }))
	}
}

func TestWhichNodesAreAdmittedUnasked(t *testing.T) {
	for _, c := range []struct {
		why, members string
		node         gossip.Member
		want         bool
	}{
		{"a vacancy", "a@1 b@1", gossip.Member{ID: "c@1"}, true},
		{"a full cluster", "a@1 b@1 c@1", gossip.Member{ID: "d@1"}, false},
		{"a member that is down is no vacancy", "a@1 b@1 c@1-", gossip.Member{ID: "d@1"}, false},
		{"a wiped member", "a@1 b@1 c@1-", gossip.Member{ID: "c@2"}, true},
		{"a namesake of a running member", "a@1 b@1", gossip.Member{ID: "b@2"}, false},
		{"a node that was removed", "a@1 b@1", gossip.Member{ID: "c@1", Cluster: "ours"}, false},
		{"a learner", "a@1 b@1?", gossip.Member{ID: "b@1"}, false},
	} {
		if m, answering := parseMembers(c.members); m.wants(c.node, 3, answering) != c.want {
			t.Errorf("%s: want %t", c.why, c.want)
		}
	}
}

func TestARemovalMustLeaveAQuorum(t *testing.T) {
	for members, want := range map[string]error{
		"a@1 b@1 c@1":           nil,
		"a@1- b@1 c@1":          nil,
		"a@1 b@1 c@1-":          ErrUnsafe,
		"a@1 b@1 c@1- d@1?":     ErrUnsafe,
		"a@1 b@1 c@1 d@1 e@1-":  nil,
		"a@1 b@1 c@1 d@1- e@1-": ErrUnsafe,
		"a@1 b@1?":              ErrUnsafe,
		"b@1 c@1":               ErrNoSuchNode,
	} {
		m, answering := parseMembers(members)
		if err := m.checkRemoval("a", answering); !errors.Is(err, want) {
			t.Errorf("removing a from %s gave %v, want %v", members, err, want)
		}
	}
}

func TestALearnerReplacesOnlyIncarnationsThatAreDown(t *testing.T) {
	m, answering := parseMembers("a@1 b@1 c@1- c@2?- c@3?")
	if former, err := m.replacedBy("c@3", answering); err != nil || !slices.Equal(former, []NodeID{"c@1", "c@2"}) {
		t.Errorf("c@3 replaces %v, %v", former, err)
	}
	_, err := m.replacedBy("c@2", answering)
	expectError(t, err, "two running nodes are named c")
}

func TestAFullClusterStillAdmitsAWipedMember(t *testing.T) {
	var m membership
	for i := range MaxVoters {
		m = append(m, NodeID(fmt.Sprint("n", i, "@1")).server())
	}
	must(t, m.checkAdmission("n0"))
	must(t, m[1:].checkAdmission("another"))
	expectError(t, m.checkAdmission("another"), "limit of 9 members")
}
