package raftstore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/durable"
)

// keptSnapshots is 1 because an older snapshot is of no use once the log has been cut.
const keptSnapshots = 1

// OpenMachine opens or creates the state file at path.
type OpenMachine[R any] func(path string) (Machine[R], error)

// openStorage opens the log and the snapshots of a directory whose identity is loaded, and the
// machine at statePath. It counts as a start of the node.
func openStorage[R any](dir *dataDir, statePath string, open OpenMachine[R], logger hclog.Logger) (_ *storage[R], err error) {
	s := &storage[R]{dir: dir}
	if s.log, err = openLogStore(dir, logger); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	// node.json comes after the log and before all else, so that its absence, or the log's, shows.
	if err := dir.update(func(id *identity) { id.Boot++ }); err != nil {
		return nil, err
	}
	if s.snapshots, err = openSnapshots(dir, logger); err != nil {
		return nil, err
	}
	if s.machine, err = open(statePath); err != nil {
		return nil, err
	}
	return s, s.catchUp()
}

func openSnapshots(dir *dataDir, logger hclog.Logger) (*raft.FileSnapshotStore, error) {
	// Raft never removes the half-written snapshot that a crash leaves.
	entries, _ := os.ReadDir(dir.path(snapshotDir))
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".tmp" {
			if err := os.RemoveAll(filepath.Join(dir.path(snapshotDir), entry.Name())); err != nil {
				return nil, err
			}
		}
	}
	if err := durable.MkdirAll(dir.path(snapshotDir)); err != nil {
		return nil, err
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir.root, keptSnapshots, logger)
	if err != nil {
		return nil, fmt.Errorf("open the snapshots: %w", err)
	}
	return snapshots, nil
}

func (s *storage[R]) close() error {
	s.hashes.wait()
	var err error
	if s.machine != nil {
		err = s.machine.Close()
	}
	return errors.Join(err, s.log.close())
}
