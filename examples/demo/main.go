// Demo shows the recorder at work, and is what `make demo` runs. It drives bin/varroad and
// bin/varroactl from the root of the repository, on free ports and a temporary directory, prints
// each command with its real output, and fails if any step goes otherwise than it says.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// limit ends a demo that hangs. A sound one takes a fraction of it.
const limit = 2 * time.Minute

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	// With SIGPIPE caught, `make demo | head` still cleans up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it took more than %s", limit))
	defer cancel()

	dir, err := os.MkdirTemp("", "varroa-demo-")
	if err != nil {
		return err
	}
	d := &demo{shell: newShell(os.Stdout), dataDir: dir}
	defer func() {
		d.shell.close()
		err = errors.Join(err, os.RemoveAll(dir))
	}()

	began := time.Now()
	for i, step := range d.steps() {
		d.shell.say("\n== %d. %s", i+1, step.title)
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	d.shell.say("\nEvery step went as described, in %.0f s.", time.Since(began).Seconds())
	return nil
}
