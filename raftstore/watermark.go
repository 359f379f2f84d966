package raftstore

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"sync"
)

// position names a log entry.
type position struct{ Index, Term uint64 }

// promises are how far a node's log, term and vote are known to be durable.
type promises struct {
	// Last.Term is 0 if it is not known.
	Last           position
	Term, VoteTerm uint64
}

// watermark is a second record of a node's promises, kept apart from the files that hold them.
//
// Damage can make those files look sound but older: the WAL takes a cut or a changed byte for a write that was never
// finished, and bbolt falls back to its previous transaction. A node that went on from there would have forgotten
// entries that it acknowledged, or a vote. At a start, the watermark shows that.
//
// It is raised after each durable write, and is not synced then, so it costs no fsync. A power loss can leave it
// too low, which refuses nothing. It is synced when it is lowered, before the log is cut back.
type watermark struct {
	file File
	node NodeID

	mu     sync.Mutex
	record watermarkRecord
}

// watermarkRecord is the file's content: these numbers, big-endian, and a CRC-32C of the node's id and of them.
type watermarkRecord struct {
	// Boot is the start of the node that wrote the record.
	Boot     uint64
	Promises promises
}

const watermarkSize = 5*8 + crc32.Size

// readWatermark returns no promises if the file is missing or damaged, or is another node's. Nor does it if the node
// has since run a release that keeps no watermark, and that may have cut the log back.
func readWatermark(file File, id Identity) promises {
	data := make([]byte, watermarkSize)
	if n, _ := file.ReadAt(data, 0); n < len(data) {
		return promises{}
	}
	var record watermarkRecord
	numbers, ok := cutChecksum([]byte(id.ID), data)
	if _, err := binary.Decode(numbers, binary.BigEndian, &record); !ok || err != nil || record.Boot < id.Boot {
		return promises{}
	}
	return record.Promises
}

// set changes the promises, and does not sync them.
func (w *watermark) set(change func(*promises)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := &w.record.Promises
	change(p)
	data := make([]byte, 0, watermarkSize)
	for _, number := range [...]uint64{w.record.Boot, p.Last.Index, p.Last.Term, p.Term, p.VoteTerm} {
		data = binary.BigEndian.AppendUint64(data, number)
	}
	if _, err := w.file.WriteAt(appendChecksum([]byte(w.node), data), 0); err != nil {
		return fmt.Errorf("write the watermark: %w", err)
	}
	return nil
}

// setDurably changes the promises, and syncs them.
func (w *watermark) setDurably(change func(*promises)) error {
	if err := w.set(change); err != nil {
		return err
	}
	return w.file.Sync()
}
