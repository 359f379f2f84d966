package raftstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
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
	failures []error
	stop     func()
}

func startOffline(t *testing.T, root string, kind LogKind, machine *ledger) (*offline, error) {
	dir, err := lockDataDir(root)
	if err != nil {
		return nil, err
	}
	n := &offline{}
	if err = dir.adopt("n1", kind); err == nil {
		n.storage, err = openStorage(dir, dir.path(stateFile), func(string) (Machine[string], error) { return machine, nil }, hclog.NewNullLogger())
	}
	if err != nil {
		return nil, errors.Join(err, dir.close())
	}
	n.fail = func(err error) { n.failures = append(n.failures, err) }
	n.stop = sync.OnceFunc(func() { must(t, errors.Join(n.close(), dir.close())) })
	t.Cleanup(n.stop)
	return n, nil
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
	got, _ := n.Apply(log).(outcome[string])
	return got
}

func TestReplaySkipsWhatTheStateHolds(t *testing.T) {
	machine := &ledger{Index: 5}
	n := mustStart(t, t.TempDir(), "", machine)
	n.give(logged(4, 1, "old"))
	n.give(logged(5, 1, "old"))
	got := n.give(logged(8, 1, "new"))
	if !slices.Equal(machine.Commands, []string{"new"}) || !slices.Equal(got.results, []string{"new at 42"}) || n.failures != nil {
		t.Errorf("applied %v, with the outcome %v and the failures %v", machine.Commands, got, n.failures)
	}
}

func TestAnEntryOfAnotherTermDoesNothing(t *testing.T) {
	machine := &ledger{}
	n := mustStart(t, t.TempDir(), "", machine)
	late := logged(1, 1, "expire")
	late.Term = 2
	if got := n.give(late); !errors.Is(got.err, ErrNotLeader) || machine.Commands != nil || machine.Index != 1 {
		t.Errorf("the outcome is %v, and the machine %v", got, machine)
	}
	if got := n.give(logged(2, 2, "next")); got.err != nil || n.failures != nil {
		t.Errorf("the next entry gave %v; failures: %v", got, n.failures)
	}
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
		expectError(t, errors.Join(n.failures...), says)
		expectError(t, n.give(logged(2, 1, "later")).err, says)
		_, err := n.Snapshot()
		expectError(t, err, says)
		if machine.Index != 0 {
			t.Errorf("%s: the machine went on to %v", says, machine)
		}
	}
}

func TestAStateBehindTheSnapshotIsRebuiltAtStart(t *testing.T) {
	root := t.TempDir()
	n := mustStart(t, root, "", &ledger{9, []string{"from the snapshot"}})
	snapshot, err := n.Snapshot()
	must(t, err)
	sink, err := n.snapshots.Create(raft.SnapshotVersionMax, 9, 1, raft.Configuration{}, 1, nil)
	must(t, err)
	must(t, errors.Join(snapshot.Persist(sink), sink.Close(), n.log.StoreLog(logged(10, 1, "x"))))
	n.stop()

	for index, want := range map[uint64]string{0: "from the snapshot", 8: "from the snapshot", 9: "own", 10: "own"} {
		machine := &ledger{index, []string{"own"}}
		n := mustStart(t, root, "", machine)
		if machine.Commands[0] != want || n.applied.Load() != max(index, 9) {
			t.Errorf("a state at %d became %v, with %d applied", index, machine, n.applied.Load())
		}
		n.stop()
	}
	must(t, os.RemoveAll(n.dir.path(snapshotDir)))
	_, err = startOffline(t, root, "", &ledger{})
	expectError(t, err, "its snapshot is missing")
}
