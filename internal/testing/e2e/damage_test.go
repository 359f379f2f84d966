package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// rot changes the files of a node that match a pattern, of which there must be some.
func (f *fleet) rot(n *cluster.Node, pattern string, damage func([]byte) []byte) {
	paths, err := filepath.Glob(filepath.Join(n.Dir, pattern))
	f.ok(err)
	changed := false
	for _, path := range paths {
		data, err := os.ReadFile(path)
		f.ok(err)
		damaged := damage(bytes.Clone(data))
		changed = changed || !bytes.Equal(damaged, data)
		f.ok(os.WriteFile(path, damaged, 0o600))
	}
	if !changed {
		f.t.Fatalf("nothing in %s was changed", pattern)
	}
}

func flipMiddle(data []byte) []byte {
	data[len(data)/2] ^= 0xff
	return data
}

func TestAChangedByteInTheLogIsNeverApplied(t *testing.T) {
	onBothLogStores(t, func(t *testing.T, store string) {
		f := own(t, 1, "--log-store", store)
		n := f.Nodes[0]
		f.acquire("deployprod", "holder")
		f.acquire("later", "later")
		n.Stop()
		f.rot(n, map[string]string{"bolt": "raft.db", "wal": "wal/*.wal"}[store], func(data []byte) []byte {
			return bytes.ReplaceAll(data, []byte("deployprod"), []byte("deployproe"))
		})
		n.Start()
		if status := n.Wait(); status != 1 {
			t.Fatalf("the node exited with %d, want 1", status)
		}
		f.says(n.Log(), "of the Raft log is damaged", "move the directory's content away")
	})
}

// withDamagedSnapshots returns a stopped cluster whose state files are sound, and whose snapshots
// are not. It takes no more snapshots unasked.
func withDamagedSnapshots(t *testing.T) (*fleet, *records, uint64) {
	f := own(t, 3, "--snapshot-bytes", "16KiB")
	kept := f.record()
	f.writePast(0, f.Nodes...)
	last := f.nextToken(f.client())
	f.verify(3)
	for _, n := range f.Nodes {
		n.Stop()
		n.Flags = []string{"--snapshot-bytes", "1GiB"}
		f.rot(n, "snapshots/*/state.bin", flipMiddle)
	}
	return f, kept, last
}

func TestEachNodeReplacesADamagedSnapshotBeforeAPeerNeedsIt(t *testing.T) {
	f, kept, _ := withDamagedSnapshots(t)
	f.startAll()
	for _, n := range f.Nodes {
		cluster.Eventually(t, func() error {
			if _, since, _ := strings.Cut(n.Log(), "the snapshot is damaged"); !strings.Contains(since, "took a snapshot") {
				return fmt.Errorf("%s has not replaced its snapshot", n.ID)
			}
			return nil
		})
	}
	// The new ones are all that is left to rebuild the state from.
	f.killAll()
	for _, n := range f.Nodes {
		f.ok(os.Remove(filepath.Join(n.Dir, "state.db")))
	}
	f.startAll()
	kept.check()
}

func TestALeaderReplacesADamagedSnapshotForAWipedNode(t *testing.T) {
	f, kept, _ := withDamagedSnapshots(t)
	f.Nodes[2].Wipe()
	f.startAll()
	kept.check()
	f.verify(3)
}

func TestRecoveryNeedsNoSnapshotIfTheStateFileIsSound(t *testing.T) {
	f, kept, last := withDamagedSnapshots(t)
	for _, n := range f.Nodes[1:] {
		n.Wipe()
	}
	f.varroad("recover", "--data-dir", f.Nodes[0].Dir).exits(0)
	f.resumeSeeded(kept, last)
}

// written returns how much of a file is not padding.
func written(data []byte) int { return len(bytes.TrimRight(data, "\x00")) }

// With B down, the leader and A acknowledge a grant, and are killed. If A then started on a cut log, A and B would
// be a majority that has never heard of the grant.
func TestANodeWhoseLogWasCutDoesNotHelpToGrantALockAgain(t *testing.T) {
	t.Parallel()
	for _, percent := range []int{40, 75, 99} {
		t.Run(fmt.Sprint(percent, " percent"), func(t *testing.T) {
			f := own(t, 3, "--log-store", "wal")
			leader := f.Leader()
			a, b := f.Others(leader)[0], f.Others(leader)[1]
			b.Kill()
			kept := f.record()
			f.killAll()
			f.rot(a, "wal/*.wal", func(data []byte) []byte { return data[:written(data)*percent/100] })
			b.Start()
			a.Start()
			if status := a.Wait(); status != 1 {
				t.Fatalf("the node exited with %d, want 1", status)
			}
			f.says(a.Log(), "cannot be used", "move the directory's content away")

			a.Wipe()
			a.Start()
			leader.Start()
			f.WaitReady()
			kept.check()
			f.verify(3)
		})
	}
}

// fileDamages change a file's content. Nil deletes the file.
var fileDamages = map[string]func([]byte) []byte{
	"deleted": func([]byte) []byte { return nil },
	"emptied": func([]byte) []byte { return []byte{} },
	"cut":     func(data []byte) []byte { return data[:written(data)/2] },
	"flipped": func(data []byte) []byte {
		for at, step := 0, max(written(data)/50, 7); at < len(data) && at < 50*step; at += step {
			data[at] ^= 0x04
		}
		return data
	},
}

func TestANodeWithADamagedFileRecoversOrSaysWhatToDo(t *testing.T) {
	onBothLogStores(t, func(t *testing.T, store string) {
		f := own(t, 1, "--log-store", store, "--snapshot-bytes", "16KiB")
		n := f.Nodes[0]
		f.writePast(0, n)
		n.Stop()
		n.Flags = []string{"--snapshot-bytes", "1GiB"}
		f.startAll()
		kept := f.record()
		n.Kill()
		// It holds nothing, and is made again at each start.
		f.ok(os.Remove(filepath.Join(n.Dir, "reserve")))
		sound := t.TempDir()
		f.ok(os.CopyFS(sound, os.DirFS(n.Dir)))

		f.ok(fs.WalkDir(os.DirFS(sound), ".", func(name string, file fs.DirEntry, err error) error {
			if err != nil || file.IsDir() {
				return err
			}
			for how, damage := range fileDamages {
				n.Wipe()
				f.ok(os.CopyFS(n.Dir, os.DirFS(sound)))
				path := filepath.Join(n.Dir, name)
				data, err := os.ReadFile(path)
				f.ok(errors.Join(err, os.Remove(path)))
				if data = damage(data); data != nil {
					f.ok(os.WriteFile(path, data, 0o600))
				}
				f.ctx = t.Context() // each step below has a limit of its own
				t.Logf("%s %s: %s", name, how, f.recoversOrRefuses(n, kept))
			}
			return nil
		}))
	})
}

func (f *fleet) recoversOrRefuses(n *cluster.Node, kept *records) (outcome string) {
	f.t.Helper()
	logged := len(n.Log())
	n.Start()
	cluster.Eventually(f.t, func() error {
		if n.Running() && !strings.Contains(n.Log()[logged:], "msg=started") {
			return errors.New("the node has neither started nor stopped")
		}
		return nil
	})
	if log := n.Log()[logged:]; !strings.Contains(log, "msg=started") {
		if status := n.Wait(); status != 1 || strings.Contains(log, "goroutine ") {
			f.t.Fatalf("the node exited with %d:\n%s", status, log)
		}
		f.says(log, "move the directory's content away")
		return "refused"
	}
	f.WaitReady()
	kept.check()
	return "recovered"
}

func TestRecoveryTakesWhatIsLeftOfACutLog(t *testing.T) {
	onBothLogStores(t, func(t *testing.T, store string) {
		f := own(t, 3, "--log-store", store, "--snapshot-bytes", "16KiB")
		kept, survivor := f.record(), f.Nodes[0]
		f.writePast(0, survivor)
		last := f.nextToken(f.client())
		f.verify(3)
		survivor.Stop()
		for _, n := range f.Nodes[1:] {
			n.Wipe()
		}
		f.rot(survivor, map[string]string{"bolt": "raft.db", "wal": "wal/*.wal"}[store], func(data []byte) []byte {
			return data[:written(data)/10]
		})
		f.varroad("recover", "--data-dir", survivor.Dir).exits(0, "the former data is damaged", "may be lost")
		f.resumeSeeded(kept, last)
	})
}
