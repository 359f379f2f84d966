// Package warden runs one build of the exec driver, in a second copy of the mite's program. The
// warden outlives a killed mite just long enough to stop the build and to write that down, so the
// next mite has proof of what became of it. It touches the build's folder and its processes.
package warden

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/internal/cli/supervise"
	"github.com/varroa-fleet/recorder/internal/durable"
)

const (
	// The name leaves out the program's, so that killing by name spares the warden. The flag makes a
	// program that does not call Main refuse to start.
	processName, processFlag = "varroa-warden", "--keep-one-build"

	grace       = 5 * time.Second
	maxLogBytes = 64 << 20
)

// Order says what to run, and what the mite needs to judge it by after a restart.
type Order struct {
	Command, Env   []string
	Timeout        time.Duration
	Artifacts      []string
	UnstableStatus int
}

// Outcome is written once nothing of the build is left.
type Outcome struct {
	Artifacts              []string
	Status, UnstableStatus int
	// Stopped says why the command was not let finish, and Failure why it could not be started.
	Stopped, Failure string
}

// Called reports whether this process is a warden. If so, main must exit with [Main]'s status.
func Called() bool {
	return len(os.Args) == 3 && os.Args[0] == processName && os.Args[1] == processFlag
}

// Main is the warden's main function. Its standard input brings the order, and then either a reason to
// stop the build or its end. Its standard output repeats the outcome. Descriptor 3 holds the folder's lock.
func Main() int {
	syscall.CloseOnExec(3)
	if err := keep(Folder(os.Args[2])); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", processName, err)
		return 1
	}
	return 0
}

func keep(f Folder) error {
	ctx, release := supervise.UntilInterrupted(context.Background())
	defer release()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var order Order
	mite := json.NewDecoder(os.Stdin)
	if err := mite.Decode(&order); err != nil {
		return fmt.Errorf("read the order: %w", err)
	}
	go func() {
		why := "its mite stopped"
		_ = mite.Decode(&why) // a mite that has died says nothing
		stop(errors.New(why))
	}()
	if order.Timeout > 0 {
		time.AfterFunc(order.Timeout, func() { stop(fmt.Errorf("it passed its timeout of %s", order.Timeout)) })
	}
	outcome := Outcome{Artifacts: order.Artifacts, UnstableStatus: order.UnstableStatus}
	writeOutcome, err := f.reserveOutcome(outcome)
	if err != nil {
		return err
	}
	// From here on the build counts as started, whatever happens.
	log, err := os.OpenFile(f.Log(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	if err = durable.SyncDir(string(f)); err == nil {
		outcome.Status, err = run(ctx, order, log)
	}
	switch {
	case errors.Is(err, supervise.ErrSurvivors):
		return err
	case errors.Is(err, supervise.ErrStopped):
		outcome.Stopped = context.Cause(ctx).Error()
	case err != nil:
		outcome.Failure = err.Error()
	}
	data, err := json.Marshal(outcome)
	if err != nil {
		return err
	}
	// The file is first, since a write to a mite that has died ends this process.
	err = writeOutcome(data)
	_, _ = os.Stdout.Write(data)
	return err
}

func run(ctx context.Context, order Order, log io.Writer) (int, error) {
	path, err := supervise.Find(order.Command[0])
	if err != nil {
		return 0, err
	}
	input, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer func() { _ = input.Close() }()
	from, output, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		_, _ = io.CopyN(log, from, maxLogBytes) // a full disk must not stop the build
		if dropped, _ := io.Copy(io.Discard, from); dropped > 0 {
			_, _ = fmt.Fprintf(log, "\n[%d more bytes were dropped; a log is cut at %d MiB]\n", dropped, maxLogBytes>>20)
		}
	}()
	env := (&exec.Cmd{Env: order.Env}).Environ() // where a name repeats, the last wins
	status, err := supervise.Contain(ctx, supervise.Command{Path: path, Args: order.Command, Env: env, Grace: grace}, input, output)
	_ = output.Close()
	_ = from.SetReadDeadline(time.Now().Add(grace)) // the build may have handed its output to a stranger
	<-logged
	return status, err
}
