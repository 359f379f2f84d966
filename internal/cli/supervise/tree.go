package supervise

import (
	"errors"
	"syscall"
)

// tree is the command and its descendants, as far as the system lets them be found.
type tree struct {
	// group is the command's pid and process group, or 0 until it has started.
	group int
	// spared are children that this process had before, such as the tee of 2> >(tee log).
	spared map[int]bool
	// reached says of each process that existed at a cancel whether a signal has told it to end.
	reached map[int]bool
}

// audience is the part of a tree that a signal went to.
type audience int

const (
	commandGroup audience = iota
	wholeTree
)

func (t *tree) signalGroup(sig syscall.Signal) {
	if t.group > 0 {
		_ = syscall.Kill(-t.group, sig)
	}
}

func (t *tree) groupExists() bool {
	return t.group > 0 && !errors.Is(syscall.Kill(-t.group, 0), syscall.ESRCH)
}
