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
	// held are ordinary reads that arrive only once the leader has applied what it has committed.
	held   []func(error)
	peers  map[NodeID]*witness
	closed bool
}

type witness struct {
	vouched uint64 // the last read that the peer is a witness for
	wake    chan struct{}
	stop    context.CancelFunc
}

// Confirm calls done with nil once it is proven that the state was current at some moment after
// this call, or with ErrNotLeader. If Confirm returns an error, done is not called. It must not
// block.
//
// An ordinary read also waits for an entry that is committed and not yet applied here. No proposer
// has heard of that one, but a faster follower may have shown it to a watcher, whose next read must
// not go back. Other reads do not, so that a slow disk costs no one a lease.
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
	case len(r.waiting)+len(r.held) >= room:
		r.mu.Unlock()
		return ErrBusy
	case urgency == Ordinary && l.behind():
		r.held = append(r.held, done)
		r.mu.Unlock()
		return nil
	}
	l.admitAndUnlock(done)
	return nil
}

// behind reports whether the entry on its way is committed. Raft's own entries are never applied,
// so the indexes alone do not tell.
func (l *Leadership[R]) behind() bool {
	return l.since.Load() != nil && l.store.Applied() < l.store.raft.CommitIndex()
}

// admitHeld lets the held reads arrive, now that no entry is on its way.
func (l *Leadership[R]) admitHeld() {
	r := &l.reads
	r.mu.Lock()
	held := r.held
	if r.held = nil; len(held) == 0 {
		r.mu.Unlock()
		return
	}
	l.admitAndUnlock(held...)
}

func (l *Leadership[R]) admitAndUnlock(reads ...func(error)) {
	r := &l.reads
	r.arrived += uint64(len(reads))
	r.waiting = append(r.waiting, reads...)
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
	left := slices.Concat(r.waiting, r.held)
	r.waiting, r.held, r.closed = nil, nil, true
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
