package raftstore

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/hashicorp/raft"
)

// OpenMachine opens or creates the state file at path.
type OpenMachine[R any] func(path string) (Machine[R], error)

// storage is a node's disk, opened and checked.
type storage[R any] struct {
	closeDisk func() error
	faults    *faults

	identity  *identityStore
	stable    *stableStore
	log       *logStore
	snapshots *snapshotStore
	replica   *replica[R]
}

func newStorage[R any](disk Disk) *storage[R] {
	s := &storage[R]{closeDisk: disk.Close, faults: newFaults()}
	s.identity = newIdentityStore(disk.Identity, disk.SaveIdentity)
	s.log = newLogStore(disk.Log, &watermark{file: disk.Watermark, node: disk.Identity.ID}, s.faults)
	s.snapshots = &snapshotStore{SnapshotStore: disk.Snapshots, busy: newChanMutex()}
	return s
}

// openStorage checks a disk, and brings the state up to the newest snapshot. It closes the disk if it fails.
func openStorage[R any](dir string, disk Disk, open OpenMachine[R]) (_ *storage[R], err error) {
	s := newStorage[R](disk)
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	machine, err := open(filepath.Join(dir, stateFile))
	if err != nil {
		return nil, err
	}
	s.replica = newReplica(machine, s.log, s.snapshots, s.faults)
	if err := s.check(disk); err != nil {
		return nil, unusable(dir, err)
	}
	// Only now may the files change, or a second start could pass the checks that the first failed.
	if err := s.replica.catchUp(); err != nil {
		return nil, unusable(dir, err)
	}
	return s, s.recordStart()
}

// check loads the term and the vote, and refuses a disk that has lost anything that the node promised to keep.
func (s *storage[R]) check(disk Disk) (err error) {
	if s.stable, err = loadStableStore(disk.Stable, s.log); err != nil {
		return err
	}
	snapshot, end, err := s.checkLog()
	if err != nil {
		return err
	}
	return s.checkPromises(readWatermark(disk.Watermark, disk.Identity), snapshot, end)
}

// checkLog reads the whole log, and checks that no entry is missing between it and the snapshot. It returns where
// the snapshot ends, and where the two together do.
func (s *storage[R]) checkLog() (snapshot position, end uint64, err error) {
	newest, err := s.snapshots.newest()
	if err != nil {
		return snapshot, end, err
	}
	if newest != nil {
		snapshot = position{newest.Index, newest.Term}
	}
	log, err := s.log.bounds()
	switch {
	case err != nil, log == indexRange{}:
		return snapshot, snapshot.Index, err
	case log.first == 0, log.first > log.last:
		return snapshot, end, fmt.Errorf("its log has lost entries: it begins at %d, and ends at %d", log.first, log.last)
	case newest == nil && log.first > 1:
		return snapshot, end, errors.New("its snapshot is missing")
	case log.first > snapshot.Index+1:
		err = fmt.Errorf("the log begins at entry %d, and the newest snapshot ends at %d", log.first, snapshot.Index)
		return snapshot, end, err
	}
	for index := log.first; index <= log.last; index++ {
		if err := s.log.read(index, new(raft.Log)); errors.Is(err, raft.ErrLogNotFound) {
			return snapshot, end, fmt.Errorf("entry %d of the Raft log is missing", index)
		} else if err != nil {
			return snapshot, end, err
		}
	}
	return snapshot, max(log.last, snapshot.Index), nil
}

// checkPromises looks for signs that the log, the term or the vote were once further than they are.
func (s *storage[R]) checkPromises(promised promises, snapshot position, end uint64) error {
	// An entry is applied only once it is durable here.
	if applied := s.replica.applied.Load(); applied > end {
		return fmt.Errorf("its state is ahead of its log: it has applied entry %d, and the log ends at %d",
			applied, end)
	}
	if promised.Last.Index > end {
		return fmt.Errorf("its log has lost entries: it had reached entry %d, and now ends at %d",
			promised.Last.Index, end)
	}
	if promised.Last.Index > snapshot.Index && promised.Last.Term != 0 {
		if same, err := s.log.holds(promised.Last); !same {
			return errors.Join(fmt.Errorf("entry %d of its log is not the one that it stored", promised.Last.Index), err)
		}
	}
	if once := max(promised.Term, s.stable.vote.term); s.stable.term < once {
		return fmt.Errorf("it has lost Raft's term, which was %d and is now %d", once, s.stable.term)
	}
	if s.stable.vote.term < promised.VoteTerm {
		return fmt.Errorf("it has lost its vote of term %d", promised.VoteTerm)
	}
	return nil
}

// recordStart counts a start of the node, and gives it a watermark of what the disk now holds.
func (s *storage[R]) recordStart() error {
	log, err := s.log.bounds()
	if err != nil {
		return err
	}
	last := position{Index: max(log.last, s.snapshots.index.Load())}
	if last.Index == 0 && s.stable.term == 1 {
		// Raft founds a cluster by storing term 1 and then the first entry, and would refuse to begin again after
		// a crash between the two. No one votes or leads in term 1, so it is safe to forget.
		s.stable.term = 0
	}
	if err := s.stable.retireCandidateKey(); err != nil {
		return err
	}
	mark := s.log.watermark
	mark.record.Boot = s.identity.current().Boot + 1
	if err := mark.setDurably(func(p *promises) { *p = promises{last, s.stable.term, s.stable.vote.term} }); err != nil {
		return err
	}
	return s.identity.update(func(id *Identity) { id.Boot++ })
}

func (s *storage[R]) close() error {
	var err error
	if s.replica != nil {
		err = s.replica.close()
	}
	return errors.Join(err, s.log.settle(), s.closeDisk())
}
