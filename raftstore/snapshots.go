package raftstore

import (
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/pace"
)

const (
	snapshotCheck = 100 * time.Millisecond
	snapshotRetry = 5 * time.Second
	// snapshotScrub is how often the newest snapshot is read back, to find damage before a peer needs it.
	snapshotScrub = time.Hour
)

// snapshotStore is Raft's snapshot store, and what this node knows of its newest snapshot.
type snapshotStore struct {
	raft.SnapshotStore
	// index is where the newest snapshot ends that the state has reached. All entries up to there are committed.
	index atomic.Uint64
	// damaged notes a snapshot that does not open. Raft would offer that same one to a follower
	// for good, although the state file can give a new one.
	damaged atomic.Bool
	// busy is held while a snapshot is taken or installed. If the two overlapped, Raft would believe whichever
	// ended last to be the newer.
	busy chanMutex
}

// newest returns nil if there is no snapshot.
func (s *snapshotStore) newest() (*raft.SnapshotMeta, error) {
	all, err := s.List()
	if err != nil || len(all) == 0 {
		return nil, err
	}
	return all[0], nil
}

func (s *snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, data, err := s.SnapshotStore.Open(id)
	if err != nil {
		s.damaged.Store(true)
	}
	return meta, data, err
}

// scrub checks the newest snapshot. Opening one reads it whole, and compares its checksum.
func (s *snapshotStore) scrub() error {
	s.busy.lock()
	defer s.busy.unlock()
	newest, err := s.newest()
	if err != nil || newest == nil && s.index.Load() > 0 {
		s.damaged.Store(true)
		return errors.Join(errors.New("it is not listed"), err)
	}
	if newest == nil {
		return nil
	}
	_, data, err := s.Open(newest.ID)
	if err != nil {
		return err
	}
	return data.Close()
}

// takeSnapshots keeps the log short. The log between two snapshots is at least half the size of
// the state, so their cost for each write stays the same however large the state grows.
func (s *Store[R]) takeSnapshots() {
	log, snapshots := s.storage.log, s.storage.snapshots
	// What was written before this start is counted by its entries alone.
	if last, previous := s.raft.LastIndex(), snapshots.index.Load(); last > previous {
		log.written.Add(int64(last-previous) * entryOverhead)
	}
	var scrubbed time.Time
	for pace.Sleep(s.ctx, snapshotCheck) {
		if time.Since(scrubbed) > snapshotScrub {
			scrubbed = time.Now()
			if err := snapshots.scrub(); err != nil {
				s.cfg.Logger.Warn("the snapshot is damaged; replacing it from the state file", "error", err)
			}
		}
		written, size := log.written.Load(), s.storage.replica.snapshotSize.Load()
		due := snapshots.damaged.Load() || written >= max(s.cfg.SnapshotBytes, int64(size/2))
		if !due || !s.cfg.MaySnapshot(size) {
			continue
		}
		began := time.Now()
		switch err := s.takeSnapshot(); {
		case err == nil:
			log.written.Add(-written)
			s.cfg.Logger.Info("took a snapshot", "index", snapshots.index.Load(),
				"state_bytes", s.storage.replica.snapshotSize.Load(), "took", time.Since(began))
		case !errors.Is(err, raft.ErrNothingNewToSnapshot) && s.ctx.Err() == nil:
			s.cfg.Logger.Warn("could not take a snapshot", "error", err)
			pace.Sleep(s.ctx, snapshotRetry)
		}
	}
}

func (s *Store[R]) takeSnapshot() error {
	snapshots := s.storage.snapshots
	if !snapshots.busy.lockUnlessDone(s.ctx) {
		return s.ctx.Err()
	}
	defer snapshots.busy.unlock()

	// Half of what was written since the last snapshot stays in the log, for a follower that is behind.
	last := s.raft.LastIndex()
	trailing := max((last-min(snapshots.index.Load(), last))/2, s.cfg.TrailingEntries)
	if err := s.reload(func(c *raft.ReloadableConfig) { c.TrailingLogs = trailing }); err != nil {
		return err
	}
	if err := await(s.ctx, s.raft.Snapshot()); err != nil {
		return err
	}
	newest, err := snapshots.newest()
	if newest != nil {
		snapshots.index.Store(newest.Index)
		snapshots.damaged.Store(false)
	}
	return err
}
