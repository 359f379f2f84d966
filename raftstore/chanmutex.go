package raftstore

import "context"

// chanMutex is a mutex that may be held while waiting for a disk or a peer. A context can end the wait for it, and
// such a wait lets the clock of testing/synctest advance, which a wait for a sync.Mutex does not.
type chanMutex chan struct{}

func newChanMutex() chanMutex { return make(chanMutex, 1) }

func (m chanMutex) lock()   { m <- struct{}{} }
func (m chanMutex) unlock() { <-m }

func (m chanMutex) tryLock() bool {
	select {
	case m <- struct{}{}:
		return true
	default:
		return false
	}
}

// lockUnlessDone reports false if ctx ends before the mutex is free.
func (m chanMutex) lockUnlessDone(ctx context.Context) bool {
	if m.tryLock() {
		return true
	}
	select {
	case m <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
