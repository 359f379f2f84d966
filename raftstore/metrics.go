package raftstore

import (
	"io/fs"
	"path/filepath"
	"time"
)

// Timers hear how long the steps of a write took. Each may be nil.
type Timers struct {
	// Commit runs from a leader's proposal of an entry until it has applied it.
	Commit func(time.Duration)
	// Sync is one append to this node's log, with its fsyncs.
	Sync func(time.Duration)
}

func report(timer func(time.Duration), began time.Time) {
	if timer != nil {
		timer(time.Since(began))
	}
}

// HasLeader reports whether this node leads, or hears from a leader. A leader that loses its quorum
// steps down within an election timeout.
func (s *Store[R]) HasLeader() bool {
	_, leader := s.raft.LeaderWithID()
	return NodeID(leader) == s.id || leader != "" && time.Since(s.raft.LastContact()) < stallLimit
}

// Voters returns how many members vote.
func (s *Store[R]) Voters() int { return len(s.members().voters()) }

// Sizes are the bytes of a data directory's parts.
type Sizes struct{ State, Log, Snapshots int64 }

// Sizes looks at the disk.
func (s *Store[R]) Sizes() Sizes {
	size := func(name string) (bytes int64) {
		// A file may go while the directory is read, and then counts for nothing.
		_ = filepath.WalkDir(filepath.Join(s.cfg.Dir, name), func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if info, err := entry.Info(); err == nil {
					bytes += info.Size()
				}
			}
			return nil
		})
		return bytes
	}
	return Sizes{State: size(stateFile), Log: size(raftFile) + size(walDir), Snapshots: size(snapshotDir)}
}
