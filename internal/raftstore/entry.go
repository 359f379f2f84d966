package raftstore

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// entryFormat is the version of an entry's encoding: this byte, a byte of flags, the term and
// the time in eight bytes each, and then each command as a uvarint length and that many bytes.
const (
	entryFormat     = 1
	entryHeaderSize = 18
	flagCheckpoint  = 1
)

// entry is the payload of one Raft log entry.
type entry struct {
	// term is that of the leadership that proposed it. In any other term it does nothing, so what
	// a leader decided from its own memory cannot take effect once that memory is out of date.
	term uint64
	// time is the leader's wall clock, in Unix microseconds.
	time int64
	// checkpoint has every replica hash its state after the entry.
	checkpoint bool
	commands   [][]byte
}

func (e *entry) encode() []byte {
	size := entryHeaderSize
	for _, command := range e.commands {
		size += binary.MaxVarintLen32 + len(command)
	}
	data := append(make([]byte, 0, size), entryFormat, 0)
	if e.checkpoint {
		data[1] = flagCheckpoint
	}
	data = binary.BigEndian.AppendUint64(data, e.term)
	data = binary.BigEndian.AppendUint64(data, uint64(e.time))
	for _, command := range e.commands {
		data = append(binary.AppendUvarint(data, uint64(len(command))), command...)
	}
	return data
}

var errEntryCut = errors.New("it is cut short")

func decodeEntry(data []byte) (*entry, error) {
	if len(data) >= 2 && (data[0] != entryFormat || data[1]&^flagCheckpoint != 0) {
		return nil, fmt.Errorf("it has format %d with flags %#x, which this varroad does not know; run a newer varroad", data[0], data[1])
	}
	if len(data) < entryHeaderSize {
		return nil, errEntryCut
	}
	e := &entry{
		checkpoint: data[1] == flagCheckpoint,
		term:       binary.BigEndian.Uint64(data[2:]),
		time:       int64(binary.BigEndian.Uint64(data[10:])),
	}
	for rest := data[entryHeaderSize:]; len(rest) > 0; {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(len(rest)-n) {
			return nil, errEntryCut
		}
		end := n + int(size)
		e.commands, rest = append(e.commands, rest[n:end]), rest[end:]
	}
	return e, nil
}
