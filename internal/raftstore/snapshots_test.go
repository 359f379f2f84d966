package raftstore

import (
	"bytes"
	"io"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
)

// It depends on where Raft keeps an unfinished snapshot.
func TestALargeSnapshotIsSyncedOnTheWayAndReadsBackWhole(t *testing.T) {
	dir := t.TempDir()
	files, err := raft.NewFileSnapshotStore(dir, 1, io.Discard)
	must(t, err)
	store := steadySnapshots{files, filepath.Join(dir, snapshotDir)}
	_, transport := raft.NewInmemTransport("")
	sink, err := store.Create(1, 7, 1, raft.Configuration{}, 0, transport)
	must(t, err)
	want := bytes.Repeat([]byte("row"), syncStep/2)
	for _, part := range [][]byte{want[:syncStep], want[syncStep:]} {
		_, err = sink.Write(part)
		must(t, err)
	}
	if steady, ok := sink.(*steadySink); !ok || steady.unsynced != len(want)-syncStep {
		t.Errorf("the sink is %+v", sink)
	}
	must(t, sink.Close())
	_, source, err := store.Open(sink.ID())
	must(t, err)
	defer source.Close()
	if got, err := io.ReadAll(source); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes of %d: %v", len(got), len(want), err)
	}
}
