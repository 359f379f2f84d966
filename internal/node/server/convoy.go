package server

import (
	"sync"
	"time"
)

// convoyPause is how long the first acquire of a convoy waits for company.
const convoyPause = 20 * time.Millisecond

// convoy gathers the acquires that a flooding tenant's rate lets through, which also bounds them.
// They come evenly spaced, so each would get an entry and its syncs to itself, and keep every disk
// busy. Together they share one, and so do their releases.
type convoy struct {
	mu    sync.Mutex
	calls []*acquireCall
}

// join has submit called for the call soon. The calls of one convoy keep their order.
func (c *convoy) join(call *acquireCall, submit func(*acquireCall)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls = append(c.calls, call); len(c.calls) > 1 {
		return
	}
	time.AfterFunc(convoyPause, func() {
		c.mu.Lock()
		calls := c.calls
		c.calls = nil
		c.mu.Unlock()
		for _, call := range calls {
			submit(call)
		}
	})
}
