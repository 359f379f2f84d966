package raftstore

import "slices"

// readQuorum decides when a leader may answer a read without writing. This is Raft's ReadIndex.
//
// Every acknowledged write of this term and of earlier ones is in the leader's state. So the state is current unless
// a later term has begun, and that takes a majority to have left this one. Reads are numbered as they arrive. If a
// peer is asked for its term after read n has arrived, and is in no later term, it has acked all reads up to n. A
// read that a majority has acked may be answered.
//
// Raft's VerifyLeader is no such proof: it counts answers to heartbeats that were sent before the read.
type readQuorum struct {
	// arrived is the number of the latest read.
	arrived uint64
	// waiting are the last reads to arrive, in order.
	waiting []func(error)
	// peerAck has the latest read that each peer has acked.
	peerAck map[NodeID]uint64
}

func (q *readQuorum) add(reads ...func(error)) {
	q.arrived += uint64(len(reads))
	q.waiting = append(q.waiting, reads...)
}

// unacked reports whether the peer should be asked for its term, and up to which read its answer would then count.
func (q *readQuorum) unacked(peer NodeID) (upTo uint64, needed bool) {
	return q.arrived, len(q.waiting) > 0 && q.peerAck[peer] < q.arrived
}

func (q *readQuorum) ack(peer NodeID, upTo uint64) {
	if q.peerAck == nil {
		q.peerAck = map[NodeID]uint64{}
	}
	q.peerAck[peer] = max(q.peerAck[peer], upTo)
}

// release removes and returns the reads that a majority of the voters has acked. The leader counts for every
// waiting read, so it must have just checked that it still leads.
func (q *readQuorum) release(leader NodeID, voters []NodeID) []func(error) {
	acks := make([]uint64, len(voters))
	for i, id := range voters {
		acks[i] = q.peerAck[id]
		if id == leader {
			acks[i] = q.arrived
		}
	}
	slices.Sort(acks)
	confirmed := acks[len(acks)-quorum(len(acks))]
	answered := q.arrived - uint64(len(q.waiting))
	if confirmed <= answered {
		return nil
	}
	n := confirmed - answered
	ready := q.waiting[:n:n]
	q.waiting = q.waiting[n:]
	return ready
}
