package raftstore

import (
	"slices"
	"testing"
)

// numberedReads adds reads to a quorum, and tells which of them each release answers.
type numberedReads struct {
	readQuorum
	answered []uint64
}

func (r *numberedReads) arrive(count int) {
	for range count {
		number := r.arrived + 1
		r.add(func(error) { r.answered = append(r.answered, number) })
	}
}

func (r *numberedReads) expect(t *testing.T, voters []NodeID, want ...uint64) {
	t.Helper()
	r.answered = nil
	for _, done := range r.release("a", voters) {
		done(nil)
	}
	if !slices.Equal(r.answered, want) {
		t.Errorf("with %v of %v, the reads %v were answered, want %v", r.peerAck, voters, r.answered, want)
	}
}

func TestAReadNeedsAMajorityOfAcks(t *testing.T) {
	all := []NodeID{"a", "b", "c", "d", "e"}
	for size, peersNeeded := range map[int]int{1: 0, 2: 1, 3: 1, 4: 2, 5: 2} {
		var r numberedReads
		r.arrive(2)
		for _, peer := range all[1 : 1+peersNeeded] {
			r.expect(t, all[:size])
			r.ack(peer, 2)
		}
		r.expect(t, all[:size], 1, 2)
		r.expect(t, all[:size])
	}
}

func TestAnAckCountsOnlyForReadsThatCameBeforeItsQuestion(t *testing.T) {
	voters := []NodeID{"a", "b", "c"}
	var r numberedReads
	if _, needed := r.unacked("b"); needed {
		t.Error("a peer is asked although no read waits")
	}
	r.arrive(1)
	upTo, _ := r.unacked("b")
	r.arrive(1)
	r.ack("b", upTo)
	r.expect(t, voters, 1)
	if upTo, needed := r.unacked("b"); !needed || upTo != 2 {
		t.Errorf("for the second read, unacked gives %d, %t", upTo, needed)
	}
	r.ack("c", 2)
	r.ack("c", 1) // from a poller that was stopped
	r.expect(t, voters, 2)
}

func TestOnlyVotersAck(t *testing.T) {
	var r numberedReads
	r.arrive(1)
	r.ack("removed", 1)
	r.expect(t, []NodeID{"a", "b", "c"})
	// Nor does a leader that has no vote.
	r.ack("b", 1)
	r.expect(t, []NodeID{"b", "c"})
	r.ack("c", 1)
	r.expect(t, []NodeID{"b", "c"}, 1)
}
