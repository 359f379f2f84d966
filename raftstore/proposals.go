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

func (p *proposals[R]) add(next proposal[R], urgency Urgency) error {
	room := 1
	if urgency == Essential {
		room = essentialRoom
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrNotLeader
	}
	if len(p.queue) >= room*maxQueued || p.bytes >= room*maxQueuedBytes {
		return ErrBusy
	}
	p.queue = append(p.queue, next)
	p.bytes += len(next.command)
	if len(p.queue) == max(p.wanted, 1) {
		wake(p.ready)
	}
	return nil
}

// wake signals a channel of capacity 1, unless a signal already waits in it.
func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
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
	p.queue = p.queue[n:]
	p.bytes -= size
	if n > 0 && len(p.queue) == 0 {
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

// close refuses further commands, and returns those that still wait.
func (p *proposals[R]) close() []proposal[R] {
	p.mu.Lock()
	defer p.mu.Unlock()
	left := p.queue
	p.queue, p.closed = nil, true
	return left
}
