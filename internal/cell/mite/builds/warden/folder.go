package warden

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/internal/durable"
	"github.com/varroa-fleet/recorder/internal/pace"
)

const outcomeFile = "outcome.json"

// ErrLocked means that another process has the folder.
var ErrLocked = errors.New("another process has it locked")

// Folder is the absolute path of one build's files.
type Folder string

// Log returns the path of the build's output.
func (f Folder) Log() string { return filepath.Join(string(f), "log") }

// Workspace returns the folder that the build runs in.
func (f Folder) Workspace() string { return filepath.Join(string(f), "workspace") }

// Started reports whether the command may have run. The answer is final only under the lock.
func (f Folder) Started() bool {
	_, err := os.Lstat(f.Log())
	return !errors.Is(err, fs.ErrNotExist)
}

// Outcome returns how the build ended. An error means that it may still be running.
func (f Folder) Outcome() (Outcome, error) {
	var outcome Outcome
	data, err := os.ReadFile(filepath.Join(string(f), outcomeFile))
	if err == nil {
		err = json.Unmarshal(data, &outcome)
	}
	return outcome, err
}

// TryLock locks a directory until the file, and every copy of it in a child, is closed.
func TryLock(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrLocked
	}
	return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
}

// Lock waits until no warden is at work in the folder, and locks it.
func (f Folder) Lock(ctx context.Context) (lock *os.File, err error) {
	for range pace.Retry(ctx, pace.Fixed(50*time.Millisecond)) {
		lock, err = TryLock(string(f))
		if !errors.Is(err, ErrLocked) {
			break
		}
	}
	return lock, err
}

// Run has a warden carry out the order in the workspace, and waits for it. The warden shares the
// folder's lock, so there is no moment at which a build could start and the lock be free. The end of
// ctx stops the build, and its cause, if it was given one, is the outcome's reason. An error means that the
// build may still be running, if it has started.
func (f Folder) Run(ctx context.Context, lock *os.File, order Order) (outcome Outcome, _ error) {
	self, err := os.Executable()
	if runtime.GOOS == "linux" {
		self, err = "/proc/self/exe", nil // which still works after an upgrade has replaced the file
	}
	if err := errors.Join(err, os.MkdirAll(f.Workspace(), 0o700)); err != nil {
		return outcome, err
	}
	var answer, complaint bytes.Buffer
	cmd := &exec.Cmd{
		Path: self, Args: []string{processName, processFlag, string(f)}, Dir: f.Workspace(),
		Stdout: &answer, Stderr: &complaint, ExtraFiles: []*os.File{lock},
		// A signal to the mite's process group must not take the warden too.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	line, err := cmd.StdinPipe()
	if err != nil {
		return outcome, err
	}
	if err := cmd.Start(); err != nil {
		return outcome, err
	}
	_ = json.NewEncoder(line).Encode(order) // a warden that misses it says so
	defer context.AfterFunc(ctx, func() {
		if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
			_ = json.NewEncoder(line).Encode(cause.Error())
		}
		_ = line.Close()
	})()
	failure := cmd.Wait()
	// Either of the two is proof, and the disk may have failed.
	if json.Unmarshal(answer.Bytes(), &outcome) == nil {
		return outcome, nil
	}
	if outcome, err = f.Outcome(); err != nil && failure != nil {
		err = fmt.Errorf("%w %s", failure, bytes.TrimSpace(complaint.Bytes()))
	}
	return outcome, err
}

// reserveOutcome takes the room for an outcome before the build can fill the disk, and returns the function that
// writes one there.
func (f Folder) reserveOutcome(bare Outcome) (write func(data []byte) error, _ error) {
	const roomForReasons = 2048
	path := filepath.Join(string(f), outcomeFile)
	data, err := json.Marshal(bare)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	// JSON may be followed by spaces.
	if _, err := file.Write(bytes.Repeat([]byte(" "), len(data)+roomForReasons)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func(data []byte) error {
		_, err := file.WriteAt(data, 0)
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
		return durable.Rename(file.Name(), path)
	}, nil
}
