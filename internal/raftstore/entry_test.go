package raftstore

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"
	"testing"
)

func sameEntry(a, b *entry) bool {
	return a.term == b.term && a.time == b.time && a.checkpoint == b.checkpoint && slices.EqualFunc(a.commands, b.commands, bytes.Equal)
}

func TestEntryEncodingIsAStoredFormat(t *testing.T) {
	e := &entry{term: 5, time: -2, checkpoint: true, commands: [][]byte{[]byte("ab"), {}, []byte("c")}}
	const want = "0101" + "0000000000000005" + "fffffffffffffffe" + "026162" + "00" + "0163"
	if got := hex.EncodeToString(e.encode()); got != want {
		t.Errorf("encoded as %s, want %s", got, want)
	}
	if got, err := decodeEntry(e.encode()); err != nil || !sameEntry(got, e) {
		t.Errorf("decoded as %+v, %v", got, err)
	}
}

func TestABadEntryIsAnError(t *testing.T) {
	good := (&entry{term: 1, commands: [][]byte{make([]byte, 200)}}).encode()
	for size := range good {
		// A header alone is an entry with no command.
		if _, err := decodeEntry(good[:size]); (err == nil) != (size == entryHeaderSize) {
			t.Errorf("cut at %d: %v", size, err)
		}
	}
	for _, start := range [][]byte{{entryFormat + 1, 0}, {entryFormat, 2}} {
		if _, err := decodeEntry(append(start, good[2:]...)); err == nil || !strings.Contains(err.Error(), "run a newer varroad") {
			t.Errorf("format and flags %v: %v", start, err)
		}
	}
}

func FuzzDecodeEntry(f *testing.F) {
	f.Add((&entry{term: 3, time: 4, commands: [][]byte{{1}, {}}}).encode())
	f.Add(append((&entry{}).encode(), bytes.Repeat([]byte{0xff}, 11)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := decodeEntry(data)
		if err != nil {
			e = &entry{commands: bytes.Split(data, []byte{0})}
		}
		if again, err := decodeEntry(e.encode()); err != nil || !sameEntry(again, e) {
			t.Errorf("%+v came back as %+v, %v", e, again, err)
		}
	})
}
