package sim

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/raftstore"
)

// writeID tells the clients' writes apart. It is the whole command.
type writeID uint64

// machineState stands for the list of all writes that have been applied.
type machineState struct {
	Index uint64
	Count int64
	// Hash covers the writes, in order.
	Hash uint64
}

func (s machineState) with(id writeID) machineState {
	return machineState{s.Index, s.Count + 1, (s.Hash ^ uint64(id)) * 0x100000001b3}
}

func (s machineState) Dump(w io.Writer) error { return binary.Write(w, binary.BigEndian, s) }
func (machineState) Size() uint64             { return 24 }
func (machineState) Close() error             { return nil }

// machine appends each write to a list, and returns the list's new length.
type machine struct {
	process *process
	mu      sync.Mutex
	state   machineState
}

func (m *machine) current() machineState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func (m *machine) set(state machineState) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = state
}

func (m *machine) count() int                            { return int(m.current().Count) }
func (m *machine) Applied() uint64                       { return m.current().Index }
func (m *machine) Snapshot() (raftstore.Snapshot, error) { return m.current(), nil }
func (m *machine) Close() error                          { return nil }

func (m *machine) Apply(index uint64, _ time.Time, commands [][]byte) (lengths []int, _ error) {
	p, state := m.process, m.current()
	if p.node.random.chance(p.node.world.plan.slowApplies) {
		time.Sleep(p.node.random.between(time.Millisecond, 100*time.Millisecond))
	}
	state.Index = index
	for _, command := range commands {
		id := writeID(binary.BigEndian.Uint64(command))
		state = state.with(id)
		p.node.world.check.appliedWrite(p, state, id)
		lengths = append(lengths, int(state.Count))
	}
	p.node.world.check.reached(p, state)
	m.set(state)
	if p.node.random.chance(0.3) {
		p.disk.use(func(c *diskContent) { c.state = state })
	}
	return lengths, nil
}

func (m *machine) Restore(dump io.Reader) error {
	p, w := m.process, m.process.node.world
	var state machineState
	if err := binary.Read(dump, binary.BigEndian, &state); err != nil {
		return err
	}
	if before := m.current(); state.Index < before.Index && !p.dead() {
		w.violate(noStaleRead, "a snapshot set the state of %s back from entry %d to %d",
			p.node.name, before.Index, state.Index)
	}
	w.check.reached(p, state)
	what := fmt.Sprint("the state of the snapshot at ", state.Index)
	if err := p.disk.write(snapshotWrite, what, func(c *diskContent) { c.state = state }); err != nil {
		return err
	}
	p.disk.restored.Store(true)
	if p.started.Load() {
		w.tally(func(r *result) { r.SnapshotsCopied++ })
	}
	m.set(state)
	return nil
}
