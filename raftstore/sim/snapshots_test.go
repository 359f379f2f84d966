package sim

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
)

type storedSnapshot struct {
	meta raft.SnapshotMeta
	data []byte
}

// snapshotFolder keeps one snapshot, and chooses it as Raft's file store does: by term, and then by index.
type snapshotFolder struct{ *disk }

func (f snapshotFolder) List() (all []*raft.SnapshotMeta, _ error) {
	f.use(func(c *diskContent) {
		if c.snapshot != nil {
			all = append(all, new(c.snapshot.meta))
		}
	})
	return all, nil
}

func (f snapshotFolder) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	var kept *storedSnapshot
	f.use(func(c *diskContent) { kept = c.snapshot })
	if kept == nil || kept.meta.ID != id {
		return nil, nil, errors.New("there is no snapshot " + id)
	}
	return new(kept.meta), io.NopCloser(bytes.NewReader(kept.data)), nil
}

func (f snapshotFolder) Create(
	version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return &snapshotSink{disk: f.disk, meta: raft.SnapshotMeta{
		Version: version, ID: fmt.Sprint(term, "-", index), Index: index, Term: term,
		Configuration: members, ConfigurationIndex: membersIndex,
	}}, nil
}

type snapshotSink struct {
	disk *disk
	meta raft.SnapshotMeta
	data []byte
}

func (s *snapshotSink) ID() string    { return s.meta.ID }
func (s *snapshotSink) Cancel() error { return nil }

func (s *snapshotSink) Write(data []byte) (int, error) {
	if len(s.data) == 0 {
		what := fmt.Sprint("the start of a snapshot at ", s.meta.Index)
		if err := s.disk.write(snapshotWrite, what, func(*diskContent) {}); err != nil {
			return 0, err
		}
	}
	s.data = append(s.data, data...)
	return len(data), nil
}

func (s *snapshotSink) Close() error {
	s.meta.Size = int64(len(s.data))
	return s.disk.write(snapshotWrite, fmt.Sprint("a snapshot at ", s.meta.Index), func(c *diskContent) {
		if kept := c.snapshot; kept == nil ||
			cmp.Or(cmp.Compare(s.meta.Term, kept.meta.Term), cmp.Compare(s.meta.Index, kept.meta.Index)) >= 0 {
			c.snapshot = &storedSnapshot{s.meta, s.data}
		}
	})
}
