package raftstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	wal "github.com/hashicorp/raft-wal"
	"go.etcd.io/bbolt"

	"github.com/varroa-fleet/recorder/internal/durable"
	"github.com/varroa-fleet/recorder/internal/durable/boltcheck"
)

const (
	cachedEntries = 32
	walSegment    = 16 << 20
	// compactStep bounds the entries deleted in one transaction, during which appends wait.
	compactStep = 1024
	// entryOverhead is added to each entry's size, for what it costs to store and to replay.
	entryOverhead = 512
)

// logStore is Raft's log and its stable store.
//
// Raft has a leader sync an entry before it sends it, so that a write waits for two disks in
// turn. Here the leader's write runs while the entry travels. Raft then counts the leader's copy
// too early, but it cannot commit without a follower's answer, and the transport holds every such
// answer back until the leader's write is durable. Terms, votes and every other change to the log
// wait for that write as well, so nothing is ever promised on the strength of an unsynced entry.
type logStore struct {
	log     raft.LogStore
	stable  raft.StableStore
	closers []io.Closer

	// mayOverlap reports whether this node leads other voters. fail stops the node.
	mayOverlap func() bool
	fail       func(error)
	synced     func(time.Duration)

	writing atomic.Pointer[logWrite]
	// written adds up the entries stored, for deciding when to take a snapshot.
	written atomic.Int64
}

// logWrite is a write that Raft has not waited for.
type logWrite struct {
	entries []*raft.Log
	done    chan struct{}
	err     error
}

func openLogStore(dir *dataDir, logger hclog.Logger) (*logStore, error) {
	if err := boltcheck.File(dir.path(raftFile), nil); err != nil {
		return nil, dir.incomplete(fmt.Sprintf("%s does not open (%v)", raftFile, err))
	}
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path:                    dir.path(raftFile),
		MsgpackUseNewTimeFormat: true,
		// The free list is not data: bbolt rebuilds it on opening.
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if err != nil {
		return nil, dir.incomplete(fmt.Sprintf("%s does not open (%v)", raftFile, err))
	}
	s := &logStore{stable: bolt, closers: []io.Closer{bolt}, mayOverlap: func() bool { return false }, fail: func(error) {}}
	var backend raft.LogStore = bolt
	if dir.current().Log == LogWAL {
		if err := durable.MkdirAll(dir.path(walDir)); err != nil {
			return nil, errors.Join(err, s.close())
		}
		segments, err := wal.Open(dir.path(walDir), wal.WithLogger(logger), wal.WithSegmentSize(walSegment))
		if err != nil {
			return nil, errors.Join(dir.incomplete(fmt.Sprintf("%s does not open (%v)", walDir, err)), s.close())
		}
		backend, s.closers = segments, append(s.closers, segments)
		if err := durable.SyncDir(dir.path(walDir)); err != nil {
			return nil, errors.Join(err, s.close())
		}
	}
	if s.log, err = raft.NewLogCache(cachedEntries, backend); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *logStore) close() error {
	errs := []error{s.settle()}
	for _, closer := range s.closers {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}

// settle waits until all that StoreLogs has accepted is durable.
func (s *logStore) settle() error { return s.awaitDurable(^uint64(0)) }

// awaitDurable waits until the entries up to index are durable.
func (s *logStore) awaitDurable(index uint64) error {
	w := s.writing.Load()
	if w == nil || w.entries[0].Index > index {
		return nil
	}
	<-w.done
	return w.err
}

func (s *logStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *logStore) StoreLogs(entries []*raft.Log) error {
	if err := s.settle(); err != nil {
		return err
	}
	commandsOnly := true
	for _, entry := range entries {
		entry.Extensions = checksum(entry)
		if s.written.Add(entryOverhead); entry.Type == raft.LogCommand {
			s.written.Add(int64(unpackedSize(entry.Data)))
		} else {
			commandsOnly = false
		}
	}
	// A change of members may leave no follower to wait for.
	if !commandsOnly || !s.mayOverlap() {
		return s.append(entries)
	}
	w := &logWrite{entries: entries, done: make(chan struct{})}
	s.writing.Store(w)
	go func() {
		defer close(w.done)
		if w.err = s.append(entries); w.err != nil {
			// Raft believes that the entry is stored, so there is no going on.
			s.fail(fmt.Errorf("write the Raft log: %w", w.err))
			return
		}
		s.writing.Store(nil)
	}()
	return nil
}

func (s *logStore) GetLog(index uint64, entry *raft.Log) error {
	if w := s.writing.Load(); w != nil {
		if i := index - w.entries[0].Index; i < uint64(len(w.entries)) {
			*entry = *w.entries[i]
			return nil
		}
	}
	if err := s.log.GetLog(index, entry); err != nil {
		return err
	}
	if entry.Index != index || !bytes.Equal(entry.Extensions, checksum(entry)) {
		// Passed on, it would damage the other replicas too.
		err := fmt.Errorf("entry %d of the Raft log is damaged", index)
		s.fail(err)
		return err
	}
	return nil
}

// checksum covers what Raft reads of an entry. Neither kind of log checks what it reads back.
func checksum(entry *raft.Log) []byte {
	header := append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, entry.Index), entry.Term), byte(entry.Type))
	table := crc32.MakeTable(crc32.Castagnoli)
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(header, table), table, entry.Data))
}

// verify reads the whole log. Raft would panic at an entry that it cannot get.
func (s *logStore) verify() error {
	index, err := s.FirstIndex()
	if err != nil || index == 0 {
		return err
	}
	last, err := s.LastIndex()
	for ; err == nil && index <= last; index++ {
		err = s.GetLog(index, new(raft.Log))
	}
	return err
}

func (s *logStore) FirstIndex() (uint64, error) { return s.log.FirstIndex() }

func (s *logStore) LastIndex() (uint64, error) {
	if w := s.writing.Load(); w != nil {
		return w.entries[len(w.entries)-1].Index, nil
	}
	return s.log.LastIndex()
}

func (s *logStore) DeleteRange(from, to uint64) error {
	if err := s.settle(); err != nil {
		return err
	}
	first, err := s.log.FirstIndex()
	if err != nil || first == 0 {
		return err
	}
	last, err := s.log.LastIndex()
	if err != nil {
		return err
	}
	// Only a prefix may go in steps. Anything else would leave a hole if the node crashed between.
	if from <= first && to < last {
		for from = first; from+compactStep < to; from += compactStep {
			if err := s.log.DeleteRange(from, from+compactStep-1); err != nil {
				return err
			}
		}
	}
	return s.log.DeleteRange(from, to)
}

// reconcile empties a log that does not lead up to the newest snapshot. Raft leaves such a log in
// place after it installs one, although its entries may never have been committed.
func (s *logStore) reconcile(snapshot *raft.SnapshotMeta) error {
	first, err := s.FirstIndex()
	if err != nil || first == 0 || first == snapshot.Index+1 {
		return err
	}
	if first > snapshot.Index {
		return fmt.Errorf("the log begins at entry %d, and the newest snapshot ends at %d", first, snapshot.Index)
	}
	var entry raft.Log
	if err := s.GetLog(snapshot.Index, &entry); err == nil && entry.Term == snapshot.Term {
		return nil
	} else if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	last, err := s.LastIndex()
	if err != nil {
		return err
	}
	return s.DeleteRange(first, last)
}

func (s *logStore) Get(key []byte) ([]byte, error)       { return s.stable.Get(key) }
func (s *logStore) GetUint64(key []byte) (uint64, error) { return s.stable.GetUint64(key) }

func (s *logStore) Set(key, value []byte) error {
	if err := s.settle(); err != nil {
		return err
	}
	return s.stable.Set(key, value)
}

func (s *logStore) SetUint64(key []byte, value uint64) error {
	if err := s.settle(); err != nil {
		return err
	}
	return s.stable.SetUint64(key, value)
}
