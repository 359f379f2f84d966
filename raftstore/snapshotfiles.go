package raftstore

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hashicorp/raft"
)

const (
	// diskStep is how much of a snapshot is written, or freed, between two syncs.
	diskStep = 4 << 20
	// contentFile is Raft's name for a snapshot's data. Its store does not give its files out.
	contentFile = "state.bin"
)

// snapshotFiles writes and frees snapshots in steps. To sync or to unlink a large one all at once
// would keep the disk from the log's syncs, and so hold up every write.
type snapshotFiles struct {
	raft.SnapshotStore
	dir string
	// damaged notes a snapshot that does not open. Raft would offer that same one to a follower
	// for good, although the state file can give a new one.
	damaged atomic.Bool
	readers atomic.Int32
}

func (f *snapshotFiles) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	f.readers.Add(1)
	meta, data, err := f.SnapshotStore.Open(id)
	if err != nil {
		f.readers.Add(-1)
		f.damaged.Store(true)
		return nil, nil, err
	}
	return meta, snapshotReader{data, sync.OnceFunc(func() { f.readers.Add(-1) })}, nil
}

type snapshotReader struct {
	io.ReadCloser
	closed func()
}

func (r snapshotReader) Close() error {
	defer r.closed()
	return r.ReadCloser.Close()
}

func (f *snapshotFiles) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, transport raft.Transport) (raft.SnapshotSink, error) {
	sink, err := f.SnapshotStore.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		return nil, err
	}
	return &steadySink{SnapshotSink: sink, files: f}, nil
}

type steadySink struct {
	raft.SnapshotSink
	files    *snapshotFiles
	unsynced int
}

func (s *steadySink) Write(data []byte) (int, error) {
	n, err := s.SnapshotSink.Write(data)
	if s.unsynced += n; err != nil || s.unsynced < diskStep {
		return n, err
	}
	s.unsynced = 0
	file, err := os.Open(filepath.Join(s.files.dir, s.ID()+".tmp", contentFile))
	if err != nil {
		return n, err
	}
	return n, errors.Join(file.Sync(), file.Close())
}

// Close has Raft remove the older snapshot. Its file is held open meanwhile, so that this frees
// nothing yet. Should that fail, the space is only freed less gently.
func (s *steadySink) Close() error {
	older, _ := s.files.List()
	for _, meta := range older {
		if file, err := os.OpenFile(filepath.Join(s.files.dir, meta.ID, contentFile), os.O_WRONLY, 0); err == nil {
			defer s.files.free(file)
		}
	}
	return s.SnapshotSink.Close()
}

// free closes a snapshot's file. It first shrinks one that has no name left, and that is not being
// sent to a follower.
func (f *snapshotFiles) free(file *os.File) {
	defer func() { _ = file.Close() }()
	var stat syscall.Stat_t
	if syscall.Fstat(int(file.Fd()), &stat) != nil || stat.Nlink > 0 || f.readers.Load() > 0 {
		return
	}
	for size := stat.Size - diskStep; size > 0; size -= diskStep {
		if file.Truncate(size) != nil || file.Sync() != nil {
			return
		}
	}
}
