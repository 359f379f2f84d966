package raftstore

import (
	"sync"
	"time"
)

const (
	// maxEntryBytes is where an entry is cut. A larger command has an entry to itself.
	maxEntryBytes = 256 << 10
	// maxQueued and maxQueuedBytes bound the ordinary commands that wait for an entry.
	maxQueued      = 8192
	maxQueuedBytes = 32 << 20
	// essentialRoom is how many times that bound essential commands may take.
	essentialRoom = 8

	// Gathering pays between these numbers of commands. Fewer are as quick in turns. More keep the
	// processors busy, and two groups then overlap better than one.
	minGather     = 8
	maxGather     = 160
	maxGatherTime = 10 * time.Millisecond
	gatherPause   = 16
)

// Urgency says how soon a command or a read is refused when the leader is behind.
type Urgency int

const (
	// Ordinary commands bring new work.
	Ordinary Urgency = iota
	// Essential commands keep or finish work, so they keep their place when new work is turned away.
	Essential
	// Sustaining reads keep a wait alive. They have the ordinary room, but wait for no disk.
	Sustaining
)

type proposal[R any] struct {
	command []byte
	done    func(R, error)
}

// proposals is the queue of commands that wait for an entry.
type proposals[R any] struct {
	mu     sync.Mutex
	queue  []proposal[R]
	bytes  int
	closed bool
	// ready gets a value when the queue reaches the length wanted, which is at least 1.
	ready  chan struct{}
	wanted int
}

// Propose queues a command. Commands are applied in the order in which they were queued. Unless
// Propose returns an error, done is called once, with the command's result when it is durable on
// a majority and applied here, or with ErrNotLeader or ErrInDoubt. It must not block.
func (l *Leadership[R]) Propose(command []byte, urgency Urgency, done func(R, error)) error {
	room := 1
	if urgency == Essential {
		room = essentialRoom
	}
	p := &l.proposals
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrNotLeader
	}
	if len(p.queue) >= room*maxQueued || p.bytes >= room*maxQueuedBytes {
		return ErrBusy
	}
	p.queue, p.bytes = append(p.queue, proposal[R]{command, done}), p.bytes+len(command)
	if len(p.queue) == max(p.wanted, 1) {
		select {
		case p.ready <- struct{}{}:
		default:
		}
	}
	return nil
}

// take returns the commands for the next entry, which may be none.
func (p *proposals[R]) take() []proposal[R] {
	p.mu.Lock()
	defer p.mu.Unlock()
	n, size := 0, 0
	for n < len(p.queue) && (n == 0 || size+len(p.queue[n].command) <= maxEntryBytes) {
		size += len(p.queue[n].command)
		n++
	}
	batch := p.queue[:n:n]
	if p.queue, p.bytes = p.queue[n:], p.bytes-size; n > 0 && len(p.queue) == 0 {
		p.queue = make([]proposal[R], 0, n)
	}
	return batch
}

func (p *proposals[R]) len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.queue)
}

// await waits until the queue has a length, and reports false if the patience runs out first.
func (p *proposals[R]) await(length int, patience time.Duration) bool {
	want := func(length int) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.wanted = length
		return len(p.queue) >= length
	}
	defer want(0)
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for !want(length) {
		select {
		case <-p.ready:
		case <-timer.C:
			return false
		}
	}
	return true
}

func (p *proposals[R]) close() []proposal[R] {
	p.mu.Lock()
	defer p.mu.Unlock()
	left := p.queue
	p.queue, p.closed = nil, true
	return left
}

// pump keeps one entry on its way at a time. All that arrives meanwhile shares the next one, and
// so its syncs. The callers of one entry are answered while the next is written.
//
// Callers that come straight back with their next command would so form two groups that take
// turns, each paying for an entry. While that is seen to happen, pump answers first and waits for
// them, for no longer than the last entry took. Once they fail to come, it stops for a while.
func (l *Leadership[R]) pump() {
	answerLast := func() {}
	unhurried := 0 // entries until the next try at gathering
	for l.ctx.Err() == nil {
		batch := l.proposals.take()
		if len(batch) == 0 {
			answerLast()
			answerLast = func() {}
			select {
			case <-l.proposals.ready:
			case <-l.ctx.Done():
			}
			continue
		}
		e := &entry{commands: make([][]byte, len(batch))}
		for i, p := range batch {
			e.commands[i] = p.command
		}
		began := time.Now()
		results, _, err := l.commit(e, answerLast)
		answerLast = func() { answer(batch, results, err) }
		if err != nil {
			// Nothing may be applied after a command that was queued before it and was lost.
			l.end()
		}
		unhurried = max(unhurried-1, 0)
		if queued := l.proposals.len(); unhurried == 0 && queued+len(batch) >= minGather && queued+len(batch) <= maxGather {
			patience := min(time.Since(began), maxGatherTime)
			answerLast()
			answerLast = func() {}
			if !l.proposals.await(queued+len(batch)*7/8, patience) {
				unhurried = gatherPause
			}
		}
	}
	answerLast()
	answer(l.proposals.close(), nil, ErrNotLeader)
}

func answer[R any](batch []proposal[R], results []R, err error) {
	for i, p := range batch {
		var result R
		if err == nil {
			result = results[i]
		}
		p.done(result, err)
	}
}
