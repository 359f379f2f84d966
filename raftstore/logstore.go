package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	cachedEntries = 32
	// compactStep bounds the entries deleted in one transaction, during which appends wait.
	compactStep = 1024
	// entryOverhead is added to each entry's size, for what it costs to store and to replay.
	entryOverhead = 512
)

// logStore is Raft's log. It adds a checksum to each entry, and stops the node at the first write that fails.
//
// Raft has a leader sync an entry before it sends it, so that a write waits for two disks in
// turn. Here the leader's write runs while the entry travels. Raft then counts the leader's copy
// too early, but it cannot commit without a follower's answer, and the transport holds every such
// answer back until the leader's write is durable. Terms, votes and every other change to the log
// wait for that write as well, so nothing is ever promised on the strength of an unsynced entry.
type logStore struct {
	disk      raft.LogStore
	watermark *watermark
	faults    *faults
	// mayOverlap reports whether this node leads other voters.
	mayOverlap func() bool
	synced     func(time.Duration)

	// writing is the write that is under way in the background, or the one that failed.
	writing atomic.Pointer[logWrite]
	// written adds up the entries stored, for deciding when to take a snapshot.
	written atomic.Int64
	// discarded is the range of entries that Raft believes it has, although discardFor has deleted them.
	discarded atomic.Pointer[indexRange]
}

type logWrite struct {
	entries []*raft.Log
	done    chan struct{}
	err     error
}

type indexRange struct{ first, last uint64 }

func newLogStore(disk raft.LogStore, mark *watermark, faults *faults) *logStore {
	cached, _ := raft.NewLogCache(cachedEntries, disk) // fails only for a size below 1
	return &logStore{disk: cached, watermark: mark, faults: faults, mayOverlap: func() bool { return false }}
}

// settle waits until all that StoreLogs has accepted is durable.
func (s *logStore) settle() error { return s.awaitDurable(math.MaxUint64) }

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
	s.discarded.Store(nil)
	commandsOnly := true
	for _, entry := range entries {
		entry.Extensions = entryChecksum(entry)
		s.written.Add(entryOverhead)
		if entry.Type == raft.LogCommand {
			s.written.Add(int64(unpackedSize(entry.Data)))
		} else {
			commandsOnly = false
		}
	}
	w := &logWrite{entries: entries, done: make(chan struct{})}
	// A change of members may leave no follower to wait for.
	if !commandsOnly || !s.mayOverlap() {
		s.write(w)
		return w.err
	}
	s.writing.Store(w)
	go s.write(w)
	return nil
}

// write puts entries on the disk. If that fails, what the disk holds is not known, so every later write fails too.
func (s *logStore) write(w *logWrite) {
	defer close(w.done)
	began := time.Now()
	w.err = s.disk.StoreLogs(w.entries)
	report(s.synced, began)
	if w.err == nil {
		last := w.entries[len(w.entries)-1]
		w.err = s.watermark.set(func(p *promises) { p.Last = position{last.Index, last.Term} })
	}
	if w.err != nil {
		s.writing.Store(w)
		s.faults.report(fmt.Errorf("write the Raft log: %w", w.err))
		return
	}
	s.writing.Store(nil)
}

func (s *logStore) GetLog(index uint64, entry *raft.Log) error {
	if w := s.writing.Load(); w != nil {
		if i := index - w.entries[0].Index; i < uint64(len(w.entries)) {
			*entry = *w.entries[i]
			return nil
		}
	}
	if gone := s.discarded.Load(); gone != nil && gone.first <= index && index <= gone.last {
		// No entry has term 0. Raft sees a conflict with the leader's entry, and so learns where its log ends.
		*entry = raft.Log{Index: index, Type: raft.LogNoop}
		return nil
	}
	err := s.read(index, entry)
	if errors.Is(err, errDamagedEntry) {
		// Passed on, it would damage the other replicas too.
		s.faults.halt(err)
	}
	return err
}

var errDamagedEntry = errors.New("of the Raft log is damaged")

// read gets an entry from the disk, and checks it.
func (s *logStore) read(index uint64, entry *raft.Log) (err error) {
	defer func() {
		if p := recover(); p != nil { // the WAL's decoder trusts its input
			err = fmt.Errorf("entry %d %w (%v)", index, errDamagedEntry, p)
		}
	}()
	switch err := s.disk.GetLog(index, entry); {
	case errors.Is(err, raft.ErrLogNotFound):
		return raft.ErrLogNotFound // Raft compares it with ==
	case err != nil:
		return fmt.Errorf("entry %d %w (%w)", index, errDamagedEntry, err)
	case entry.Index != index || !bytes.Equal(entry.Extensions, entryChecksum(entry)):
		return fmt.Errorf("entry %d %w", index, errDamagedEntry)
	}
	return nil
}

func (s *logStore) FirstIndex() (uint64, error) { return s.disk.FirstIndex() }

func (s *logStore) LastIndex() (uint64, error) {
	if w := s.writing.Load(); w != nil {
		return w.entries[len(w.entries)-1].Index, nil
	}
	return s.disk.LastIndex()
}

// bounds returns zeros if the log is empty.
func (s *logStore) bounds() (indexRange, error) {
	first, err := s.disk.FirstIndex()
	if err != nil {
		return indexRange{}, err
	}
	last, err := s.disk.LastIndex()
	return indexRange{first, last}, err
}

func (s *logStore) DeleteRange(from, to uint64) error {
	if err := s.settle(); err != nil {
		return err
	}
	err := s.delete(from, to)
	if err != nil {
		s.faults.report(fmt.Errorf("delete from the Raft log: %w", err))
	}
	return err
}

func (s *logStore) delete(from, to uint64) error {
	log, err := s.bounds()
	if err != nil || log.first == 0 {
		return err
	}
	from = max(from, log.first)
	if to >= log.last {
		lower := func(p *promises) { p.Last = position{Index: min(p.Last.Index, from-1)} }
		if err := s.watermark.setDurably(lower); err != nil {
			return err
		}
		// One step, since a crash between two would leave a hole.
		return s.disk.DeleteRange(from, to)
	}
	for ; from <= to; from += compactStep {
		if err := s.disk.DeleteRange(from, min(from+compactStep-1, to)); err != nil {
			return err
		}
	}
	return nil
}

// holds reports whether the log has the entry at a position.
func (s *logStore) holds(p position) (bool, error) {
	var entry raft.Log
	err := s.read(p.Index, &entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return false, nil
	}
	return err == nil && entry.Term == p.Term, err
}

// discardFor empties a log that does not lead up to a snapshot, and returns what it had. Raft leaves such a log in
// place after it installs one, although its entries may never have been committed.
func (s *logStore) discardFor(snapshot position) (discarded indexRange, err error) {
	if err := s.settle(); err != nil {
		return indexRange{}, err
	}
	log, err := s.bounds()
	if err != nil || log.first == 0 || log.first > snapshot.Index {
		return indexRange{}, err
	}
	if leadsUp, err := s.holds(snapshot); leadsUp || err != nil {
		return indexRange{}, err
	}
	return log, s.delete(log.first, log.last)
}

// followSnapshot makes the log go on from a snapshot that a leader has just sent.
func (s *logStore) followSnapshot(snapshot position) error {
	discarded, err := s.discardFor(snapshot)
	if err != nil {
		return err
	}
	if discarded.last > snapshot.Index {
		s.discarded.Store(&indexRange{snapshot.Index + 1, discarded.last})
	}
	return s.watermark.set(func(p *promises) {
		if p.Last.Index < snapshot.Index {
			p.Last = snapshot
		}
	})
}
