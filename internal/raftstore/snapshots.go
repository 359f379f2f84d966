package raftstore

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/pace"
)

const (
	snapshotCheck = 100 * time.Millisecond
	snapshotRetry = 5 * time.Second
	// minTrailing is the fewest entries that a snapshot leaves in the log.
	minTrailing = 64
	// syncStep is how much of a snapshot is written between two syncs.
	syncStep = 4 << 20
)

// watchedSnapshots notes a snapshot that does not open. Raft would offer that same one to a
// follower for good, although the state file can give a new one.
type watchedSnapshots struct {
	raft.SnapshotStore
	damaged *atomic.Bool
}

func (w watchedSnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, data, err := w.SnapshotStore.Open(id)
	if err != nil {
		w.damaged.Store(true)
	}
	return meta, data, err
}

// steadySnapshots syncs a snapshot as it is written. One sync of a large one, at its end, would
// keep the disk from the log's syncs, and so hold up every write.
type steadySnapshots struct {
	raft.SnapshotStore
	dir string
}

func (s steadySnapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, transport raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		return nil, err
	}
	// Raft's sink does not give its file out.
	return &steadySink{SnapshotSink: sink, path: filepath.Join(s.dir, sink.ID()+".tmp", "state.bin")}, nil
}

type steadySink struct {
	raft.SnapshotSink
	path     string
	unsynced int
}

func (s *steadySink) Write(data []byte) (int, error) {
	n, err := s.SnapshotSink.Write(data)
	if s.unsynced += n; err != nil || s.unsynced < syncStep {
		return n, err
	}
	s.unsynced = 0
	file, err := os.Open(s.path)
	if err != nil {
		return n, err
	}
	return n, errors.Join(file.Sync(), file.Close())
}

// takeSnapshots keeps the log short. The log between two snapshots is at least half the size of
// the state, so their cost for each write stays the same however large the state grows.
func (s *Store[R]) takeSnapshots() {
	log := s.storage.log
	var previous uint64
	if newest, _ := s.storage.newestSnapshot(); newest != nil {
		previous = newest.Index
	}
	// What an earlier life wrote is counted by its entries alone.
	if last := s.raft.LastIndex(); last > previous {
		log.written.Add(int64(last-previous) * entryOverhead)
	}
	for pace.Sleep(s.ctx, snapshotCheck) {
		written, size := log.written.Load(), s.storage.snapshotSize.Load()
		due := s.snapshotDamaged.Swap(false) || written >= max(s.cfg.SnapshotBytes, int64(size/2))
		if !due || !s.cfg.MaySnapshot(size) {
			continue
		}
		index, began := s.raft.LastIndex(), time.Now()
		// Half of what was written since the last snapshot stays, for a follower that is behind.
		err := s.reload(func(c *raft.ReloadableConfig) { c.TrailingLogs = max((index-min(previous, index))/2, minTrailing) })
		if err == nil {
			err = await(s.ctx, s.raft.Snapshot())
		}
		switch {
		case err == nil:
			previous = index
			log.written.Add(-written)
			s.cfg.Logger.Info("took a snapshot", "index", index, "state_bytes", s.storage.snapshotSize.Load(), "took", time.Since(began))
		case !errors.Is(err, raft.ErrNothingNewToSnapshot) && s.ctx.Err() == nil:
			s.cfg.Logger.Warn("could not take a snapshot", "error", err)
			pace.Sleep(s.ctx, snapshotRetry)
		}
	}
}
