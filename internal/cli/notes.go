package cli

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// notes writes remarks to stderr without making their author wait. A full pipe or a terminal
// stopped with Ctrl-S must not hold up a renewal, or the stopping of a command.
type notes struct {
	mu      sync.Mutex
	queue   chan string // nil after flush
	written chan struct{}
}

func newNotes(stderr io.Writer) *notes {
	queue := make(chan string, 64)
	n := &notes{queue: queue, written: make(chan struct{})}
	go func() {
		defer close(n.written)
		for text := range queue {
			_, _ = io.WriteString(stderr, text)
		}
	}()
	return n
}

// add drops the remark if too many are waiting.
func (n *notes) add(message string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	select {
	case n.queue <- remark(message):
	default:
	}
}

func (n *notes) addf(format string, args ...any) { n.add(fmt.Sprintf(format, args...)) }

// flush waits, within reason, until all remarks are written.
func (n *notes) flush() {
	n.mu.Lock()
	close(n.queue)
	n.queue = nil
	n.mu.Unlock()
	select {
	case <-n.written:
	case <-time.After(5 * time.Second):
	}
}
