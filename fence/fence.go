// Package fence guards a resource against a holder that has lost its lock and does not know it yet.
// It keeps the highest fencing token in a file, refuses lower ones, and never lets work under two
// different tokens overlap, among all processes of one machine.
//
// It needs no recorder and no network. It touches the token's file, and four beside it whose names
// add ".lock", ".work", ".tmp" and ".lockname". Their directory must exist, on a local file system of
// Linux or macOS. Do not remove them while the fence is in use.
package fence

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

const (
	// pollInterval is how often a waiter looks again. The kernel cannot wake it: a blocking flock
	// ends neither with a context nor when a higher token arrives.
	pollInterval = 10 * time.Millisecond
	// turnPatience is the least time for which Enter waits for another's update of the file, so
	// that a single try does not fail merely because that one is syncing.
	turnPatience = 5 * time.Second
)

// ErrDamaged means that the file holds no token. Someone must write the highest one into it.
var ErrDamaged = errors.New("the fence file is damaged")

// StaleError means that the fence has seen a higher token, so the caller has lost its lock.
type StaleError struct {
	Path           string
	Token, Highest uint64
}

func (e *StaleError) Error() string {
	return fmt.Sprintf("token %d is stale: %s has seen %d, so the lock has had a later holder", e.Token, e.Path, e.Highest)
}

// Pass is the permission to work on the resource. It lasts until Close, or until this process ends.
type Pass struct{ work *os.File }

// Enter records the token durably in the file at path, which it creates if need be, and waits until
// no work under a lower token runs. Equal tokens belong to one holder: they run together, and nest.
//
// The error is a [*StaleError] if a higher token came first, or comes during the wait. If ctx ends,
// the error matches its cause and names the processes in the way, and the token stays recorded. A ctx
// that has ended allows one try.
func Enter(ctx context.Context, path string, token uint64, opts ...Option) (*Pass, error) {
	e := &entry{token: token}
	for _, opt := range opts {
		opt(e)
	}
	if slices.ContainsFunc(e.locks, unfitName) {
		return nil, fmt.Errorf("a lock's name must be one line of text, unlike one of %q", e.locks)
	}
	if token == 0 {
		return nil, errors.New("0 is not a fencing token; pass that of a granted lock")
	}
	path, err := resolve(path)
	if err != nil {
		return nil, err
	}
	turn, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	defer func() { _ = turn.Close() }()
	work, err := os.OpenFile(path+".work", os.O_RDONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	e.path, e.turn, e.work = path, turn, work
	if err := e.await(ctx); err != nil {
		_ = work.Close()
		return nil, err
	}
	return &Pass{work}, nil
}

// File returns the open file that stands for the pass. A child process that inherits it, as through
// [os/exec.Cmd.ExtraFiles], keeps higher tokens waiting even if this process dies.
func (p *Pass) File() *os.File { return p.work }

// Close ends the pass, for processes that inherited its file too. Call it once the work has stopped.
func (p *Pass) Close() error {
	if _, err := p.work.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return errors.Join(unlock(p.work), p.work.Close())
}

// entry is one call of Enter.
type entry struct {
	path  string
	token uint64
	locks []string // those that the token is of, if the caller has said
	// turn is locked for each look at the fence, and names the token that was last let in. The
	// token's own file cannot carry a lock, because it is replaced.
	turn *os.File
	// work has a shared lock for each open pass.
	work     *os.File
	recorded bool
}

func (e *entry) await(ctx context.Context) error {
	for attempt := range pace.Retry(ctx, pace.Fixed(pollInterval)) {
		if entered, err := e.try(ctx); entered || err != nil {
			return err
		}
		if attempt == 0 && inheritedPass(e.work) {
			return fmt.Errorf("token %d would wait for itself: this process is part of the work of a lower "+
				"token on %s; use a fence file for each lock", e.token, e.path)
		}
	}
	return fmt.Errorf("work under a lower token than %d still runs on %s, in %s: %w",
		e.token, e.path, describeLockers(e.work), context.Cause(ctx))
}

// try checks the token and joins the work in one turn, so that no higher token can come between.
func (e *entry) try(ctx context.Context) (entered bool, err error) {
	if err := e.takeTurn(ctx); err != nil {
		return false, err
	}
	defer func() { _ = unlock(e.turn) }() // closing the file does it too
	highest, err := load(e.path)
	if err != nil {
		return false, err
	}
	locks, err := e.matchLocks(highest == 0)
	switch {
	case err != nil:
		return false, err
	case highest > e.token:
		return false, &StaleError{Path: e.path, Token: e.token, Highest: highest}
	case highest < e.token || !e.recorded:
		// An equal token is written again: whoever wrote it may have died before the sync.
		if err := e.storeLocks(locks); err != nil {
			return false, fmt.Errorf("record the lock's name: %w", err)
		}
		if err := store(e.path, e.token); err != nil {
			return false, fmt.Errorf("record token %d: %w", e.token, err)
		}
		e.recorded = true
	}
	return e.join()
}

func (e *entry) takeTurn(ctx context.Context) error {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		if taken, err := tryLock(e.turn, syscall.LOCK_EX); taken || err != nil {
			return err
		}
		if ctx.Err() != nil && time.Since(began) > turnPatience {
			return fmt.Errorf("%s is kept locked by %s: %w", e.turn.Name(), describeLockers(e.turn), context.Cause(ctx))
		}
	}
}

// join takes a share of the work lock, if no one has one or all who do have this token. What turn
// says needs no sync: it counts only while a process that was let in lives.
func (e *entry) join() (bool, error) {
	idle, err := tryLock(e.work, syscall.LOCK_EX)
	if err != nil {
		return false, err
	}
	mine := fmt.Sprintf("%020d\n", e.token) // wide enough to cover any earlier one
	if idle {
		if _, err := e.turn.WriteAt([]byte(mine), 0); err != nil {
			return false, err
		}
	} else {
		running, err := io.ReadAll(io.NewSectionReader(e.turn, 0, int64(len(mine))))
		if err != nil || string(running) != mine {
			return false, err
		}
	}
	if _, err := e.work.Seek(openMark, io.SeekStart); err != nil {
		return false, err
	}
	return tryLock(e.work, syscall.LOCK_SH)
}
