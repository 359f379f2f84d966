package raftstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	wal "github.com/hashicorp/raft-wal"
	walfs "github.com/hashicorp/raft-wal/fs"
	"github.com/hashicorp/raft-wal/metadb"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
	"go.etcd.io/bbolt"

	"github.com/varroa-fleet/recorder/internal/durable"
	"github.com/varroa-fleet/recorder/internal/durable/boltcheck"
)

// Both libraries trust their files: on damage they panic, or start again from nothing. So the files are checked
// here first.

const (
	walMetaFile    = walDir + "/" + metadb.FileName
	walSegmentSize = 16 << 20
)

// openBolt opens raft.db, which holds the term and the vote, and the log if that is of the kind LogBolt.
func openBolt(path string, isNew bool) (*raftboltdb.BoltStore, error) {
	err := boltcheck.File(path, func(tx *bbolt.Tx) error {
		if isNew {
			return nil // the first start may have died before it made the buckets
		}
		if err := requireBuckets(tx, "conf", "logs"); err != nil {
			return err
		}
		return tx.Bucket([]byte("logs")).ForEach(func(index, _ []byte) error {
			if len(index) != 8 {
				return errors.New("an entry has no index")
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		MsgpackUseNewTimeFormat: true,
		// The free list is not data: bbolt rebuilds it on opening.
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
}

func requireBuckets(tx *bbolt.Tx, names ...string) error {
	for _, name := range names {
		if tx.Bucket([]byte(name)) == nil {
			return fmt.Errorf("its bucket %q is missing", name)
		}
	}
	return nil
}

func openWAL(dir string, isNew bool, logger hclog.Logger) (*wal.WAL, error) {
	if err := durable.MkdirAll(dir); err != nil {
		return nil, err
	}
	err := boltcheck.File(filepath.Join(dir, metadb.FileName), func(tx *bbolt.Tx) error {
		return requireBuckets(tx, metadb.MetaBucket)
	})
	if err != nil {
		return nil, err
	}
	meta := &metadb.BoltMetaDB{}
	if !isNew {
		if err := prepareSegments(dir, meta); err != nil {
			return nil, errors.Join(err, meta.Close())
		}
	}
	log, err := wal.Open(dir, wal.WithMetaStore(meta), wal.WithLogger(logger), wal.WithSegmentSize(walSegmentSize))
	if err != nil {
		return nil, errors.Join(err, meta.Close())
	}
	if err := durable.SyncDir(dir); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}

// prepareSegments checks the list of segments, and readies the last one for more entries.
func prepareSegments(dir string, meta types.MetaStore) error {
	state, err := meta.Load(dir)
	if err != nil {
		return err
	}
	// The library deletes each segment that the list leaves out.
	implausible := func(s types.SegmentInfo) bool { return s.ID >= state.NextSegmentID || s.BaseIndex == 0 }
	if len(state.Segments) == 0 || slices.ContainsFunc(state.Segments, implausible) {
		return errors.New("its list of segments is damaged")
	}
	tail := &state.Segments[len(state.Segments)-1]

	// A killed process may have written entries that it never synced, and this one would acknowledge them.
	file, err := os.Open(filepath.Join(dir, segment.FileName(*tail)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the node may have died before it made the file; if not, the watermark tells
	} else if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}

	// A full segment is first sealed, and then the next one is listed. If the node stopped in between, the library
	// would refuse every write with "segment is sealed", so the second step is done here.
	writer, err := segment.NewFiler(dir, walfs.New()).RecoverTail(*tail)
	if err != nil {
		return err
	}
	sealed, indexStart, err := writer.Sealed()
	last := writer.LastIndex()
	if err := errors.Join(err, writer.Close()); err != nil || !sealed || last == 0 {
		return err
	}
	now := time.Now()
	tail.SealTime, tail.MaxIndex, tail.IndexStart = now, last, indexStart
	state.Segments = append(state.Segments, types.SegmentInfo{
		ID: state.NextSegmentID, BaseIndex: last + 1, MinIndex: last + 1,
		Codec: tail.Codec, SizeLimit: walSegmentSize, CreateTime: now,
	})
	state.NextSegmentID++
	return meta.CommitState(state)
}
