package state

import (
	"strings"

	"github.com/tidwall/btree"
	"go.etcd.io/bbolt"
)

// direction is the order of a scan.
type direction bool

const (
	forward  direction = false
	backward direction = true
)

func (d direction) before(a, b string) bool {
	if d == backward {
		return a > b
	}
	return a < b
}

func (d direction) seekLayer(keys *btree.SetIter[string], from string) bool {
	found := keys.Seek(from)
	switch {
	case d == forward, found && keys.Key() == from:
		return found
	case found:
		return keys.Prev()
	}
	return keys.Last()
}

func (d direction) stepLayer(keys *btree.SetIter[string]) bool {
	if d == backward {
		return keys.Prev()
	}
	return keys.Next()
}

func (d direction) seekFile(file *bbolt.Cursor, from string) (key, value []byte) {
	key, value = file.Seek([]byte(from))
	switch {
	case d == forward, key != nil && string(key) == from:
		return key, value
	case key != nil:
		return file.Prev()
	}
	return file.Last()
}

func (d direction) stepFile(file *bbolt.Cursor) (key, value []byte) {
	if d == backward {
		return file.Prev()
	}
	return file.Next()
}

// scan merges the layers. Where several have a key, the newest decides. Without decode, a row
// from the file is yielded as nil.
func (t *table) scan(prefix, from string, way direction, decode bool, yield func(string, Row) bool) {
	changes := [...]map[string]change{t.dirty.changes, t.flushing.changes}
	layers := [...]btree.SetIter[string]{t.dirty.ordered(), t.flushing.ordered()}
	var more [len(layers)]bool
	for i := range layers {
		more[i] = way.seekLayer(&layers[i], from)
	}
	var file *bbolt.Cursor
	var fileKey, fileValue []byte
	if t.bucket != nil {
		file = t.bucket.Cursor()
		fileKey, fileValue = way.seekFile(file, from)
	}
	for {
		key, found := string(fileKey), fileKey != nil
		for i := range layers {
			if more[i] && (!found || way.before(layers[i].Key(), key)) {
				key, found = layers[i].Key(), true
			}
		}
		if !found || !strings.HasPrefix(key, prefix) {
			return
		}
		var row Row
		decided := false
		for i := range layers {
			if more[i] && layers[i].Key() == key {
				if !decided {
					row, decided = changes[i][key].row, true
				}
				more[i] = way.stepLayer(&layers[i])
			}
		}
		if fileKey != nil && string(fileKey) == key {
			if !decided && decode {
				row = t.decode(key, fileValue)
			}
			fileKey, fileValue = way.stepFile(file)
		}
		if (row != nil || !decided) && !yield(key, row) {
			return
		}
	}
}
