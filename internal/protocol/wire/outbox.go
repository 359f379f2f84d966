package wire

import (
	"runtime"
	"sync"
)

// Sized is a message that knows its encoded size.
type Sized interface{ SizeVT() int }

// Outbox gathers the messages of many goroutines for the one that sends them. What arrives
// while a frame is being sent makes up the next, so batches grow with load and need no timer.
type Outbox[M Sized] struct {
	mu      sync.Mutex
	pending []M
	ready   chan struct{}
	// crowded is set while batches have company; only the sender touches it.
	crowded bool
}

// NewOutbox returns an empty outbox.
func NewOutbox[M Sized]() *Outbox[M] {
	return &Outbox[M]{ready: make(chan struct{}, 1)}
}

// Put adds a message. It never blocks.
func (o *Outbox[M]) Put(m M) {
	o.mu.Lock()
	o.pending = append(o.pending, m)
	first := len(o.pending) == 1
	o.mu.Unlock()
	if first {
		select {
		case o.ready <- struct{}{}:
		default:
		}
	}
}

// Len returns how many messages are pending.
func (o *Outbox[M]) Len() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.pending)
}

// Ready delivers a value when Flush has something to send.
func (o *Outbox[M]) Ready() <-chan struct{} { return o.ready }

// Flush passes all pending messages to send, in frames of about FrameBytes at most.
func (o *Outbox[M]) Flush(send func([]M) error) error {
	if o.crowded {
		// Goroutines that were woken together are about to add theirs.
		runtime.Gosched()
	}
	o.mu.Lock()
	batch := o.pending
	o.pending = make([]M, 0, min(len(batch), 1024))
	o.mu.Unlock()
	o.crowded = len(batch) > 1

	for len(batch) > 0 {
		n, size := 0, 0
		for n < len(batch) && size < FrameBytes {
			size += batch[n].SizeVT()
			n++
		}
		if err := send(batch[:n]); err != nil {
			return err
		}
		batch = batch[n:]
	}
	return nil
}
