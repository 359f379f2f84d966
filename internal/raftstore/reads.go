package raftstore

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

// maxWaitingReads bounds the ordinary reads that await their proof. Essential ones have as much
// room again, so that no flood of the others can cost a holder its lease.
const maxWaitingReads = 1 << 16

// reads confirms that this node still leads, without writing.
//
// Every acknowledged write of this term and of earlier ones is in the leader's state. So the state
// is current unless a later term has begun, and that takes a majority to have left this one. Reads
// are numbered as they arrive; a peer that is asked for its term after read n has arrived, and is
// still in this one, is a witness for all reads up to n. Raft's VerifyLeader is no such proof: it
// counts answers to heartbeats that were sent before the read.
type reads struct {
	mu      sync.Mutex
	arrived uint64
	// waiting are the last reads to arrive, in order.
	waiting []func(error)
	peers   map[NodeID]*witness
	closed  bool
}

type witness struct {
	vouched uint64 // the last read that the peer is a witness for
	wake    chan struct{}
	stop    context.CancelFunc
}

// Confirm calls done with nil once it is proven that the state was current at some moment after
// this call, or with ErrNotLeader. If Confirm returns an error, done is not called. It must not
// block.
func (l *Leadership[R]) Confirm(urgency Urgency, done func(error)) error {
	room := maxWaitingReads
	if urgency == Essential {
		room *= 2
	}
	r := &l.reads
	r.mu.Lock()
	switch {
	case r.closed:
		r.mu.Unlock()
		return ErrNotLeader
	case len(r.waiting) >= room:
		r.mu.Unlock()
		return ErrBusy
	}
	r.arrived++
	r.waiting = append(r.waiting, done)
	for _, w := range r.peers {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	alone := len(r.peers) == 0
	r.mu.Unlock()
	if alone {
		l.releaseReads()
	}
	return nil
}

// CatchUp waits until the state has the entry that is on its way, if that is committed. No proposer
// has heard of it yet, but a faster follower may have shown it to a watcher, whose next read must
// not go back. It returns early if ctx ends or the proposal fails, so call Confirm afterwards.
func (l *Leadership[R]) CatchUp(ctx context.Context) {
	s := l.store
	// The committed entry may be one of Raft's own, which is never applied.
	committed, proposed := s.raft.CommitIndex(), l.since.Load()
	for proposed != nil && l.since.Load() == proposed && s.Applied() < committed {
		advanced := s.Advanced()
		if s.Applied() >= committed {
			return
		}
		select {
		case <-advanced:
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return
		}
	}
}

// confirmReads keeps a witness for each other voter, until the leadership ends.
func (l *Leadership[R]) confirmReads() {
	r := &l.reads
	for ok := true; ok; ok = pace.Sleep(l.ctx, pollInterval) {
		voters := l.store.voters()
		r.mu.Lock()
		for id, w := range r.peers {
			if !slices.Contains(voters, id) {
				w.stop()
				delete(r.peers, id)
			}
		}
		for _, id := range voters {
			if id != l.store.id && r.peers[id] == nil {
				ctx, stop := context.WithCancel(l.ctx)
				w := &witness{wake: make(chan struct{}, 1), stop: stop}
				r.peers[id] = w
				l.done.Go(func() { l.question(ctx, id, w) })
			}
		}
		r.mu.Unlock()
		l.releaseReads()
	}
	r.mu.Lock()
	left := r.waiting
	r.waiting, r.closed = nil, true
	r.mu.Unlock()
	for _, done := range left {
		done(ErrNotLeader)
	}
}

// question probes one peer whenever reads wait that it has not vouched for.
func (l *Leadership[R]) question(ctx context.Context, id NodeID, w *witness) {
	r := &l.reads
	peer := &prober{peers: l.store.peers, peer: id}
	defer peer.close()
	for ctx.Err() == nil {
		r.mu.Lock()
		upTo, needed := r.arrived, len(r.waiting) > 0 && w.vouched < r.arrived
		r.mu.Unlock()
		if !needed {
			select {
			case <-w.wake:
			case <-ctx.Done():
			}
			continue
		}
		if answer, err := peer.probe(ctx); err != nil || answer.term > l.term {
			pace.Sleep(ctx, 20*time.Millisecond)
			continue
		}
		r.mu.Lock()
		w.vouched = upTo
		r.mu.Unlock()
		l.releaseReads()
	}
}

// releaseReads answers the reads that a majority of the voters is a witness for.
func (l *Leadership[R]) releaseReads() {
	r := &l.reads
	r.mu.Lock()
	var ready []func(error)
	// This node is its own witness, and is asked here, after every waiting read has arrived.
	if len(r.waiting) > 0 && l.Current() {
		voters := l.store.voters()
		vouched := make([]uint64, len(voters))
		for i, id := range voters {
			if id == l.store.id {
				vouched[i] = r.arrived
			} else if w := r.peers[id]; w != nil {
				vouched[i] = w.vouched
			}
		}
		slices.Sort(vouched)
		proven, answered := vouched[(len(vouched)-1)/2], r.arrived-uint64(len(r.waiting))
		if proven > answered {
			n := proven - answered
			ready, r.waiting = r.waiting[:n:n], r.waiting[n:]
		}
	}
	r.mu.Unlock()
	for _, done := range ready {
		done(nil)
	}
	clear(ready)
}
