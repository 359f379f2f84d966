package cluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Node is one varroad process, running or not.
type Node struct {
	ID  string
	Dir string
	// Flags are added after the cluster's at each start.
	Flags []string
	// Join is the value of --join. The default is all nodes of the cluster.
	Join []string
	// OpenFiles, unless it is 0, is the process's limit on open files.
	OpenFiles int

	cluster *Cluster
	host    string
	port    int
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Move gives a stopped node a new address. On Linux that is an IP of its own within 127.0.0.0/8,
// so that no other test can take its ports while it is down.
func (n *Node) Move() {
	for {
		n.host, n.port = "127.0.0.1", 10000+4*rand.N(5000)
		if runtime.GOOS == "linux" {
			n.host = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
		}
		if !slices.ContainsFunc([]int{0, 1, 2, 3}, func(offset int) bool { return taken(n.address(offset)) }) {
			return
		}
	}
}

func taken(address string) bool {
	listener, err := net.Listen("tcp", address)
	return err != nil || listener.Close() != nil
}

func (n *Node) address(offset int) string {
	return net.JoinHostPort(n.host, strconv.Itoa(n.port+offset))
}

// Endpoint returns the node's gRPC address.
func (n *Node) Endpoint() string { return n.address(0) }

// RaftAddress returns the node's Raft address.
func (n *Node) RaftAddress() string { return n.address(1) }

// GossipAddress returns the address for --join.
func (n *Node) GossipAddress() string { return n.address(2) }

// HTTPAddress returns the node's HTTP address.
func (n *Node) HTTPAddress() string { return n.address(3) }

// Start runs the node, and does not wait for it.
func (n *Node) Start() {
	t := n.cluster.t
	t.Helper()
	var join []string
	for _, other := range n.cluster.Nodes {
		join = append(join, other.GossipAddress())
	}
	if n.Join != nil {
		join = n.Join
	}
	log, err := os.OpenFile(n.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(Binary(t, "varroad"), slices.Concat([]string{
		"recorder", "--id", n.ID, "--data-dir", n.Dir, "--listen", n.Endpoint(), "--join", strings.Join(join, ","),
	}, n.securityFlags(), n.cluster.flags, n.Flags)...)
	if n.OpenFiles > 0 {
		cmd = exec.Command("sh", append([]string{"-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(n.OpenFiles)}, cmd.Args...)...)
	}
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = Environ(), log, log, dieWithParent()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	n.cmd, n.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Wait on the node gives the status
		close(exited)
	}()
}

// Running reports whether the process exists.
func (n *Node) Running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.cmd != nil
	}
}

// Signal sends a signal to the process, if it runs.
func (n *Node) Signal(signal syscall.Signal) {
	if n.Running() {
		_ = n.cmd.Process.Signal(signal) // it may just have exited
	}
}

// Wait waits for the process to exit, and returns its status, or -1 if a signal ended it.
func (n *Node) Wait() int {
	n.cluster.t.Helper()
	select {
	case <-n.exited:
	case <-time.After(Patience):
		n.cluster.t.Fatalf("%s did not exit", n.ID)
	}
	return n.cmd.ProcessState.ExitCode()
}

// Kill ends the process with SIGKILL, if it runs.
func (n *Node) Kill() {
	if n.Running() {
		n.Signal(syscall.SIGKILL)
		<-n.exited
	}
}

// Stop ends the process with SIGTERM, and fails the test unless it exits with 0.
func (n *Node) Stop() {
	n.cluster.t.Helper()
	n.Signal(syscall.SIGTERM)
	if status := n.Wait(); status != 0 {
		n.cluster.t.Fatalf("%s exited with %d", n.ID, status)
	}
}

// Wipe kills the node and deletes its data directory.
func (n *Node) Wipe() {
	n.cluster.t.Helper()
	n.Kill()
	if err := os.RemoveAll(n.Dir); err != nil {
		n.cluster.t.Fatal(err)
	}
}

// Log returns all that the node has logged, over all its starts.
func (n *Node) Log() string {
	data, _ := os.ReadFile(n.logPath) // none if it never ran
	return string(data)
}

// Pause stops the process with SIGSTOP, and returns once it has stopped answering. SIGCONT
// resumes it.
func (n *Node) Pause() {
	n.cluster.t.Helper()
	n.Signal(syscall.SIGSTOP)
	// The kernel reports the stop once the last thread has stopped.
	var status syscall.WaitStatus
	Eventually(n.cluster.t, func() error {
		if pid, err := syscall.Wait4(n.cmd.Process.Pid, &status, syscall.WUNTRACED|syscall.WNOHANG, nil); pid <= 0 || !status.Stopped() {
			return errors.Join(fmt.Errorf("%s has not stopped", n.ID), err)
		}
		return nil
	})
}
