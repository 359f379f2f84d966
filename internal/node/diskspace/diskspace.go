// Package diskspace watches the room on a data directory's disk.
//
// A full disk stops a node: Raft must write even to change its term. So a node turns new work away
// well before that, and holds a reserve file that it gives up when something else fills the disk.
package diskspace

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
)

const (
	reserveFile = "reserve"
	maxReserve  = 16 << 20
)

// Guard knows whether a disk is short of room.
type Guard struct {
	dir     string
	minFree uint64
	logger  *slog.Logger
	problem atomic.Pointer[string]
	free    atomic.Uint64
}

// New returns a guard that calls a disk short when it has less than minFree bytes for the node.
func New(dir string, minFree uint64, logger *slog.Logger) *Guard {
	return &Guard{dir: dir, minFree: minFree, logger: logger}
}

// Problem says how short the disk was at the last Check, or returns "".
func (g *Guard) Problem() string {
	if problem := g.problem.Load(); problem != nil {
		return *problem
	}
	return ""
}

// Fits reports whether a file of this size would have left half of the minimum free.
func (g *Guard) Fits(bytes uint64) bool { return g.free.Load() >= bytes+g.minFree/2 }

// Check looks at the disk, and gives up or takes back the reserve. Call it often, from one
// goroutine.
func (g *Guard) Check() {
	var fs syscall.Statfs_t
	if syscall.Statfs(g.dir, &fs) != nil {
		return // the directory is not there yet, or a write will soon report the fault
	}
	free := fs.Bavail * uint64(fs.Bsize)
	g.free.Store(free)
	path, reserve := filepath.Join(g.dir, reserveFile), min(g.minFree/4, maxReserve)
	if free < g.minFree {
		_ = os.Remove(path)
		problem := fmt.Sprintf("its disk has %d MiB free, under the limit of %d MiB (--min-free-disk)", free>>20, g.minFree>>20)
		if g.problem.Swap(&problem) == nil {
			g.logger.Warn("short of disk; taking no new work", "free_bytes", free, "min_free_bytes", g.minFree)
		}
		return
	}
	if g.problem.Swap(nil) != nil {
		g.logger.Info("the disk has room again", "free_bytes", free)
	}
	// Twice the reserve, so that making it does not make the disk short.
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) && free >= g.minFree+2*reserve {
		if err := allocate(path, int64(reserve)); err != nil {
			g.logger.Debug("could not make the reserve file", "error", err)
		}
	}
}

func allocate(path string, size int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if preallocate(f, size) != nil {
		_, err = f.Write(make([]byte, size))
	}
	return errors.Join(err, f.Close())
}
