package raftstore

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/klauspost/compress/s2"

	"github.com/varroa-fleet/recorder/internal/notify"
)

// Machine is the state that the log drives. R is the result of one command.
type Machine[R any] interface {
	// Apply applies one entry, and returns a result for each command. An error stops the node.
	Apply(index uint64, now time.Time, commands [][]byte) ([]R, error)
	// Applied returns the index of the last entry that the state holds.
	Applied() uint64
	Snapshot() (Snapshot, error)
	// Restore replaces the state, applied index included, with what a Snapshot dumped.
	Restore(dump io.Reader) error
	Close() error
}

// Snapshot is a machine's state at one moment. Equal states must have equal dumps.
type Snapshot interface {
	Dump(w io.Writer) error
	// Size returns roughly how many bytes Dump writes.
	Size() uint64
	Close() error
}

// storage is all that a data directory holds. It is Raft's FSM.
type storage[R any] struct {
	dir       *dataDir
	log       *logStore
	snapshots *raft.FileSnapshotStore
	machine   Machine[R]
	hashes    hashes
	fail      func(error)

	applied      atomic.Uint64
	advanced     notify.Signal
	snapshotSize atomic.Uint64
	broken       error // only Raft's FSM goroutine touches it
}

// outcome is what applying an entry gives its proposer.
type outcome[R any] struct {
	results []R
	err     error
}

// Apply cannot refuse an entry: Raft counts it as applied whatever happens. So after a failure
// it applies nothing more, and the node stops.
func (s *storage[R]) Apply(log *raft.Log) any {
	if s.broken != nil {
		return outcome[R]{err: s.broken}
	}
	results, err := s.apply(log)
	if err != nil && !errors.Is(err, ErrNotLeader) {
		s.broken = err
		s.fail(err)
	}
	return outcome[R]{results, err}
}

func (s *storage[R]) apply(log *raft.Log) ([]R, error) {
	// After a restart Raft replays from its last snapshot, and the state file may be further.
	if log.Index <= s.applied.Load() {
		return nil, ErrNotLeader
	}
	e, err := decodeEntry(log.Data)
	if err != nil {
		return nil, fmt.Errorf("log entry %d: %w", log.Index, err)
	}
	outdated := e.term != log.Term
	if outdated {
		e.commands = nil
	}
	results, err := s.machine.Apply(log.Index, time.UnixMicro(e.time), e.commands)
	if err != nil {
		return nil, err
	}
	s.applied.Store(log.Index)
	s.advanced.Notify()
	if outdated {
		return nil, ErrNotLeader
	}
	if e.checkpoint {
		snapshot, err := s.machine.Snapshot()
		if err != nil {
			return nil, err
		}
		s.hashes.compute(log.Index, snapshot)
	}
	return results, nil
}

func (s *storage[R]) Snapshot() (raft.FSMSnapshot, error) {
	if s.broken != nil {
		return nil, s.broken
	}
	snapshot, err := s.machine.Snapshot()
	if err != nil {
		return nil, err
	}
	s.snapshotSize.Store(snapshot.Size())
	return raftSnapshot{snapshot}, nil
}

// Restore installs the snapshot that Raft has just received and stored.
func (s *storage[R]) Restore(source io.ReadCloser) error {
	newest, err := s.newestSnapshot()
	if err == nil && newest != nil {
		err = s.log.reconcile(newest)
	}
	if err == nil {
		err = s.restore(source)
	}
	if err != nil {
		// Raft would go on with a snapshot on disk that the state has not reached.
		s.broken = fmt.Errorf("install a snapshot: %w", err)
		s.fail(s.broken)
	}
	return err
}

func (s *storage[R]) restore(source io.Reader) error {
	if err := s.machine.Restore(s2.NewReader(source)); err != nil {
		return err
	}
	s.applied.Store(s.machine.Applied())
	return nil
}

// newestSnapshot returns nil if there is none.
func (s *storage[R]) newestSnapshot() (newest *raft.SnapshotMeta, err error) {
	all, err := s.snapshots.List()
	if len(all) > 0 {
		newest = all[0]
	}
	return newest, err
}

// catchUp brings the state file up to the newest snapshot, from where the log can take it on. The
// file is behind if it was lost or damaged, or if the node died while it installed that snapshot.
func (s *storage[R]) catchUp() error {
	s.applied.Store(s.machine.Applied())
	newest, err := s.newestSnapshot()
	if err != nil {
		return err
	}
	if newest != nil {
		err = s.log.reconcile(newest)
	}
	if err == nil {
		err = s.log.verify()
	}
	if err != nil {
		return s.dir.incomplete(err.Error())
	}
	if newest == nil {
		if first, err := s.log.FirstIndex(); err != nil || first > 1 {
			return errors.Join(s.dir.incomplete("its snapshot is missing"), err)
		}
		return nil
	}
	if s.applied.Load() >= newest.Index {
		return nil
	}
	_, source, err := s.snapshots.Open(newest.ID)
	if err != nil {
		return s.dir.incomplete(fmt.Sprintf("its state must be rebuilt, and its snapshot does not open (%v)", err))
	}
	return errors.Join(s.restore(source), source.Close())
}

type raftSnapshot struct{ Snapshot }

func (s raftSnapshot) Persist(sink raft.SnapshotSink) error {
	compressor := s2.NewWriter(sink, s2.WriterConcurrency(1))
	return errors.Join(s.Dump(compressor), compressor.Close())
}

func (s raftSnapshot) Release() { _ = s.Close() }
