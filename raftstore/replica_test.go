package raftstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// ledger is a machine that lists its commands. It fails on the command "fail".
type ledger struct {
	Index    uint64
	Commands []string
}

func (l *ledger) Apply(index uint64, now time.Time, commands [][]byte) (results []string, err error) {
	for _, command := range commands {
		if string(command) == "fail" {
			return nil, errors.New("the machine failed")
		}
		l.Commands = append(l.Commands, string(command))
		results = append(results, fmt.Sprintf("%s at %d", command, now.UnixMicro()))
	}
	l.Index = index
	return results, nil
}

func (l *ledger) Applied() uint64             { return l.Index }
func (l *ledger) Snapshot() (Snapshot, error) { return &ledger{l.Index, slices.Clone(l.Commands)}, nil }
func (l *ledger) Dump(w io.Writer) error      { return json.NewEncoder(w).Encode(l) }
func (l *ledger) Restore(r io.Reader) error   { return json.NewDecoder(r).Decode(l) }
func (l *ledger) Size() uint64                { return 1 }
func (l *ledger) Close() error                { return nil }

// offline is a node's storage on a real directory, with no Raft and no network.
type offline struct {
	*storage[string]
	stop func()
}

func startOffline(t *testing.T, root string, kind LogKind, machine *ledger) (_ *offline, err error) {
	dir, err := lockDataDir(root)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			must(t, dir.close())
		}
	}()
	id, err := dir.identify("n1", kind)
	if err != nil {
		return nil, err
	}
	disk, err := dir.openDisk(id, hclog.NewNullLogger())
	if err != nil {
		return nil, err
	}
	n := &offline{}
	n.storage, err = openStorage(root, disk, func(string) (Machine[string], error) { return machine, nil })
	if err != nil {
		return nil, err
	}
	n.stop = sync.OnceFunc(func() { _ = n.close(); must(t, dir.close()) })
	t.Cleanup(n.stop)
	return n, nil
}

// failure returns the error that would have stopped the node, or nil.
func (f *faults) failure() error {
	select {
	case err := <-f.first:
		return err
	default:
		return nil
	}
}

// snapshot stores the state as a snapshot that ends at a position.
func (n *offline) snapshot(t *testing.T, at position) {
	t.Helper()
	state, err := n.replica.Snapshot()
	must(t, err)
	_, encoder := raft.NewInmemTransport("")
	members := raft.Configuration{Servers: []raft.Server{NodeID("n1@a").server(), NodeID("n2@b").server()}}
	members.Servers[1].Suffrage = raft.Nonvoter
	sink, err := n.snapshots.Create(raft.SnapshotVersionMax, at.Index, at.Term, members, 1, encoder)
	must(t, err)
	must(t, errors.Join(state.Persist(sink), sink.Close()))
}

func mustStart(t *testing.T, root string, kind LogKind, machine *ledger) *offline {
	t.Helper()
	n, err := startOffline(t, root, kind, machine)
	must(t, err)
	return n
}

func logged(index, term uint64, command string) *raft.Log {
	return &raft.Log{Index: index, Term: term, Data: (&entry{term: term, time: 42, commands: [][]byte{[]byte(command)}}).encode()}
}

func (n *offline) give(log *raft.Log) outcome[string] {
	got, _ := n.replica.Apply(log).(outcome[string])
	return got
}

func TestReplaySkipsWhatTheStateHolds(t *testing.T) {
	machine := &ledger{Index: 5}
	n := &offline{storage: &storage[string]{replica: newReplica(machine, nil, nil, newFaults())}}
	n.give(logged(4, 1, "old"))
	if _, err := n.replica.Snapshot(); !errors.Is(err, errReplaying) {
		t.Errorf("a snapshot of the state at 5, which Raft would label 4, gave %v", err)
	}
	n.give(logged(5, 1, "old"))
	_, err := n.replica.Snapshot()
	must(t, err)
	got := n.give(logged(8, 1, "new"))
	if !slices.Equal(machine.Commands, []string{"new"}) || !slices.Equal(got.results, []string{"new at 42"}) {
		t.Errorf("applied %v, with the outcome %v", machine.Commands, got)
	}
	must(t, n.replica.faults.failure())
}

func TestAnEntryOfAnotherTermDoesNothing(t *testing.T) {
	machine := &ledger{}
	n := mustStart(t, t.TempDir(), "", machine)
	late := logged(1, 1, "expire")
	late.Term = 2
	if got := n.give(late); !errors.Is(got.err, ErrNotLeader) || machine.Commands != nil || machine.Index != 1 {
		t.Errorf("the outcome is %v, and the machine %v", got, machine)
	}
	must(t, errors.Join(n.give(logged(2, 2, "next")).err, n.faults.failure()))
}

func TestAnEntryThatCannotBeAppliedStopsTheNode(t *testing.T) {
	for says, data := range map[string][]byte{
		"run a newer varroad": append([]byte{entryFormat + 1}, logged(1, 1, "x").Data[1:]...),
		"cut short":           {entryFormat},
		"the machine failed":  logged(1, 1, "fail").Data,
	} {
		machine := &ledger{}
		n := mustStart(t, t.TempDir(), "", machine)
		n.give(&raft.Log{Index: 1, Term: 1, Data: data})
		expectError(t, n.faults.failure(), says)
		expectError(t, n.give(logged(2, 1, "later")).err, says)
		_, err := n.replica.Snapshot()
		expectError(t, err, says)
		if machine.Index != 0 {
			t.Errorf("%s: the machine went on to %v", says, machine)
		}
	}
}

func TestAStateBehindTheSnapshotIsRebuiltAtStart(t *testing.T) {
	root := t.TempDir()
	machine := &ledger{}
	n := mustStart(t, root, "", machine)
	*machine = ledger{9, []string{"from the snapshot"}}
	n.snapshot(t, position{9, 1})
	must(t, errors.Join(n.stable.saveTerm(1), n.log.StoreLog(logged(10, 1, "x"))))
	n.stop()

	for index, want := range map[uint64]string{0: "from the snapshot", 8: "from the snapshot", 9: "own", 10: "own"} {
		machine := &ledger{index, []string{"own"}}
		n := mustStart(t, root, "", machine)
		if machine.Commands[0] != want || n.replica.applied.Load() != max(index, 9) {
			t.Errorf("a state at %d became %v, with %d applied", index, machine, n.replica.applied.Load())
		}
		n.stop()
	}
	must(t, os.RemoveAll(filepath.Join(root, snapshotDir)))
	_, err := startOffline(t, root, "", &ledger{})
	expectError(t, err, "its snapshot is missing")
}
