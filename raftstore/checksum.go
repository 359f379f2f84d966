package raftstore

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(prefix, data []byte) uint32 {
	return crc32.Update(crc32.Checksum(prefix, castagnoli), castagnoli, data)
}

// appendChecksum appends to data a checksum of its name and of itself.
func appendChecksum(name, data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, checksum(name, data))
}

// cutChecksum undoes appendChecksum, and reports whether the checksum was right.
func cutChecksum(name, sealed []byte) (data []byte, ok bool) {
	end := len(sealed) - crc32.Size
	if end < 0 {
		return nil, false
	}
	return sealed[:end], binary.BigEndian.Uint32(sealed[end:]) == checksum(name, sealed[:end])
}

// entryChecksum covers what Raft reads of an entry. Neither kind of log checks what it reads back.
func entryChecksum(entry *raft.Log) []byte {
	header := binary.BigEndian.AppendUint64(make([]byte, 0, 17), entry.Index)
	header = append(binary.BigEndian.AppendUint64(header, entry.Term), byte(entry.Type))
	return binary.BigEndian.AppendUint32(nil, checksum(header, entry.Data))
}
