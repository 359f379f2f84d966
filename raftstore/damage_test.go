package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
)

const runbookMessage = "move the directory's content away"

// kept is all that a node has promised to keep.
type kept struct {
	id       Identity
	term     uint64
	vote     vote
	snapshot position
	members  raft.Configuration
	entries  []string
	state    []string
}

func (n *offline) kept(t *testing.T, machine *ledger) kept {
	k := kept{id: n.identity.current(), term: n.stable.term, vote: n.stable.vote, state: machine.Commands}
	k.id.Boot = 0
	newest, err := n.snapshots.newest()
	must(t, err)
	k.snapshot, k.members = position{newest.Index, newest.Term}, newest.Configuration
	for index := newest.Index + 1; index <= bounds(t, n.log)[1]; index++ {
		var entry raft.Log
		must(t, n.log.read(index, &entry))
		k.entries = append(k.entries, fmt.Sprintf("%d %d %x", entry.Index, entry.Term, entry.Data))
	}
	return k
}

// smallWAL gives a new directory a log with segments of 4 KiB, so that a few entries fill several.
func smallWAL(t *testing.T, root string, fill func(*wal.WAL)) {
	mustStart(t, root, LogWAL, &ledger{}).stop()
	dir := filepath.Join(root, walDir)
	must(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)))
	log, err := wal.Open(dir, wal.WithSegmentSize(4096), wal.WithLogger(hclog.NewNullLogger()))
	must(t, err)
	fill(log)
	must(t, log.Close())
}

func checksummed(entries []*raft.Log) []*raft.Log {
	for _, entry := range entries {
		entry.Extensions = entryChecksum(entry)
	}
	return entries
}

// usedDirectory returns the files of a node that has a snapshot, a log, a vote, and a state that is behind them all.
func usedDirectory(t *testing.T, kind LogKind, lastWrite string) (files map[string][]byte, promised kept) {
	root, machine := t.TempDir(), &ledger{}
	if kind == LogWAL {
		smallWAL(t, root, func(log *wal.WAL) {
			for first := uint64(1); first < 100; first += 10 {
				must(t, log.StoreLogs(checksummed(span(first, first+9, 2))))
			}
		})
		disk, err := openBolt(filepath.Join(root, raftFile), false)
		must(t, err)
		must(t, errors.Join(disk.SetUint64([]byte(keyTerm), 2), disk.Close()))
	}
	n := mustStart(t, root, kind, machine)
	if must(t, n.stable.saveTerm(3)); kind == LogBolt {
		must(t, n.log.StoreLogs(span(1, 100, 2)))
	}
	must(t, n.identity.update(func(id *Identity) { id.Cluster, id.Founders = "c0ffee", []string{"a", "b"} }))
	*machine = ledger{20, []string{"in the snapshot"}}
	n.snapshot(t, position{20, 2})
	must(t, n.log.DeleteRange(1, 15))
	writes := map[string]func() error{
		"entry": func() error { return n.log.StoreLogs(span(101, 102, 3)) },
		"vote":  func() error { return castVote(n.stable, 3, "n2@b") },
	}
	for name, write := range writes {
		if name != lastWrite {
			must(t, write())
		}
	}
	must(t, writes[lastWrite]())
	promised = n.kept(t, machine)
	n.stop()

	files = map[string][]byte{}
	must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = os.ReadFile(filepath.Join(root, path))
		}
		return err
	}))
	return files, promised
}

// damages returns ways to damage a file, by name. Nil content is a file that is gone.
func damages(random *rand.Rand, content []byte) map[string][]byte {
	all := map[string][]byte{"deleted": nil, "emptied": {}}
	// Most of these files are padding, where damage would change nothing.
	var used []int
	for i, b := range content {
		if b != 0 {
			used = append(used, i)
		}
	}
	for _, percent := range []int{10, 40, 75, 99} {
		all[fmt.Sprintf("cut to %d%%", percent)] = content[:used[len(used)*percent/100]]
	}
	// The first bytes in use of each page hold bbolt's two roots.
	targets := []int{used[0], used[len(used)-1], min(32, len(content)-1), min(os.Getpagesize()+32, len(content)-1)}
	for range 24 {
		targets = append(targets, used[random.IntN(len(used))])
	}
	for _, at := range targets {
		flipped, mask := bytes.Clone(content), []byte{1, 2, 0x10, 0xff}[random.IntN(4)]
		flipped[at] ^= mask
		all[fmt.Sprintf("byte %d xor %#x", at, mask)] = flipped
	}
	return all
}

func writeDirectory(t *testing.T, root string, files map[string][]byte, changed string, content []byte) {
	must(t, os.RemoveAll(root))
	for path, data := range files {
		if path == changed {
			data = content
		}
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o700))
		if data != nil {
			must(t, os.WriteFile(filepath.Join(root, path), data, 0o600))
		}
	}
}

func TestDamageToAnyFileLosesNothingOrIsRefused(t *testing.T) {
	for _, c := range []struct {
		kind      LogKind
		lastWrite string
	}{{LogBolt, "entry"}, {LogBolt, "vote"}, {LogWAL, "vote"}} {
		files, promised := usedDirectory(t, c.kind, c.lastWrite)
		for path, content := range files {
			t.Run(fmt.Sprint(c.kind, " ", c.lastWrite, " ", path), func(t *testing.T) {
				t.Parallel()
				root, refused := filepath.Join(t.TempDir(), "data"), 0
				for how, damaged := range damages(rand.New(rand.NewPCG(1, uint64(len(content)))), content) {
					writeDirectory(t, root, files, path, damaged)
					machine := &ledger{}
					n, err := startOffline(t, root, "", machine)
					if err != nil {
						refused++
						// A refusal must not mend the directory into one that has lost something and starts.
						if !strings.Contains(err.Error(), runbookMessage) {
							t.Errorf("%s: %v", how, err)
						}
						if n, err = startOffline(t, root, "", machine); err != nil {
							continue
						}
					}
					if got := n.kept(t, machine); !reflect.DeepEqual(got, promised) {
						t.Errorf("%s: it started with %d entries and\n%+.20v, want %d and\n%+.20v",
							how, len(got.entries), got, len(promised.entries), promised)
					}
					if err := n.log.StoreLogs(span(103, 103, 3)); err != nil {
						t.Errorf("%s: it started, and cannot write: %v", how, err)
					}
					n.stop()
				}
				if (refused == 0) != (path == watermarkFile) {
					t.Errorf("%d kinds of damage were refused", refused)
				}
			})
		}
	}
}

// With the watermark lost to a power cut, or on data of the first release, the state is what shows a cut log.
func TestAStateAheadOfItsLogIsRefused(t *testing.T) {
	files, _ := usedDirectory(t, LogWAL, "entry")
	root := t.TempDir()
	writeDirectory(t, root, files, watermarkFile, nil)
	for range 2 {
		_, err := startOffline(t, root, "", &ledger{Index: 103})
		expectError(t, err, "its state is ahead of its log: it has applied entry 103, and the log ends at 102")
	}
	mustStart(t, root, "", &ledger{Index: 102})
}

func TestAWatermarkFromBeforeAnotherReleaseRanIsIgnored(t *testing.T) {
	root := t.TempDir()
	n := mustStart(t, root, LogBolt, &ledger{})
	must(t, errors.Join(n.stable.saveTerm(2), n.log.StoreLogs(span(1, 5, 2)), n.log.disk.DeleteRange(4, 5)))
	id := n.identity.current()
	n.stop()
	_, err := startOffline(t, root, "", &ledger{})
	expectError(t, err, "it had reached entry 5, and now ends at 3")
	id.Boot++
	must(t, (&dataDir{root: root}).saveIdentity(id))
	mustStart(t, root, "", &ledger{})
}

func TestAWALWhoseRotationFailedTakesWritesAfterARestart(t *testing.T) {
	root := t.TempDir()
	smallWAL(t, root, func(log *wal.WAL) { must(t, log.StoreLogs(checksummed(span(1, 1, 0)))) })
	// The list of segments is put back as it was before the rotation.
	meta := filepath.Join(root, walMetaFile)
	before, err := os.ReadFile(meta)
	must(t, err)
	n := mustStart(t, root, "", &ledger{})
	must(t, n.log.StoreLogs(span(2, 200, 0)))
	n.stop()
	must(t, os.WriteFile(meta, before, 0o600))

	bare, err := wal.Open(filepath.Join(root, walDir))
	must(t, err)
	if err := bare.StoreLogs(span(201, 201, 0)); !errors.Is(err, wal.ErrSealed) {
		t.Errorf("the library gave %v; if it now finishes a rotation itself, prepareSegments need not", err)
	}
	must(t, bare.Close())

	n = mustStart(t, root, "", &ledger{})
	must(t, n.log.StoreLogs(span(201, 201, 0)))
	n.stop()
	if got := bounds(t, mustStart(t, root, "", &ledger{}).log); got != [2]uint64{1, 201} {
		t.Errorf("the log spans %v", got)
	}
}

func FuzzIdentity(f *testing.F) {
	f.Add(encodeIdentity(Identity{ID: "n1@a", Log: LogWAL, Boot: 3, Cluster: "c", Founders: []string{"a", "b"}}))
	f.Add([]byte(`{"format":1,"id":"n1@a","logStore":"bolt","boot":1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		id, err := decodeIdentity(data)
		if err != nil {
			return
		}
		if again, err := decodeIdentity(encodeIdentity(id)); err != nil || fmt.Sprint(again) != fmt.Sprint(id) {
			t.Errorf("%+v came back as %+v, %v", id, again, err)
		}
	})
}
