// Package fsm holds the recorder's rules, as a deterministic state machine over package state.
//
// It uses no clock, randomness, goroutine or map order: time arrives with each log entry. A
// refusal is a result, and a command decides on it before it writes anything, because there is
// no rolling back. A broken invariant is a panic.
package fsm

import (
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Result is the outcome of one command. Which fields are set depends on the command.
type Result struct {
	Refusal *pb.Refusal
	// Standing answers an acquire.
	Standing Standing
	// Withdrawn answers a withdraw.
	Withdrawn *pb.WithdrawResponse
	// Receipt answers every other write.
	Receipt *stored.Receipt
	// run is the key of the run that the command wrote, for View.Written.
	run string
}

func runResult(run record, r *pb.Refusal) Result { return Result{Refusal: r, run: run.key()} }

// Event says that a claim began, changed its state, or ended.
type Event struct {
	Key ClaimKey
	// Claim is the row after the change, or the last row of a claim that ended.
	Claim *stored.Claim
	Ended bool
	// Dequeued means that it was waiting until now.
	Dequeued bool
	// Passed means that it has joined a queue ahead of others.
	Passed bool
}

// Machine is one replica of the state.
type Machine struct {
	store *state.Store
	tables

	// These are derived from the tables by load.
	counters      *stored.Counters
	endings       endings
	journal       journalTail
	exportIndexes exportIndexes
	access        accessIndex
	census        census

	observer func(View, []Event)
	listener func(Topic)
	meter    Meter

	// These belong to the entry that is being applied.
	index     uint64
	now       int64
	events    []Event
	unsettled []lockKey // locks whose queue may be able to move
}

// Open opens or creates the state file at path. The error matches state.ErrDamaged if the file
// must be rebuilt.
func Open(path string) (*Machine, error) {
	store, err := state.Open(path)
	if err != nil {
		return nil, err
	}
	m := &Machine{store: store, tables: declareTables(store)}
	store.View(m.load)
	return m, nil
}

func (m *Machine) load() {
	m.counters = &stored.Counters{}
	if saved := m.singletons.Get(countersKey); saved != nil {
		m.counters = proto.CloneOf(saved)
	}
	m.loadEndings()
	m.loadJournal()
	m.census = census{}
	m.exportIndexes = exportIndexes{}
	m.access = accessIndex{changes: m.access.changes + 1}
}

// Apply applies the commands of one log entry, in order. After an error the node must stop.
func (m *Machine) Apply(index uint64, now time.Time, encoded [][]byte) ([]Result, error) {
	commands := make([]stored.Command, len(encoded))
	for i, data := range encoded {
		cmd := &commands[i]
		if err := cmd.UnmarshalVT(data); err != nil {
			return nil, fmt.Errorf("log entry %d has an unreadable command: %w", index, err)
		}
		if cmd.Op == nil || cmd.NeedsFormat > state.Format {
			return nil, fmt.Errorf("log entry %d has a command that this varroad does not know; run a newer varroad", index)
		}
	}
	results := make([]Result, len(commands))
	err := m.store.Update(index, func() {
		m.index, m.now = index, now.UnixMicro()
		for i := range commands {
			results[i] = m.execute(&commands[i])
			m.settle()
		}
		m.saveEndings()
		m.saveJournal()
		m.saveCounters()
		if m.observer != nil && len(m.events) > 0 {
			m.observer(View{m}, m.events)
		}
		clear(m.events)
		m.events = m.events[:0]
	})
	return results, err
}

func (m *Machine) execute(cmd *stored.Command) Result {
	switch op := cmd.Op.(type) {
	case *stored.Command_Acquire:
		return m.acquire(cmd, op.Acquire)
	case *stored.Command_Withdraw:
		return m.withdraw(cmd, op.Withdraw)
	case *stored.Command_TriggerRun:
		return runResult(m.triggerRun(cmd, op.TriggerRun))
	case *stored.Command_ClaimRun:
		return runResult(m.claimRun(cmd, op.ClaimRun))
	case *stored.Command_RecordRun:
		return runResult(m.recordRun(cmd.Caller, op.RecordRun))
	case *stored.Command_ReportRun:
		return runResult(m.reportRun(cmd.Caller, op.ReportRun))
	case *stored.Command_InterruptInstance:
		m.interruptInstance(op.InterruptInstance)
	case *stored.Command_Expire:
		m.expire(op.Expire)
	case *stored.Command_MarkLive:
		return Result{Refusal: m.markLive(cmd.Caller)}
	case *stored.Command_MarkSilent:
		m.markSilent(op.MarkSilent)
	case *stored.Command_Open:
		m.open(op.Open)
	case *stored.Command_ThawDue:
		m.thawDue()
	case *stored.Command_Prune:
		m.prune()
	case *stored.Command_Note:
		m.audit(cmd.Caller, &stored.Audit{Action: op.Note.Action, Target: op.Note.Target})
	default:
		return m.once(cmd, m.executeKeyed)
	}
	return Result{}
}

// executeKeyed runs the commands that a repeat would not leave harmless.
func (m *Machine) executeKeyed(cmd *stored.Command) (*stored.Receipt, *pb.Refusal) {
	switch op := cmd.Op.(type) {
	case *stored.Command_Release:
		return m.release(cmd.Caller, op.Release)
	case *stored.Command_ForceRelease:
		return m.forceRelease(cmd.Caller, op.ForceRelease)
	case *stored.Command_Freeze:
		return m.freeze(cmd.Caller, op.Freeze)
	case *stored.Command_Thaw:
		return m.thaw(cmd.Caller, op.Thaw)
	case *stored.Command_DropWaiter:
		return m.dropWaiter(cmd.Caller, op.DropWaiter)
	case *stored.Command_InterruptRun:
		return m.interruptRun(cmd.Caller, op.InterruptRun)
	case *stored.Command_EndRun:
		return m.endRun(cmd.Caller, op.EndRun)
	case *stored.Command_SummarizeRun:
		return m.summarizeRun(cmd.Caller, op.SummarizeRun)
	case *stored.Command_ExportSchedules:
		return m.exportSchedules(cmd.Caller, op.ExportSchedules)
	case *stored.Command_ConfirmGone:
		return m.confirmGone(cmd.Caller, op.ConfirmGone)
	case *stored.Command_Apply:
		return m.applyObjects(cmd.Caller, op.Apply)
	case *stored.Command_Delete:
		return m.deleteObject(cmd.Caller, op.Delete)
	case *stored.Command_SetStatus:
		return m.setStatus(cmd.Caller, op.SetStatus)
	case *stored.Command_Resume:
		return m.resume(cmd.Caller)
	}
	panic(fmt.Sprintf("no rule for the command %T", cmd.Op))
}

func (m *Machine) saveCounters() {
	m.singletons.Put(countersKey, proto.CloneOf(m.counters))
}

// Observe sets the one function that hears of each entry's events, or with nil removes it. It
// runs within the entry, so no View sees a change before it has, and must not keep the slice.
func (m *Machine) Observe(observer func(View, []Event)) {
	m.store.View(func() { m.observer = observer })
}

// View is read access to the state between two entries. The rows that it returns are shared, and
// must not be changed.
type View struct{ m *Machine }

// View runs read while no entry is applied, so read must be quick.
func (m *Machine) View(read func(View)) {
	m.store.View(func() { read(View{m}) })
}

// Applied returns the index of the last entry that the state holds.
func (m *Machine) Applied() uint64 { return m.store.Applied() }

// Unflushed returns how many rows are only in memory.
func (m *Machine) Unflushed() int { return m.store.Unflushed() }

// Flush writes the state to its file.
func (m *Machine) Flush() error { return m.store.Flush() }

// Snapshot returns the state as it is now.
func (m *Machine) Snapshot() (*state.Snapshot, error) { return m.store.Snapshot() }

// Restore replaces the state with the dump of a snapshot.
func (m *Machine) Restore(dump io.Reader) error { return m.store.Restore(dump, m.load) }

// Close flushes and closes the state file.
func (m *Machine) Close() error { return m.store.Close() }
