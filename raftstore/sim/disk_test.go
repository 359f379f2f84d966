package sim

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/raftstore"
)

// diskContent is what a disk holds.
type diskContent struct {
	identity raftstore.Identity
	stable   map[string][]byte
	log      []raft.Log
	snapshot *storedSnapshot
	// state is the state file, which is flushed only now and then.
	state                      machineState
	watermark, syncedWatermark []byte
}

func newDiskContent(id raftstore.NodeID) *diskContent {
	return &diskContent{identity: raftstore.Identity{ID: id, Log: raftstore.LogWAL}, stable: map[string][]byte{}}
}

func (c *diskContent) clone() *diskContent {
	clone := *c
	clone.stable, clone.log = maps.Clone(c.stable), slices.Clone(c.log)
	return &clone
}

// bounds returns zeros for an empty log.
func (c *diskContent) bounds() (first, last uint64) {
	if len(c.log) == 0 {
		return 0, 0
	}
	return c.log[0].Index, c.log[len(c.log)-1].Index
}

// disk is one process's disk. Each durable write is a step, at which a fault may strike.
type disk struct {
	process *process
	mu      sync.Mutex
	content *diskContent
	// restored is set from the restoring of a snapshot until the next write.
	restored atomic.Bool
}

var errDisk = errors.New("the disk failed")

func (d *disk) stores() raftstore.Disk {
	return raftstore.Disk{
		Identity: d.content.identity,
		SaveIdentity: func(id raftstore.Identity) error {
			return d.write(identityWrite, "node.json", func(c *diskContent) { c.identity = id })
		},
		Log: logFile{d}, Stable: stableFile{d}, Snapshots: snapshotFolder{d}, Watermark: watermarkFile{d},
		Close: func() error { return nil },
	}
}

func (d *disk) use(do func(*diskContent)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	do(d.content)
}

// write makes one change, whole or not at all.
func (d *disk) write(kind stepKind, what string, change func(*diskContent)) error {
	p := d.process
	n, w := p.node, p.node.world
	var f fault
	if !p.dead() {
		time.Sleep(n.random.between(100*time.Microsecond, 3*time.Millisecond))
	}
	if !p.dead() {
		f = w.faultAt(n.random, step{kind, n, what, d.restored.Swap(false)})
	}
	switch f.kind {
	case crashBefore:
		w.noteFault(n, f.kind, "%s", what)
		p.crash(f.lasts, n.random.chance(0.3))
	case stall:
		w.noteFault(n, f.kind, "%s, for up to %s", what, f.lasts.Round(time.Millisecond))
		var restart <-chan struct{}
		if f.untilRestart {
			restart = w.restarts.Next()
		}
		n.trouble(f.lasts + electionTimeout)
		select {
		case <-time.After(f.lasts):
		case <-restart:
		case <-w.faulty.Done():
		case <-p.alive.Done():
		}
	case writeError:
		w.noteFault(n, f.kind, "%s", what)
		n.trouble(aftermath)
		p.writeFailed.Store(true)
		return errDisk
	default:
	}
	d.use(change)
	if kind != logWrite && kind != identityWrite && !p.dead() {
		w.note(n, "stores %s", what)
	}
	if f.kind == crashAfter {
		w.noteFault(n, f.kind, "%s", what)
		p.crash(f.lasts, n.random.chance(0.3))
	}
	return nil
}

func (d *disk) afterCrash(powerLost bool) (left *diskContent) {
	d.use(func(c *diskContent) { left = c.clone() })
	if powerLost && d.process.node.random.chance(0.5) {
		left.watermark = left.syncedWatermark
	}
	return left
}

func (d *disk) describe() (text string) {
	d.use(func(c *diskContent) {
		first, last := c.bounds()
		text = fmt.Sprintf("entries %d-%d, a state at %d", first, last, c.state.Index)
		if c.snapshot != nil {
			text += fmt.Sprintf(", a snapshot at %d", c.snapshot.meta.Index)
		}
	})
	return text
}

// logFile is as strict as the WAL: it allows no hole.
type logFile struct{ *disk }

func (f logFile) FirstIndex() (first uint64, _ error) {
	f.use(func(c *diskContent) { first, _ = c.bounds() })
	return first, nil
}

func (f logFile) LastIndex() (last uint64, _ error) {
	f.use(func(c *diskContent) { _, last = c.bounds() })
	return last, nil
}

func (f logFile) GetLog(index uint64, entry *raft.Log) (err error) {
	f.use(func(c *diskContent) {
		if first, last := c.bounds(); first == 0 || index < first || index > last {
			err = raft.ErrLogNotFound
		} else {
			*entry = c.log[index-first]
		}
	})
	return err
}

func (f logFile) StoreLog(entry *raft.Log) error { return f.StoreLogs([]*raft.Log{entry}) }

func (f logFile) StoreLogs(entries []*raft.Log) error {
	p, check := f.process, f.process.node.world.check
	check.storing(p, entries[0])
	what := fmt.Sprintf("entries %d-%d", entries[0].Index, entries[len(entries)-1].Index)
	return f.write(logWrite, what, func(c *diskContent) {
		for _, entry := range entries {
			check.appended(p, c, entry)
			c.log = append(c.log, *entry)
		}
	})
}

func (f logFile) DeleteRange(from, to uint64) error {
	p := f.process
	return f.write(logWrite, fmt.Sprintf("the deletion of entries %d-%d", from, to), func(c *diskContent) {
		first, last := c.bounds()
		if from > first && to < last && !p.dead() {
			p.node.world.violate(equalLogs, "%s deleted entries %d-%d from the middle of its log", p.node.name, from, to)
		}
		if to >= last && !p.dead() {
			p.node.world.note(p.node, "drops entries %d-%d from the end of its log", from, last)
			applied := p.machine.Applied()
			if covered := c.snapshot != nil && c.snapshot.meta.Index >= applied; from <= applied && !covered {
				p.node.world.violate(noLostWrite, "%s dropped entry %d, which was committed", p.node.name, applied)
			}
		}
		c.log = slices.DeleteFunc(c.log, func(entry raft.Log) bool { return from <= entry.Index && entry.Index <= to })
	})
}

type stableFile struct{ *disk }

func (f stableFile) Get(key []byte) (value []byte, err error) {
	f.use(func(c *diskContent) { value = bytes.Clone(c.stable[string(key)]) })
	if value == nil {
		return nil, errors.New("not found")
	}
	return value, nil
}

func (f stableFile) Set(key, value []byte) error {
	what := string(key)
	switch what {
	case "LastVoteCand":
		what = "the key that older releases read for a vote's candidate"
	case "CurrentTerm":
		what = fmt.Sprint("term ", binary.BigEndian.Uint64(value))
	case "LastVoteTerm":
		candidate := raftstore.NodeID(value[8 : len(value)-4])
		what = fmt.Sprintf("a vote for %s in term %d", candidate.Name(), binary.BigEndian.Uint64(value))
	}
	return f.write(stableWrite, what, func(c *diskContent) { c.stable[string(key)] = bytes.Clone(value) })
}

// The store keeps its numbers with checksums, and so uses neither of these.
func (stableFile) GetUint64([]byte) (uint64, error) { return 0, errors.ErrUnsupported }
func (stableFile) SetUint64([]byte, uint64) error   { return errors.ErrUnsupported }

type watermarkFile struct{ *disk }

func (f watermarkFile) ReadAt(buffer []byte, offset int64) (n int, err error) {
	f.use(func(c *diskContent) { n, err = bytes.NewReader(c.watermark).ReadAt(buffer, offset) })
	return n, err
}

func (f watermarkFile) WriteAt(data []byte, offset int64) (int, error) {
	if offset != 0 {
		return 0, io.ErrShortWrite
	}
	f.use(func(c *diskContent) { c.watermark = bytes.Clone(data) })
	return len(data), nil
}

func (f watermarkFile) Sync() error {
	return f.write(logWrite, "the watermark", func(c *diskContent) { c.syncedWatermark = c.watermark })
}
