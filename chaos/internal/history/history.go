package history

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// Change is what a journal event says happened.
type Change string

// The changes.
const (
	Queued    Change = "QUEUED"
	Granted   Change = "GRANTED"
	Releasing Change = "RELEASING"
	Ended     Change = "ENDED"
	Frozen    Change = "FROZEN"
	Thawed    Change = "THAWED"
	ValueSet  Change = "VALUE"
)

// Ending is how a claim ended.
type Ending string

// The endings that the workload can bring about.
const (
	Released     Ending = "RELEASED"
	Withdrawn    Ending = "WITHDRAWN"
	Lapsed       Ending = "LAPSED"
	Forced       Ending = "FORCED"
	RunOver      Ending = "RUN_ENDED"
	InstanceGone Ending = "INSTANCE_GONE"
	Revoked      Ending = "REVOKED"
	Dropped      Ending = "DROPPED"
	Displaced    Ending = "DISPLACED"
	Assigned     Ending = "ASSIGNED"
	TooFew       Ending = "TOO_FEW"
)

// Event is one entry of the recorder's journal.
type Event struct {
	Revision uint64
	Change   Change
	// Group is 0 for a lock that is in no group, and Election for one that has no election.
	Group    int
	Election int `json:",omitzero"`
	Lock     Lock
	Claim    ID     `json:",omitzero"`
	Token    uint64 `json:",omitzero"`
	Ending   Ending `json:",omitzero"`
	PoolEvent
	// Seen is when the event arrived.
	Seen Time
}

// Same reports whether two readers got the same event.
func (e Event) Same(other Event) bool {
	other.Seen = e.Seen
	return e == other
}

func (e Event) String() string {
	if e.Pool != 0 {
		return fmt.Sprintf("revision %d (%s%s of #%d, token %d, pool %d, members %v)",
			e.Revision, e.Change, " "+e.Ending, e.Claim, e.Token, e.Pool, e.Members)
	}
	return fmt.Sprintf("revision %d (%s%s of #%d, token %d, group %d, lock %d)",
		e.Revision, e.Change, " "+e.Ending, e.Claim, e.Token, e.Group, e.Lock)
}

// Watch is what one reader of the journal received.
type Watch struct {
	// After is the revision that it asked to start after.
	After  uint64
	Events []Event
}

// Past is the recorder's answer on the ended holds of one lock, newest first.
type Past struct {
	Group  int
	Lock   Lock
	Events []Event
}

// History is all that the checks see.
type History struct {
	// Ops is in the order of the IDs, which is that of the calls.
	Ops []*Op
	// Watches are readings of the one journal. The first covers the whole run.
	Watches []Watch
	Pasts   []Past
	// Chores says that the nodes' budget was so small that a command could take several log entries.
	Chores bool
	// Drained says that every actor finished after the heal, so that nothing may be left.
	Drained bool
	// Stuck lists the calls that were still unanswered long after the heal.
	Stuck []ID
	// Revision and Leftovers are from the last listing of the locks.
	Revision  uint64
	Leftovers []Row
}

// Op returns the operation with the given ID, or nil.
func (h *History) Op(id ID) *Op {
	if id < 1 || int(id) > len(h.Ops) {
		return nil
	}
	return h.Ops[id-1]
}

// Save writes history.jsonl, and a journal-N.jsonl for each watch.
func (h *History) Save(dir string) error {
	err := saveLines(filepath.Join(dir, "history.jsonl"), h.Ops)
	for i, watch := range h.Watches {
		err = errors.Join(err, saveLines(filepath.Join(dir, fmt.Sprintf("journal-%d.jsonl", i+1)), watch.Events))
	}
	return err
}

func saveLines[T *Op | Event](path string, lines []T) (err error) {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	out := bufio.NewWriter(file)
	encoder := json.NewEncoder(out)
	for _, line := range lines {
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	return out.Flush()
}

// Log collects operations from many goroutines.
type Log struct {
	began time.Time
	mu    sync.Mutex
	ops   []*Op
}

// NewLog starts the run's clock.
func NewLog() *Log { return &Log{began: time.Now()} }

// Now reads the run's clock.
func (l *Log) Now() Time { return time.Since(l.began) }

// At puts a time of this process on the run's clock.
func (l *Log) At(t time.Time) Time { return t.Sub(l.began) }

// Begin gives an operation its ID and its call time. The caller fills in the rest.
func (l *Log) Begin(op Op) *Op {
	l.mu.Lock()
	defer l.mu.Unlock()
	op.ID, op.Call = ID(len(l.ops)+1), l.Now()
	l.ops = append(l.ops, &op)
	return &op
}

// Ops returns the operations. Read them only once their goroutines have stopped.
func (l *Log) Ops() []*Op {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ops
}
