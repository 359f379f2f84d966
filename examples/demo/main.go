// Demo shows the recorder at work, and is what `make demo` runs. It drives bin/varroad and
// bin/varroactl from the root of the repository, on free ports and a temporary directory, prints
// each command with its real output, and fails if any step goes otherwise than it says.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// limit ends a demo that hangs. A sound one takes a fraction of it.
const limit = 2 * time.Minute

func main() {
	// With SIGPIPE caught, `make demo | head` still cleans up.
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it took more than %s", limit))
	defer cancel()

	d, began := &demo{shell: newShell(ctx)}, time.Now()
	for i, step := range d.steps() {
		d.step = fmt.Sprintf("step %d: ", i+1)
		d.say("\n== %d. %s", i+1, step.title)
		step.run()
	}
	d.say("\nEvery step went as described, in %.0f s.", time.Since(began).Seconds())
	d.exit(nil)
}
