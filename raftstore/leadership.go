package raftstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/pace"
)

var (
	// ErrNotLeader means that this node does not lead, and that the call surely did nothing.
	ErrNotLeader = errors.New("this node is not the leader")
	// ErrInDoubt means that the lead was lost with the command in the log. It may yet be applied.
	ErrInDoubt = errors.New("the leader changed before the write was confirmed")
	// ErrBusy means that too many calls are waiting. This one did nothing.
	ErrBusy = errors.New("too many calls are waiting on the leader")
)

const (
	pollInterval = 50 * time.Millisecond
	// stallLimit is how long one entry may take before its leader gives way. Heartbeats need no
	// disk, so a leader whose disk hangs would otherwise keep the lead for good.
	stallLimit = 5 * time.Second
)

// Leadership is this node's lead during one term. What is done through it takes effect in that
// term or never, so state that belongs to a leader should hang on it.
type Leadership[R any] struct {
	store *Store[R]
	term  uint64
	ctx   context.Context
	end   context.CancelFunc

	proposals proposals[R]
	reads     reads
	// committing is held while an entry is on its way, and during a transfer of the lead.
	committing sync.Mutex
	// since is when the entry on its way was proposed, or nil.
	since atomic.Pointer[time.Time]
	done  sync.WaitGroup
}

// Term returns the term of the leadership.
func (l *Leadership[R]) Term() uint64 { return l.term }

// Current reports whether this node still leads in the term. The context ends a moment later. While
// this holds, the state has no entry of a later term.
func (l *Leadership[R]) Current() bool { return l.store.is(raft.Leader, l.term) }

// Context returns a context that ends when the leadership does.
func (l *Leadership[R]) Context() context.Context { return l.ctx }

// watchLeadership begins and ends leaderships as Raft's state changes. Raft's notices can be
// dropped, so they only prompt a look at the state itself.
func (s *Store[R]) watchLeadership(lead func(*Leadership[R])) {
	notices := make(chan raft.Observation, 16)
	s.raft.RegisterObserver(raft.NewObserver(notices, false, nil))
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()

	type view struct {
		term   uint64
		leader raft.ServerID
		api    string
	}
	var seen view
	var current *Leadership[R]
	for {
		if current != nil && (!s.is(raft.Leader, current.term) || current.ctx.Err() != nil) {
			current.end()
			current.done.Wait()
			s.leadership.Store(nil)
			current = nil
		}
		if s.ctx.Err() != nil && current == nil {
			return
		}
		var now view
		now.term, now.api = s.RemoteLeader()
		_, now.leader = s.raft.LeaderWithID()
		if current == nil && s.is(raft.Leader, now.term) {
			current = s.beginLeadership(now.term, lead)
		}
		if now != seen {
			if now.leader != seen.leader {
				s.cfg.Logger.Info("the leader changed", "leader", NodeID(now.leader).Name(), "term", now.term)
			}
			seen = now
			s.pool.Search(now.leader == "")
			s.changes.Notify()
		}
		select {
		case <-notices:
		case <-ticker.C:
		case <-s.ctx.Done():
		}
	}
}

func (s *Store[R]) beginLeadership(term uint64, lead func(*Leadership[R])) *Leadership[R] {
	l := &Leadership[R]{store: s, term: term}
	l.ctx, l.end = context.WithCancel(s.ctx)
	l.proposals.ready = make(chan struct{}, 1)
	l.reads.peers = map[NodeID]*witness{}
	s.leadership.Store(l)
	l.done.Go(func() {
		defer l.end()
		// Once an entry of this term is applied, so is all that earlier leaders committed.
		if _, _, err := l.commit(&entry{}, func() {}); err != nil {
			return
		}
		l.done.Go(l.pump)
		l.done.Go(l.confirmReads)
		l.done.Go(l.tendMembers)
		lead(l)
	})
	return l
}

// commit proposes an entry, runs meanwhile, and waits until the entry is applied here.
func (l *Leadership[R]) commit(e *entry, meanwhile func()) (results []R, index uint64, err error) {
	l.committing.Lock()
	defer l.committing.Unlock()
	began := time.Now()
	l.since.Store(&began)
	defer func() {
		l.since.Store(nil)
		l.admitHeld()
	}()
	e.term, e.time = l.term, l.store.cfg.Now().UnixMicro()
	data := e.encode()
	for l.ctx.Err() == nil {
		future := l.store.raft.Apply(data, 0)
		meanwhile()
		meanwhile = func() {}
		switch err := future.Error(); {
		case err == nil:
			applied, ok := future.Response().(outcome[R])
			if !ok || applied.err != nil && !errors.Is(applied.err, ErrNotLeader) {
				return nil, 0, ErrInDoubt // this replica failed, but the entry is committed
			}
			report(l.store.cfg.Timers.Commit, began)
			return applied.results, future.Index(), applied.err
		case errors.Is(err, raft.ErrLeadershipTransferInProgress):
			pace.Sleep(l.ctx, time.Millisecond)
		case errors.Is(err, raft.ErrNotLeader):
			return nil, 0, ErrNotLeader
		default:
			return nil, 0, ErrInDoubt
		}
	}
	meanwhile()
	return nil, 0, ErrNotLeader
}

// Checkpoint has every replica hash its state at one index, which it returns for Store.Hash.
func (l *Leadership[R]) Checkpoint() (uint64, error) {
	_, index, err := l.commit(&entry{checkpoint: true}, func() {})
	return index, err
}

func (s *Store[R]) stalled() bool {
	l := s.leadership.Load()
	if l == nil {
		return false
	}
	since := l.since.Load()
	return since != nil && time.Since(*since) > stallLimit
}
