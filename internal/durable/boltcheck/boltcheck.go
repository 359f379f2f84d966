// Package boltcheck finds damage in a bbolt file before bbolt trips over it.
package boltcheck

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrDamaged marks a file that fails its checks.
var ErrDamaged = errors.New("damaged")

// File checks the pages of the file at path, and then lets content, unless it is nil, check the
// rows. A file that is missing or empty passes.
func File(path string, content func(*bbolt.Tx) error) (err error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, p)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}()
	// Opened like this, bbolt reads only the meta pages, which have checksums.
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if _, ofFile := errors.AsType[*fs.PathError](err); ofFile || errors.Is(err, bolterrors.ErrTimeout) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	defer func() { _ = db.Close() }()
	return db.View(func(tx *bbolt.Tx) error {
		if err := checkFile(tx); err != nil || content == nil {
			return err
		}
		return content(tx)
	})
}

func checkFile(tx *bbolt.Tx) error {
	file, err := os.Open(tx.DB().Path())
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || info.Size() < tx.Size() {
		return errors.Join(fmt.Errorf("%w: it is cut short", ErrDamaged), err)
	}
	if err := Preload(tx); err != nil {
		return err
	}
	if err := checkPages(file, tx.DB().Info().PageSize, tx.ID(), tx.Size()); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}

// Preload reads a transaction's file from start to end, into the page cache. A walk of the tree would
// otherwise fetch it from the disk a page at a time, in no order.
func Preload(tx *bbolt.Tx) error {
	_, err := tx.WriteTo(io.Discard)
	return err
}
