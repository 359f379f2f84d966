//go:build linux

// Package shim is the unreliable machine that a node runs on: a clock that jumps, and a disk that
// hangs, fills up, and loses what was not synced.
//
// Package build compiles it into varroad, beneath the standard library's system calls, so it may
// import nothing else. The suite steers it through a Panel, and calls LosePower on a dead node.
package shim

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// Dir is the absolute path of a machine's directory, with no symbolic link in it.
type Dir string

// Data returns the node's data directory, the only place where the disk misbehaves.
func (d Dir) Data() string { return filepath.Join(string(d), "data") }

func (d Dir) journal() string { return filepath.Join(string(d), "unsynced") }

// Trap names work in the middle of which a node dies.
type Trap int64

// The traps.
const (
	NoTrap Trap = iota
	InSnapshot
	InInstall
)

// Panel is memory that the suite and a node share. It outlives the node's restarts.
type Panel struct {
	// Skew is added to the wall clock, in seconds. SkewedReads counts who saw that.
	Skew, SkewedReads atomic.Int64
	// Hung blocks every change to the disk. HungCalls counts them.
	Hung      atomic.Bool
	HungCalls atomic.Int64
	// Capacity, unless 0, is the size of the disk. Shortages counts the times that the node asked
	// how full it is, and Refusals the changes that did not fit.
	Capacity, Shortages, Refusals atomic.Int64
	// Trap is a Trap. Each change to the disk within it shortens Fuse, and at 0 the node is killed.
	Trap, Fuse atomic.Int64
	// Installs counts the times that the state file was replaced, which only a snapshot does.
	Installs atomic.Int64
}

// OpenPanel prepares the directory, and maps its panel for the rest of the process's life.
func (d Dir) OpenPanel() (*Panel, error) {
	for _, dir := range []string{d.Data(), d.journal()} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	f, err := os.OpenFile(filepath.Join(string(d), "panel"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	const size = unsafe.Sizeof(Panel{})
	if err := f.Truncate(int64(size)); err != nil {
		return nil, err
	}
	memory, err := syscall.Mmap(int(f.Fd()), 0, int(size), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	return (*Panel)(unsafe.Pointer(&memory[0])), nil
}
