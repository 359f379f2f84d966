package dev

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"
)

// node is one member of the cluster, through all the lives of its process.
type node struct {
	id      string
	port    int
	logPath string
	command []string
	// security are the flags that turn TLS on or off, and scheme is that of the HTTP port.
	security []string
	scheme   string

	// process is nil while the node is down.
	process *os.Process
	// ready is set once the current process has passed its probe.
	ready bool
	// pause is how long the node last stayed down, and due is when it starts again.
	pause time.Duration
	due   time.Time
}

// exit is the end of a node's process.
type exit struct {
	node  *node
	state *os.ProcessState
}

// start runs the node's process, and later reports its end on exits.
func (n *node) start(exits chan<- exit) error {
	log, err := openLog(n.logPath)
	if err != nil {
		return fmt.Errorf("cannot open the log of %s: %w", n.id, err)
	}
	defer log.Close()

	cmd := exec.Command(n.command[0], slices.Concat(n.command[1:], n.security)...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = childAttributes()
	// Every flag has a variable, and one that was meant for another node or for varroactl would
	// reach all three.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "VARROA_") })

	started := make(chan error)
	go func() {
		// Linux kills the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The state says how it ended.
			exits <- exit{n, cmd.ProcessState}
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("cannot start %s: %w", n.id, err)
	}
	n.process, n.ready = cmd.Process, false
	return nil
}

// probe reports whether the node has a leader and has caught up.
func (n *node) probe(ctx context.Context, client *http.Client) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, n.scheme+"://"+loopback(n.port+httpOffset)+"/readyz", http.NoBody)
	if err != nil {
		return false
	}
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

func (n *node) signal(s os.Signal) {
	if n.process != nil {
		_ = n.process.Signal(s) // It fails only if the process has just ended.
	}
}

// lastWords points at the node's log, and quotes its end.
func (n *node) lastWords() string {
	return "see " + printable(n.logPath) + logTail(n.logPath)
}
