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

// child is a node, the gateway or a mite, through all the lives of its process.
type child struct {
	id      string
	port    int
	logPath string
	command []string
	// readyURL answers 200 once the child can do its work.
	readyURL string

	// process is nil while the child is down.
	process *os.Process
	// ready is set once the current process has passed its probe.
	ready bool
	// pause is how long the child last stayed down, and due is when it starts again.
	pause time.Duration
	due   time.Time
}

// exit is the end of a child's process.
type exit struct {
	child *child
	state *os.ProcessState
}

// start runs the child's process, and later reports its end on exits.
func (n *child) start(exits chan<- exit) error {
	log, err := openLog(n.logPath)
	if err != nil {
		return fmt.Errorf("cannot open the log of %s: %w", n.id, err)
	}
	defer log.Close()

	cmd := exec.Command(n.command[0], n.command[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = childAttributes()
	// Every flag has a variable, and one that was meant for another program would reach every child.
	// The time budgets are meant for all.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "VARROA_") && !strings.HasPrefix(v, "VARROA_CROSSTENANT_")
	})
	cmd.Env = append(cmd.Env, programVariable+"="+n.command[0])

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

func (n *child) probe(ctx context.Context, client *http.Client) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, n.readyURL, http.NoBody)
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

// rest sets when a child that is down starts again.
func (n *child) rest() {
	if n.ready {
		n.pause = 0
	}
	n.ready = false
	n.pause = min(max(2*n.pause, firstPause), longestPause)
	n.due = time.Now().Add(n.pause)
}

// lastWords points at the child's log, and quotes its end.
func (n *child) lastWords() string {
	return "see " + printable(n.logPath) + logTail(n.logPath)
}
