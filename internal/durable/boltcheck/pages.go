package boltcheck

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// bbolt trusts its pages. One wrong bit can send it, and its own Check, into an endless loop or
// into unmapped memory on a goroutine that no one can recover. So before it reads a row, this file
// checks the shape of the tree with ordinary reads. These are the facts of bbolt's file format 2.
const (
	pageHeaderSize = 16 // id, flags, count, overflow
	elementSize    = 16
	bucketSize     = 16 // root page, sequence; then the page itself if the root is 0

	flagsBranch, flagsLeaf, flagsFreelist = 0x01, 0x02, 0x10
	elementIsBucket                       = 0x01
	longFreelist                          = 0xffff // the count is then the first number

	metaRootAt, metaFreelistAt = 32, 48
	noFreelist                 = ^uint64(0) // every page that is not in the tree is then free
	maxTreeDepth               = 32
)

var errBadPage = errors.New("a page is malformed")

func u16(b []byte) uint64 { return uint64(binary.NativeEndian.Uint16(b)) }
func u32(b []byte) uint64 { return uint64(binary.NativeEndian.Uint32(b)) }
func u64(b []byte) uint64 { return binary.NativeEndian.Uint64(b) }

type pageChecker struct {
	file     io.ReaderAt
	pageSize uint64
	used     []bool
}

// checkPages checks that each page of a transaction is in its tree or its free list, once, and
// that every key is in bounds and in order. bbolt has checked the transaction's meta page.
func checkPages(file io.ReaderAt, pageSize, txid int, size int64) error {
	meta := make([]byte, metaFreelistAt+8)
	if _, err := file.ReadAt(meta, int64(txid%2*pageSize)); err != nil {
		return err
	}
	c := &pageChecker{file: file, pageSize: uint64(pageSize), used: make([]bool, size/int64(pageSize))}
	err := errors.Join(c.claim(0, 2), c.tree(u64(meta[metaRootAt:]), keyRange{}, 0))
	if freelist := u64(meta[metaFreelistAt:]); err == nil && freelist != noFreelist {
		if err = c.freelist(freelist); err == nil && slices.Contains(c.used, false) {
			err = errors.New("a page is neither in use nor free")
		}
	}
	return err
}

func (c *pageChecker) claim(first, count uint64) error {
	if total := uint64(len(c.used)); first >= total || count > total-first || slices.Contains(c.used[first:first+count], true) {
		return fmt.Errorf("page %d is out of bounds or is used twice", first)
	}
	for i := range count {
		c.used[first+i] = true
	}
	return nil
}

// read claims a page and its overflow, and returns them.
func (c *pageChecker) read(id uint64) ([]byte, error) {
	if err := c.claim(id, 1); err != nil {
		return nil, err
	}
	page := make([]byte, c.pageSize)
	if _, err := c.file.ReadAt(page, int64(id*c.pageSize)); err != nil || u64(page) != id {
		return nil, errors.Join(fmt.Errorf("page %d is not there", id), err)
	}
	overflow := u32(page[12:])
	if overflow == 0 {
		return page, nil
	}
	if err := c.claim(id+1, overflow); err != nil {
		return nil, err
	}
	page = make([]byte, (overflow+1)*c.pageSize)
	_, err := c.file.ReadAt(page, int64(id*c.pageSize))
	return page, err
}

func (c *pageChecker) freelist(id uint64) error {
	page, err := c.read(id)
	if err != nil {
		return err
	}
	count, ids := u16(page[10:]), page[pageHeaderSize:]
	if count == longFreelist {
		count, ids = u64(ids), ids[8:]
	}
	if u16(page[8:]) != flagsFreelist || count > uint64(len(ids)/8) {
		return errBadPage
	}
	for i := uint64(0); i < count && err == nil; i++ {
		err = c.claim(u64(ids[8*i:]), 1)
	}
	return err
}

// keyRange is the keys from least up to, but not including, limit. A nil limit is no bound.
type keyRange struct{ least, limit []byte }

func (c *pageChecker) tree(id uint64, keys keyRange, depth int) error {
	page, err := c.read(id)
	if err != nil {
		return err
	}
	return c.node(page, keys, depth)
}

func (c *pageChecker) node(page []byte, keys keyRange, depth int) error {
	elements, ok := parseElements(page, keys)
	if !ok || depth > maxTreeDepth {
		return errBadPage
	}
	for i, e := range elements {
		var err error
		switch {
		case e.child != 0:
			below := keyRange{e.key, keys.limit}
			if i+1 < len(elements) {
				below.limit = elements[i+1].key
			}
			err = c.tree(e.child, below, depth+1)
		case !e.bucket:
		case len(e.value) < bucketSize:
			err = errBadPage
		case u64(e.value) == 0:
			err = c.node(e.value[bucketSize:], keyRange{}, depth+1)
		default:
			err = c.tree(u64(e.value), keyRange{}, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type element struct {
	key, value []byte
	child      uint64 // in a branch
	bucket     bool   // in a leaf
}

func parseElements(page []byte, keys keyRange) ([]element, bool) {
	if len(page) < pageHeaderSize {
		return nil, false
	}
	flags, count := u16(page[8:]), u16(page[10:])
	if flags != flagsLeaf && (flags != flagsBranch || count == 0) || pageHeaderSize+count*elementSize > uint64(len(page)) {
		return nil, false
	}
	elements := make([]element, count)
	for i := range elements {
		e, at := &elements[i], page[pageHeaderSize+i*elementSize:]
		var offset, keySize, valueSize uint64
		if flags == flagsBranch {
			offset, keySize, e.child = u32(at), u32(at[4:]), u64(at[8:])
		} else {
			e.bucket, offset, keySize, valueSize = u32(at)&elementIsBucket != 0, u32(at[4:]), u32(at[8:]), u32(at[12:])
		}
		if keySize == 0 || offset+keySize+valueSize > uint64(len(at)) || flags == flagsBranch && e.child == 0 {
			return nil, false
		}
		e.key, e.value = at[offset:offset+keySize], at[offset+keySize:offset+keySize+valueSize]
		if bytes.Compare(e.key, keys.least) < 0 || keys.limit != nil && bytes.Compare(e.key, keys.limit) >= 0 ||
			i > 0 && bytes.Compare(e.key, elements[i-1].key) <= 0 {
			return nil, false
		}
	}
	return elements, true
}
