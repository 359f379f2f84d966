// Package job is a build that takes a lock through its mite, and is awkward to stop. It runs in a copy of the suite's
// own program, so that the suite needs no curl.
//
// All processes of one build share a flock on one file. So the kernel, and not the product, says whether any is left.
package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/ledger"
	"github.com/varroa-fleet/recorder/internal/pace"
)

const (
	buildArgument, childArgument = "be-a-build", "be-its-child"

	// Command is the line of a script that becomes the build. Its parameter "plan" is a [Plan].
	Command = `exec "$CHAOS_PROGRAM" ` + buildArgument
	// TermLine begins the line that a build adds to its evidence when it gets TERM. Its run and its manner follow.
	TermLine = "term"
	// DeadlockLine begins the line that it adds when its lock is refused as a deadlock. Its run follows.
	DeadlockLine = "deadlock"

	// linger is how long a process outlasts its TERM, or a child its parent: long enough for an early end to be seen.
	linger = 500 * time.Millisecond
	// lockPatience bounds the wait for a lock, which an interrupted run blocks for good.
	lockPatience = 5 * time.Second
)

// Plan is what one build does.
type Plan struct {
	// Owner and Lock name the lock. The build never releases it, so only the end of its run may free it.
	Owner, Lock string
	Manner      ledger.Manner
	// Work is for how long it goes on once it has the lock. If Endless is set, it goes on until it is stopped.
	Work    time.Duration `json:",omitzero"`
	Endless bool          `json:",omitzero"`
	// Awaits, if set, is a job that it triggers under the lock, and waits for. That build wants the same lock.
	Awaits ledger.Job `json:",omitzero"`
}

// Parameters returns those of a build with this plan.
func (p Plan) Parameters(mark string) map[string]string {
	text, _ := json.Marshal(p) // it has only strings, numbers and booleans
	return map[string]string{"mark": mark, "plan": string(text)}
}

// AwaitedMark returns the mark of the build for which the build of a mark waits.
func AwaitedMark(mark string) string { return mark + "-awaited" }

// Lives is the directory with the file of each build, by its run.
type Lives string

// LivesIn returns that of the suite's run which keeps its evidence in dir.
func LivesIn(dir string) Lives { return Lives(filepath.Join(dir, "lives")) }

// Alive reports whether some process of a run's build exists.
func (l Lives) Alive(run string) bool {
	file, err := os.Open(filepath.Join(string(l), run))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	// Shared, so that one probe does not take another for the build.
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// begin takes the flock. It returns a bare descriptor, which no garbage collector closes before the process has gone.
func (l Lives) begin(run string) (fd int, err error) {
	if err := os.MkdirAll(string(l), 0o750); err != nil {
		return 0, err
	}
	if fd, err = syscall.Open(filepath.Join(string(l), run), syscall.O_CREAT|syscall.O_RDWR, 0o600); err != nil {
		return 0, err
	}
	return fd, syscall.Flock(fd, syscall.LOCK_EX)
}

// Called reports whether this process belongs to a build. If so, main must exit with [Main]'s status.
func Called() bool {
	return len(os.Args) == 2 && (os.Args[1] == buildArgument || os.Args[1] == childArgument)
}

// Main is the main function of a build's processes.
func Main() int {
	if os.Args[1] == childArgument {
		// It ends by itself, since no one stops it if the warden is killed.
		signal.Ignore(syscall.SIGTERM)
		_ = os.Stdout.Close()
		_, _ = io.Copy(io.Discard, os.Stdin)
		time.Sleep(linger)
		return 0
	}
	b := &build{run: os.Getenv("VARROA_RUN_ID"), evidence: os.Getenv("CHAOS_EVIDENCE")}
	if err := b.main(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

type build struct {
	Plan
	run, evidence string
}

func (b *build) main() error {
	life, err := LivesIn(filepath.Dir(b.evidence)).begin(b.run)
	if err := errors.Join(err, json.Unmarshal([]byte(os.Getenv("plan")), &b.Plan)); err != nil {
		return err
	}
	terminated, release := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer release()
	if b.Manner == ledger.LeavesChild {
		err = leaveChild(life)
	}
	if err == nil {
		err = b.work(terminated)
	}
	switch {
	case terminated.Err() != nil:
		return b.stop()
	case err != nil:
		return errors.Join(err, b.note("end", ledger.Failure))
	}
	return b.note("end", ledger.Success)
}

// leaveChild starts a process in a session of its own, and waits until that ignores TERM. The child's input ends when
// this process has gone.
func leaveChild(life int) error {
	var input [2]int
	if err := syscall.Pipe(input[:]); err != nil {
		return err
	}
	syscall.CloseOnExec(input[1])
	ready, output, err := os.Pipe()
	if err != nil {
		return err
	}
	// Like a daemon, it keeps none of the build's output open, for which the warden would wait too.
	const closed = ^uintptr(0)
	_, err = syscall.ForkExec("/proc/self/exe", []string{os.Args[0], childArgument}, &syscall.ProcAttr{
		Files: []uintptr{uintptr(input[0]), output.Fd(), closed, uintptr(life)},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err := errors.Join(err, output.Close()); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, ready)
	return err
}

func (b *build) work(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	err := call(waiting, "lock", map[string]any{
		"requestId": "lock", "tenant": b.Owner, "name": b.Lock, "leaseMs": (24 * time.Hour).Milliseconds(),
	})
	switch {
	case errors.Is(err, errDeadlock):
		return errors.Join(err, b.note(DeadlockLine))
	case err != nil:
		return err
	case b.Awaits != ledger.Job{}:
		awaited := Plan{Owner: b.Owner, Lock: b.Lock, Manner: ledger.Obeys}
		return call(ctx, "build", map[string]any{
			"requestId": "build", "tenant": b.Awaits.Tenant, "job": b.Awaits.Name,
			"params": awaited.Parameters(AwaitedMark(os.Getenv("mark"))),
		})
	case b.Endless:
		<-ctx.Done()
	}
	pace.Sleep(ctx, b.Work)
	return nil
}

// stop is what the build does about a TERM.
func (b *build) stop() error {
	err := b.note(TermLine, b.Manner)
	switch b.Manner {
	case ledger.Lingers:
		time.Sleep(linger)
	case ledger.Deaf:
		time.Sleep(24 * time.Hour)
	default:
	}
	return errors.Join(errors.New("terminated"), err)
}

// note adds a line to the evidence, in one write.
func (b *build) note(kind string, more ...any) error {
	file, err := os.OpenFile(b.evidence, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, append([]any{kind, b.run}, more...)...)
	return errors.Join(err, file.Close())
}
