package fence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// namesSuffix ends the name of the file that says which lock a fence belongs to. It is a file of its own, so that the
// token's file stays one number.
const namesSuffix = ".lockname"

// Option adjusts [Enter].
type Option func(*entry)

// ForLock names the lock that the token is of, as OWNER/NAME, or each of the locks that were granted together. The
// fence then belongs to that lock, and refuses the token of another with a [*WrongLockError].
func ForLock(names ...string) Option { return func(e *entry) { e.locks = append(e.locks, names...) } }

// WrongLockError means that a fence was given the tokens of two locks. Their holders do not exclude each other, so
// the later grant would shut out a holder that still has its lock.
type WrongLockError struct {
	Path string
	// Given are the caller's locks, and Guarded are those that every earlier caller had.
	Given, Guarded []string
}

func (e *WrongLockError) Error() string {
	return fmt.Sprintf("%s belongs to the lock %s, and this token is of %s; use a fence file for each lock, "+
		"or remove %s if the resource has moved to another lock",
		e.Path, strings.Join(e.Guarded, " or "), strings.Join(e.Given, " and "), e.Path+namesSuffix)
}

// matchLocks returns the locks that the fence belongs to from now on, or none if nothing changes.
func (e *entry) matchLocks(newFence bool) ([]string, error) {
	if newFence {
		// A name that the last fence of this path left behind must not come back into force.
		if err := os.Remove(e.path + namesSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if len(e.locks) == 0 {
		return nil, nil
	}
	content, err := os.ReadFile(e.path + namesSuffix)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	guarded := strings.FieldsFunc(string(content), isLineEnd)
	if len(guarded) == 0 {
		return e.locks, nil
	}
	common := slices.DeleteFunc(slices.Clone(guarded), func(name string) bool { return !slices.Contains(e.locks, name) })
	switch len(common) {
	case 0:
		return nil, &WrongLockError{Path: e.path, Given: e.locks, Guarded: guarded}
	case len(guarded):
		return nil, nil
	}
	return common, nil
}

func (e *entry) storeLocks(names []string) error {
	if len(names) == 0 {
		return nil
	}
	return replace(e.path, e.path+namesSuffix, strings.Join(names, "\n")+"\n")
}

func isLineEnd(r rune) bool { return r == '\n' || r == '\r' }

func unfitName(name string) bool { return name == "" || strings.ContainsFunc(name, isLineEnd) }
