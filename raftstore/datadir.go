package raftstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"github.com/varroa-fleet/recorder/internal/durable"
)

// The files of a data directory.
const (
	identityFile  = "node.json"
	raftFile      = "raft.db"
	walDir        = "wal"
	watermarkFile = "watermark"
	stateFile     = "state.db"
	snapshotDir   = "snapshots"
)

// dataDir is a data directory that this process has to itself.
type dataDir struct {
	root string
	lock *os.File
}

func lockDataDir(root string) (*dataDir, error) {
	if err := durable.MkdirAll(root); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	lock, err := os.Open(root)
	if err != nil {
		return nil, fmt.Errorf("open the data directory: %w", err)
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		err = fmt.Errorf("the data directory %s is in use by another varroad; stop that one first (%w)", root, err)
		return nil, errors.Join(err, lock.Close())
	}
	return &dataDir{root: root, lock: lock}, nil
}

func (d *dataDir) close() error { return d.lock.Close() }

func (d *dataDir) path(name string) string { return filepath.Join(d.root, name) }

func (d *dataDir) has(name string) bool {
	_, err := os.Stat(d.path(name))
	return err == nil
}

// unusableError is for files that are missing or damaged, or that contradict each other.
type unusableError struct {
	dir     string
	problem error
}

func unusable(dir string, problem error) error { return unusableError{dir, problem} }

func (e unusableError) Error() string {
	return fmt.Sprintf("the data directory %s cannot be used: %v. If the other nodes have a quorum, move the "+
		"directory's content away and start again; the node then gets its data from them", e.dir, e.problem)
}

func (d *dataDir) missing(name string) error {
	return unusable(d.root, errors.New(name+" is missing"))
}

func (d *dataDir) unopenable(name string, cause error) error {
	return unusable(d.root, fmt.Errorf("%s does not open (%w)", name, cause))
}

// load reads node.json, and reports false if the directory is new.
func (d *dataDir) load() (id Identity, found bool, err error) {
	data, err := os.ReadFile(d.path(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		if d.has(stateFile) || d.has(snapshotDir) {
			return id, false, d.missing(identityFile)
		}
		return id, false, nil
	} else if err != nil {
		return id, false, err
	}
	id, err = decodeIdentity(data)
	if errors.Is(err, errNewerFormat) {
		return id, false, fmt.Errorf("%s: %w", d.root, err)
	} else if err != nil {
		return id, false, unusable(d.root, fmt.Errorf("%s is unreadable (%w)", identityFile, err))
	}

	// The libraries would take a missing or empty file for a new one, and the node would forget its promises.
	needed := []string{raftFile}
	if id.Log == LogWAL {
		needed = append(needed, walMetaFile)
	}
	for _, name := range needed {
		if info, err := os.Stat(d.path(name)); err != nil || info.Size() == 0 {
			return id, false, d.missing(name)
		}
	}
	return id, true, nil
}

// identify checks the directory against the node's flags, or draws an identity for a new one. It writes nothing.
func (d *dataDir) identify(name string, kind LogKind) (Identity, error) {
	id, found, err := d.load()
	switch {
	case err != nil:
		return id, err
	case !found:
		return newIdentity(name, kind)
	case id.ID.Name() != name:
		return id, fmt.Errorf("the data directory %s belongs to node %s, not %s", d.root, id.ID.Name(), name)
	case kind != "" && kind != id.Log:
		return id, fmt.Errorf("the data directory %s has a %s log, and --log-store says %s. To switch, stop this one "+
			"node, move the directory's content away and start it again; it then gets its data from the others",
			d.root, id.Log, kind)
	}
	return id, nil
}

func (d *dataDir) saveIdentity(id Identity) error {
	if err := durable.WriteFile(d.path(identityFile), encodeIdentity(id)); err != nil {
		return fmt.Errorf("write %s: %w", identityFile, err)
	}
	return nil
}

// openDisk opens the directory's files, or creates them.
func (d *dataDir) openDisk(id Identity, logger hclog.Logger) (_ Disk, err error) {
	var files []io.Closer
	disk := Disk{Identity: id, SaveIdentity: d.saveIdentity, Close: func() (err error) {
		for _, file := range files {
			err = errors.Join(err, file.Close())
		}
		return err
	}}
	defer func() {
		if err != nil {
			err = errors.Join(err, disk.Close())
		}
	}()

	isNew := !d.has(identityFile)
	bolt, err := openBolt(d.path(raftFile), isNew)
	if err != nil {
		return Disk{}, d.unopenable(raftFile, err)
	}
	disk.Log, disk.Stable, files = bolt, bolt, append(files, bolt)
	if id.Log == LogWAL {
		segments, err := openWAL(d.path(walDir), isNew, logger)
		if err != nil {
			return Disk{}, d.unopenable(walDir, err)
		}
		disk.Log, files = segments, append(files, segments)
	}
	// node.json is made after the log and before all else, so that the loss of either shows.
	if isNew {
		if err := d.saveIdentity(id); err != nil {
			return Disk{}, err
		}
	}
	mark, err := os.OpenFile(d.path(watermarkFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return Disk{}, err
	}
	disk.Watermark, files = mark, append(files, mark)
	disk.Snapshots, err = openSnapshotFiles(d.root, logger)
	return disk, err
}
