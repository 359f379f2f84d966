package raftstore

import "sync/atomic"

// faults carries the first error after which the node must not go on.
type faults struct {
	first chan error
	// raftStarted is set once Raft runs. From then on, its own goroutines are the ones that call the stores.
	raftStarted atomic.Bool
}

func newFaults() *faults { return &faults{first: make(chan error, 1)} }

func (f *faults) report(err error) {
	select {
	case f.first <- err:
	default:
	}
}

// halt reports an error that would make Raft panic. It then parks Raft's goroutine until the process exits, so that
// the operator gets the message and not a stack trace.
func (f *faults) halt(err error) {
	if f.report(err); f.raftStarted.Load() {
		select {}
	}
}
