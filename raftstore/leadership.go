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
	// ErrBusy means that the lane has no room. The call did nothing.
	ErrBusy = errors.New("the caller's share of the leader's queue is full")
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

	writes *groupCommit[R]
	reads  reads
	// logLock is held while an entry is on its way, and during a transfer of the lead.
	logLock chanMutex
	// lockedSince is when logLock was taken, or nil.
	lockedSince atomic.Pointer[time.Time]
	done        sync.WaitGroup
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
			s.gossip.Search(now.leader == "")
			s.changes.Notify()
		}
		select {
		case <-notices:
		case <-ticker.C:
		case <-s.ctx.Done():
		}
	}
}

func newLeadership[R any](s *Store[R], term uint64) *Leadership[R] {
	l := &Leadership[R]{store: s, term: term, logLock: newChanMutex()}
	l.ctx, l.end = context.WithCancel(s.ctx)
	l.writes = newGroupCommit(func(commands [][]byte, meanwhile func()) ([]R, error) {
		results, _, err := l.commit(&entry{commands: commands}, meanwhile)
		return results, err
	})
	l.reads.pollers = map[NodeID]*termPoller{}
	return l
}

func (s *Store[R]) beginLeadership(term uint64, lead func(*Leadership[R])) *Leadership[R] {
	l := newLeadership(s, term)
	s.leadership.Store(l)
	l.done.Go(func() {
		defer l.end()
		// Once an entry of this term is applied, so is all that earlier leaders committed.
		if _, _, err := l.commit(&entry{}, func() {}); err != nil {
			return
		}
		l.done.Go(func() {
			defer l.end()
			l.writes.run(l.ctx)
		})
		l.done.Go(l.confirmReads)
		lead(l)
	})
	return l
}

// Propose queues a command. Those of one lane are applied in the order in which they were queued. Unless
// Propose returns an error, done is called once, with the command's result when it is durable on
// a majority and applied here, or with ErrNotLeader or ErrInDoubt. It must not block.
func (l *Leadership[R]) Propose(lane Lane, command []byte, urgency Urgency, done func(R, error)) error {
	return l.writes.queue.add(lane, proposal[R]{command: command, urgency: urgency, done: done})
}

// ProposeIdempotent is Propose for a command whose copies have no further effect. If the same command has long
// been waiting, the new one takes its place, and the earlier done gets ErrResent before the call returns.
func (l *Leadership[R]) ProposeIdempotent(lane Lane, command []byte, urgency Urgency, done func(R, error)) error {
	return l.writes.queue.addIdempotent(lane, proposal[R]{command: command, urgency: urgency, done: done})
}

// Expect says, while an entry is applied, that it will soon bring about so many further commands. The next entry may
// wait for them briefly.
func (l *Leadership[R]) Expect(commands int) { l.writes.expected.Add(int32(commands)) }

// SetMeter says what commands cost. Until then all cost the same, and none is postponed.
func (l *Leadership[R]) SetMeter(meter Meter[R]) { l.writes.queue.setMeter(meter) }

// HasLightLane reports whether some other lane has lately had commands, and only few at a time. Heavy work should
// then leave the processors some time.
func (l *Leadership[R]) HasLightLane(except Lane) bool { return l.writes.queue.hasLight(except) }

// lockLog reports false if ctx ends first.
func (l *Leadership[R]) lockLog(ctx context.Context) bool {
	if !l.logLock.lockUnlessDone(ctx) {
		return false
	}
	now := time.Now()
	l.lockedSince.Store(&now)
	return true
}

func (l *Leadership[R]) unlockLog() {
	l.lockedSince.Store(nil)
	l.admitHeldReads()
	l.logLock.unlock()
}

// commitFunc proposes an entry, calls meanwhile once, and waits until the entry is applied here.
type commitFunc[R any] func(e *entry, meanwhile func()) (results []R, index uint64, err error)

// commit is a commitFunc.
func (l *Leadership[R]) commit(e *entry, meanwhile func()) (results []R, index uint64, err error) {
	if !l.lockLog(l.ctx) {
		meanwhile()
		return nil, 0, ErrNotLeader
	}
	defer l.unlockLog()
	return l.commitLocked(e, meanwhile)
}

// commitLocked is the commitFunc for a caller that holds logLock.
func (l *Leadership[R]) commitLocked(e *entry, meanwhile func()) (results []R, index uint64, err error) {
	began := time.Now()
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
			// A transfer takes two election timeouts at most. If Raft loses track of one, it refuses every write
			// in every later term too, and only a restart cures that.
			if time.Since(began) > stallLimit+2*l.store.cfg.ElectionTimeout {
				l.store.Fail(errors.New("a transfer of the lead never ended"))
			}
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
	since := l.lockedSince.Load()
	return since != nil && time.Since(*since) > stallLimit
}
