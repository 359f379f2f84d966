//go:build linux

package cluster

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/varroa-fleet/recorder/chaos/internal/network"
	"github.com/varroa-fleet/recorder/chaos/internal/shim"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
)

// Node is one varroad, through all its restarts: a node of the recorder, a gateway or a mite.
type Node struct {
	Party   network.Party
	Machine shim.Dir
	Panel   *shim.Panel
	cluster *Cluster

	name                   string
	arguments, environment []string
	bearer                 pki.Request

	mu   sync.Mutex
	life *life
}

// life is one process.
type life struct {
	process *os.Process
	exited  chan struct{}
	// The node's mutex guards these.
	killed bool
	excuse func(Exit) bool
}

// Exit is how a process ended.
type Exit struct {
	Status syscall.WaitStatus
	// LastWords is the end of its log.
	LastWords string
}

func (n *Node) String() string { return n.name }

func (n *Node) logPath() string { return string(n.Machine) + ".log" }

// Start starts the node, unless it is running.
func (n *Node) Start() error {
	if n.Running() {
		return nil
	}
	if err := n.Machine.Tidy(); err != nil {
		return err
	}
	log, err := os.OpenFile(n.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	logFrom := n.LogSize()
	security, err := n.cluster.Credentials.Flags(n.bearer)
	if err != nil {
		return err
	}
	cmd := Command(n.cluster.Programs.Varroad, slices.Concat(n.arguments, security)...)
	cmd.Env = slices.Concat(cmd.Env, n.environment, n.Machine.Environment(n.cluster.Network.Addresses(n.Party).Listen.Addr()))
	cmd.Stdout, cmd.Stderr = log, log
	if err := n.cluster.Network.Start(n.Party, cmd); err != nil {
		return fmt.Errorf("start %s: %w", n, err)
	}
	l := &life{process: cmd.Process, exited: make(chan struct{})}
	n.mu.Lock()
	n.life = l
	n.mu.Unlock()
	go func() {
		defer close(l.exited)
		_ = cmd.Wait() // ProcessState has the outcome
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		exit := Exit{status, n.lastWords(logFrom)}
		n.mu.Lock()
		explained := l.killed && status.Signal() == syscall.SIGKILL || l.excuse != nil && l.excuse(exit)
		n.mu.Unlock()
		if !explained {
			n.cluster.OnExit(fmt.Sprintf("%s ended by itself (%s); its log ends:\n%s", n, cmd.ProcessState, exit.LastWords))
		}
	}()
	return nil
}

// lastWords returns the last lines of one life, or the first ones of its panic.
func (n *Node) lastWords(from int64) string {
	const lines = 12
	all := strings.Split(strings.TrimSpace(n.LogSince(max(from, n.LogSize()-1<<20))), "\n")
	for i, line := range all {
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			return strings.Join(all[i:min(len(all), i+lines)], "\n")
		}
	}
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// LogSize returns the size of the node's log, for LogSince.
func (n *Node) LogSize() int64 {
	info, err := os.Stat(n.logPath())
	if err != nil {
		return 0 // it has not run yet
	}
	return info.Size()
}

// LogSince returns what the node has logged since its log had the given size.
func (n *Node) LogSince(size int64) string {
	f, err := os.Open(n.logPath())
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	data, _ := io.ReadAll(io.NewSectionReader(f, size, 1<<62))
	return string(data)
}

var snapshotLine = regexp.MustCompile(`msg="took a snapshot".* index=(\d+)`)

// SnapshotsSince returns the index of each snapshot in LogSince.
func (n *Node) SnapshotsSince(size int64) (indexes []uint64) {
	for _, match := range snapshotLine.FindAllStringSubmatch(n.LogSince(size), -1) {
		index, _ := strconv.ParseUint(match[1], 10, 64)
		indexes = append(indexes, index)
	}
	return indexes
}

// current returns the process that is running, or nil.
func (n *Node) current() *life {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.life == nil {
		return nil
	}
	select {
	case <-n.life.exited:
		return nil
	default:
		return n.life
	}
}

// Running reports whether the process exists.
func (n *Node) Running() bool { return n.current() != nil }

// Excuse says which exits of the current process a fault explains. Nil means none.
func (n *Node) Excuse(explains func(Exit) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.life.excuse = explains
}

// Signal sends a signal, and returns the id of the process that got it, or 0.
func (n *Node) Signal(signal syscall.Signal) (pid int) {
	if l := n.current(); l != nil && l.process.Signal(signal) == nil {
		return l.process.Pid
	}
	return 0
}

// Kill sends SIGKILL to the nodes at once, waits for them, and returns how many were running.
func Kill(nodes ...*Node) int {
	var dying []*life
	for _, n := range nodes {
		if l := n.current(); l != nil {
			n.mu.Lock()
			l.killed = true
			n.mu.Unlock()
			_ = l.process.Kill() // it may just have exited
			dying = append(dying, l)
		}
	}
	for _, l := range dying {
		<-l.exited
	}
	return len(dying)
}
