package raftstore

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/pace"
)

const (
	snapshotCheck = 100 * time.Millisecond
	snapshotRetry = 5 * time.Second
	// minTrailing is the fewest entries that a snapshot leaves in the log.
	minTrailing = 64
)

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
		due := s.snapshots.damaged.Swap(false) || written >= max(s.cfg.SnapshotBytes, int64(size/2))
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
