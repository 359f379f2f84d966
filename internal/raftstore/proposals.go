package raftstore

import "sync"

const (
	// maxEntryBytes is where an entry is cut. A larger command has an entry to itself.
	maxEntryBytes = 256 << 10
	// maxQueued and maxQueuedBytes bound the ordinary commands that wait for an entry.
	maxQueued      = 8192
	maxQueuedBytes = 32 << 20
	// essentialRoom is how many times that bound essential commands may take.
	essentialRoom = 8
)

// Urgency says how soon a command is refused when the leader is behind.
type Urgency int

const (
	// Ordinary commands bring new work.
	Ordinary Urgency = iota
	// Essential commands finish work, so they keep their place when new work is turned away.
	Essential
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
	ready  chan struct{}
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
	if len(p.queue) == 1 {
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

func (p *proposals[R]) close() []proposal[R] {
	p.mu.Lock()
	defer p.mu.Unlock()
	left := p.queue
	p.queue, p.closed = nil, true
	return left
}

// pump keeps one entry on its way at a time. All that arrives meanwhile shares the next one, and
// so its syncs, with no timer. The callers of one entry are answered while the next is written.
func (l *Leadership[R]) pump() {
	answerLast := func() {}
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
		results, _, err := l.commit(e, answerLast)
		answerLast = func() { answer(batch, results, err) }
		if err != nil {
			// Nothing may be applied after a command that was queued before it and was lost.
			l.end()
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
