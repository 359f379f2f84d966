package sim

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/raftstore"
)

// property is something that must hold in every schedule.
type property string

const (
	noLostWrite   property = "no acknowledged write is lost"
	equalStates   property = "equal indexes have equal states"
	equalLogs     property = "equal indexes have equal log entries"
	oneLeader     property = "a term has one leader"
	noStaleRead   property = "no read is stale"
	honestRefusal property = "a write that was refused is never applied"
	noWriteStall  property = "a healthy majority keeps writing"
	soundNodeRuns property = "a node with a sound disk runs"
	recovery      property = "the cluster recovers"
	noCrash       property = "no node panics or hangs"
)

type violation struct {
	Property property
	Detail   string
	At       time.Duration
}

func (v *violation) String() string {
	return fmt.Sprintf("at %.3fs, %q does not hold: %s", v.At.Seconds(), v.Property, v.Detail)
}

type entryPosition struct{ index, term uint64 }

// knownEntry is an entry that some log has held, and the term of the one before it.
type knownEntry struct {
	entry        raft.Log
	previousTerm uint64
}

// checker knows all that the live processes have stored, applied and answered.
type checker struct {
	world *world
	mu    sync.Mutex

	leaders map[uint64]raftstore.NodeID
	entries map[entryPosition]*knownEntry
	states  map[uint64]machineState
	// history is the one order of the writes.
	history []writeID
	applied map[writeID]bool
	refused map[writeID]bool
	// acknowledged is the length of the history at the last write that a client was told of, and seen is the
	// greatest length that a client has been shown in any way.
	acknowledged, seen int
	lastID             writeID
	// resent counts how often each snapshot has been sent on each link since the last fault.
	resent map[string]int
}

func newChecker(w *world) *checker {
	return &checker{
		world: w, leaders: map[uint64]raftstore.NodeID{}, entries: map[entryPosition]*knownEntry{},
		states: map[uint64]machineState{}, applied: map[writeID]bool{}, refused: map[writeID]bool{},
		resent: map[string]int{},
	}
}

// observe runs a check, unless the process has crashed.
func (c *checker) observe(p *process, check func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !p.dead() {
		check()
	}
}

// storing hears of each write to a log before it is made. A new leader's first act is to store an empty entry.
func (c *checker) storing(p *process, entry *raft.Log) {
	if !p.started.Load() || entry.Type == raft.LogCommand || p.store.Status().Role != raftstore.Leader {
		return
	}
	c.observe(p, func() {
		if entry.Type == raft.LogConfiguration {
			c.world.tally(func(r *result) { r.MemberChanges++ })
			c.world.note(p.node, "proposes the members %s, as entry %d", describeMembers(entry.Data), entry.Index)
			return
		}
		c.world.tally(func(r *result) { r.Elections++ })
		c.world.note(p.node, "LEADS term %d, from entry %d", entry.Term, entry.Index)
		if other, taken := c.leaders[entry.Term]; taken {
			c.world.violate(oneLeader, "%s and then %s won term %d", other.Name(), p.node.name, entry.Term)
		}
		c.leaders[entry.Term] = p.id
	})
}

func describeMembers(configuration []byte) string {
	var names []string
	for _, server := range raft.DecodeConfiguration(configuration).Servers {
		name := raftstore.NodeID(server.ID).Incarnation()
		if server.Suffrage != raft.Voter {
			name += " (learner)"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func sameEntry(a, b *raft.Log) bool {
	return a.Term == b.Term && a.Type == b.Type && bytes.Equal(a.Data, b.Data)
}

// appended checks Raft's Log Matching: an index and a term fix an entry, and all the entries before it.
func (c *checker) appended(p *process, disk *diskContent, entry *raft.Log) {
	c.observe(p, func() {
		var previous entryPosition
		if len(disk.log) > 0 {
			last := disk.log[len(disk.log)-1]
			previous = entryPosition{last.Index, last.Term}
		} else if disk.snapshot != nil {
			previous = entryPosition{disk.snapshot.meta.Index, disk.snapshot.meta.Term}
		}
		if entry.Index != previous.index+1 {
			c.world.violate(equalLogs, "%s stored entry %d after %d", p.node.name, entry.Index, previous.index)
		}
		at := entryPosition{entry.Index, entry.Term}
		known := c.entries[at]
		if known == nil {
			c.entries[at] = &knownEntry{*entry, previous.term}
		} else if !sameEntry(&known.entry, entry) || known.previousTerm != previous.term {
			c.world.violate(equalLogs, "%s has an entry %d of term %d that differs from another node's, "+
				"or that follows a different one", p.node.name, entry.Index, entry.Term)
		}
	})
}

// compareLogs checks the entries that the nodes have applied against each other.
func (c *checker) compareLogs() {
	first := map[uint64]raft.Log{}
	for _, n := range c.world.nodes {
		p := n.process()
		if p == nil {
			continue
		}
		applied := p.machine.Applied()
		p.disk.use(func(disk *diskContent) {
			for _, entry := range disk.log {
				if entry.Index > applied {
					break
				}
				if other, ok := first[entry.Index]; ok && !sameEntry(&other, &entry) {
					c.world.violate(equalLogs, "%s ends with a different entry %d from another node", n.name, entry.Index)
				}
				first[entry.Index] = entry
			}
		})
	}
}

// appliedWrite is given the state just after one write.
func (c *checker) appliedWrite(p *process, state machineState, id writeID) {
	c.observe(p, func() {
		place := int(state.Count)
		switch {
		case c.refused[id]:
			c.world.violate(honestRefusal, "%s applied write %d", p.node.name, id)
		case place > len(c.history) && c.applied[id]:
			c.world.violate(equalStates, "%s applied write %d a second time", p.node.name, id)
		case place > len(c.history):
			c.history, c.applied[id] = append(c.history, id), true
		case c.history[place-1] == id:
		case place <= c.acknowledged:
			c.world.violate(noLostWrite, "at entry %d, %s applied write %d in the place of write %d",
				state.Index, p.node.name, id, c.history[place-1])
		default:
			c.world.violate(equalStates, "at entry %d, %s applied write %d where another node had write %d",
				state.Index, p.node.name, id, c.history[place-1])
		}
	})
}

// reached is given the state after each entry, and that of each snapshot that is restored.
func (c *checker) reached(p *process, state machineState) {
	c.observe(p, func() {
		other, known := c.states[state.Index]
		switch {
		case !known:
			c.states[state.Index] = state
		case state.Count < other.Count && int(state.Count) < c.acknowledged:
			c.world.violate(noLostWrite, "at entry %d, %s lacks write %d", state.Index, p.node.name, c.history[state.Count])
		case state != other:
			c.world.violate(equalStates, "at entry %d, %s has %d writes with hash %x, and another node %d with hash %x",
				state.Index, p.node.name, state.Count, state.Hash, other.Count, other.Hash)
		}
	})
}

// maxResends is far more than a sound cluster needs.
const maxResends = 20

// sendingSnapshot looks for a livelock, which the leader's next snapshot could end before the schedule does.
func (c *checker) sendingSnapshot(l *link, call []byte) {
	faults := 0
	c.world.tally(func(r *result) {
		for _, count := range r.Faults {
			faults += count
		}
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	key := fmt.Sprint(faults, l.to.name, string(call))
	if c.resent[key]++; c.resent[key] > maxResends {
		c.world.violate(recovery, "%s has sent %s the same snapshot %d times, with no fault in between",
			l.from.name, l.to.name, maxResends)
	}
}

func (c *checker) nextWrite() writeID {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	return c.lastID
}

// acknowledge notes that a client was told of its write's place in the history.
func (c *checker) acknowledge(p *process, id writeID, place int) {
	c.observe(p, func() {
		if place < 1 || place > len(c.history) || c.history[place-1] != id {
			c.world.violate(noLostWrite, "%s acknowledged write %d, which is not at place %d", p.node.name, id, place)
			return
		}
		c.acknowledged, c.seen = max(c.acknowledged, place), max(c.seen, place)
		c.world.tally(func(r *result) { r.Writes++ })
		c.world.note(p.node, acknowledges+"%d, by entry %d", id, p.machine.Applied())
	})
}

// refuse notes that a client was told that its write did nothing.
func (c *checker) refuse(p *process, id writeID) {
	c.observe(p, func() {
		if c.refused[id] = true; c.applied[id] {
			c.world.violate(honestRefusal, "%s refused write %d, which had been applied", p.node.name, id)
		}
	})
}

// visible returns how many writes a read that begins now must show. For an ordinary read, that includes those
// that only a follower has applied, since it may have shown them to a watcher.
func (c *checker) visible(urgency raftstore.Urgency) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if urgency == raftstore.Ordinary {
		return len(c.history)
	}
	return c.seen
}

// read checks a confirmed read against what was visible when it began.
func (c *checker) read(p *process, mustShow int) {
	c.observe(p, func() {
		shows := p.machine.count()
		if shows < mustShow {
			c.world.violate(noStaleRead, "%s showed %d writes to a read that began after %d had been shown",
				p.node.name, shows, mustShow)
		}
		c.seen = max(c.seen, shows)
		c.world.tally(func(r *result) { r.Reads++ })
	})
}
