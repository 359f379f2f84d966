//go:build linux

package shim

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// sector is the most that a disk writes whole or not at all.
const sector = 512

// undo takes back one change that has not been synced. Each inode has a journal of these, which
// grows before the change is made and is emptied by a sync.
//
// For a file, Size is its size and Old its content at Offset before the change. For a directory,
// Old holds three names, with a slash between them: the name that appeared, the one that it had
// before, and where the file that it displaced is kept.
type undo struct {
	Size, Offset int64
	Old          []byte
}

const undoHeader = 3 * 8

func (d Dir) journalOf(inode uint64) string {
	return filepath.Join(d.journal(), strconv.FormatUint(inode, 10))
}

// newMark is a file that exists from an inode's creation until its first sync.
func (d Dir) newMark(inode uint64) string { return d.journalOf(inode) + ".new" }

func (d Dir) record(inode uint64, change undo) error {
	f, err := os.OpenFile(d.journalOf(inode), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	data := make([]byte, 0, undoHeader+len(change.Old))
	for _, n := range []int64{change.Size, change.Offset, int64(len(change.Old))} {
		data = binary.BigEndian.AppendUint64(data, uint64(n))
	}
	_, err = f.Write(append(data, change.Old...))
	return errors.Join(err, f.Close())
}

// changes reads a journal, and returns the length of its whole records. A kill can cut the last
// one short, but then its change was never made.
func (d Dir) changes(inode uint64) (changes []undo, whole int64, err error) {
	data, err := os.ReadFile(d.journalOf(inode))
	for len(data) >= undoHeader {
		number := func(i int) int64 { return int64(binary.BigEndian.Uint64(data[8*i:])) }
		end := undoHeader + number(2)
		if end > int64(len(data)) {
			break
		}
		changes = append(changes, undo{number(0), number(1), data[undoHeader:end]})
		data, whole = data[end:], whole+end
	}
	return changes, whole, unlessMissing(err)
}

func (d Dir) forget(inode uint64) error { return unlessMissing(os.Remove(d.journalOf(inode))) }

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (d Dir) recordCreate(parent, inode uint64, path string) error {
	// The number may have belonged to a file that was removed.
	return errors.Join(d.forget(inode), os.WriteFile(d.newMark(inode), nil, 0o600),
		d.record(parent, undo{Old: []byte(filepath.Base(path) + "//")}))
}

func (d Dir) recordRename(parent uint64, from, to string) error {
	kept := ""
	if info, err := os.Stat(to); err == nil && !info.IsDir() {
		kept = strconv.FormatUint(inodeOf(info), 10) + ".displaced"
		if err := os.Link(to, filepath.Join(d.journal(), kept)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return d.record(parent, undo{Old: []byte(filepath.Base(to) + "/" + filepath.Base(from) + "/" + kept)})
}

// Tidy readies the journals for a node's next start. What a killed process wrote stays unsynced,
// but the records that it cut short go, and so does all that no journal needs any more.
func (d Dir) Tidy() error {
	needed := map[string]bool{}
	var errs []error
	d.walk(func(_ string, info fs.FileInfo) {
		inode := inodeOf(info)
		changes, whole, err := d.changes(inode)
		errs = append(errs, err, unlessMissing(os.Truncate(d.journalOf(inode), whole)))
		needed[filepath.Base(d.journalOf(inode))], needed[filepath.Base(d.newMark(inode))] = true, true
		for i := 0; info.IsDir() && i < len(changes); i++ {
			needed[filepath.Base(string(changes[i].Old))] = true
		}
	})
	return errors.Join(append(errs, d.clearJournals(needed))...)
}

func (d Dir) clearJournals(except map[string]bool) error {
	entries, err := os.ReadDir(d.journal())
	for _, entry := range entries {
		if !except[entry.Name()] {
			err = errors.Join(err, os.Remove(filepath.Join(d.journal(), entry.Name())))
		}
	}
	return err
}

// LosePower takes back what a dead node had not synced, and returns how many changes that was.
// If torn, each sector, each file's size and each directory keep some of their first changes.
func (d Dir) LosePower(random *rand.Rand, torn bool) (unsynced int, err error) {
	survivors := func(changes int) int {
		if torn {
			return random.IntN(changes + 1)
		}
		return 0
	}
	type found struct {
		path string
		info fs.FileInfo
	}
	var all []found
	d.walk(func(path string, info fs.FileInfo) { all = append(all, found{path, info}) })
	// Backwards, so that nothing is renamed before what lies within it has had its turn.
	for _, f := range slices.Backward(all) {
		changes, _, err := d.changes(inodeOf(f.info))
		switch {
		case err != nil || len(changes) == 0:
		case f.info.IsDir():
			err = d.rollBackNames(f.path, changes[survivors(len(changes)):])
		default:
			err = rollBackContent(f.path, f.info.Size(), changes, survivors)
		}
		if err != nil {
			return 0, err
		}
		unsynced += len(changes)
	}
	return unsynced, d.clearJournals(nil)
}

func rollBackContent(path string, size int64, changes []undo, survivors func(int) int) (err error) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	kept := map[int64]int{}
	for i, change := range slices.Backward(changes) {
		for old, offset := bytes.NewBuffer(change.Old), change.Offset; old.Len() > 0; {
			part := old.Next(int(sector - offset%sector))
			if _, chosen := kept[offset/sector]; !chosen {
				kept[offset/sector] = survivors(len(changes))
			}
			if i >= kept[offset/sector] {
				if _, err := f.WriteAt(part, offset); err != nil {
					return err
				}
			}
			offset += int64(len(part))
		}
	}
	if n := survivors(len(changes)); n < len(changes) {
		size = changes[n].Size
	}
	return f.Truncate(size)
}

func (d Dir) rollBackNames(dir string, changes []undo) error {
	for _, change := range slices.Backward(changes) {
		names := strings.Split(string(change.Old), "/")
		path, former, displaced := filepath.Join(dir, names[0]), names[1], names[2]
		var err error
		if former == "" {
			err = os.RemoveAll(path)
		} else if _, err = os.Stat(filepath.Join(dir, former)); err != nil { // else it was killed first
			err = unlessMissing(os.Rename(path, filepath.Join(dir, former)))
			if err == nil && displaced != "" {
				err = os.Rename(filepath.Join(d.journal(), displaced), path)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
