package e2e

import (
	"bytes"
	"os"
	"path/filepath"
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
		// On the WAL, the library takes damage to the very last write for a torn one.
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
