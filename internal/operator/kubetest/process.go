package kubetest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// Process is a program that can be run more than once. It is killed when the test ends, and sees
// no cluster but those that its arguments name.
type Process struct {
	t       testing.TB
	program string
	args    []string
	dir     string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// NewProcess does not start the program.
func NewProcess(t testing.TB, program string, args ...string) *Process {
	p := &Process{t: t, program: program, args: args, dir: t.TempDir()}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			lines := strings.Split(p.Log(), "\n")
			t.Logf("the log of %s ends:\n%s", filepath.Base(program), strings.Join(lines[max(0, len(lines)-20):], "\n"))
		}
	})
	return p
}

// Start runs the program unless it is running, and does not wait for it.
func (p *Process) Start() {
	p.t.Helper()
	if p.Running() {
		return
	}
	log, err := os.OpenFile(filepath.Join(p.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		p.t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(p.program, p.args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = environ(p.dir), log, log, dieWithParent()
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Stop gives the status
		close(exited)
	}()
}

// Running reports whether the process exists.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// Kill ends the process with SIGKILL, if it runs.
func (p *Process) Kill() {
	if p.Running() {
		_ = p.cmd.Process.Kill() // it may just have exited
		<-p.exited
	}
}

// Stop sends SIGTERM, and returns the exit status, or -1 if a signal ended the process.
func (p *Process) Stop() int {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have exited already
	select {
	case <-p.exited:
	case <-time.After(cluster.Patience):
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// Log returns all that the program has written, over all its starts.
func (p *Process) Log() string {
	data, _ := os.ReadFile(filepath.Join(p.dir, "log")) // none if it never ran
	return string(data)
}

// environ leaves out all that could lead a program to a cluster that the test did not start.
func environ(home string) []string {
	return append(slices.DeleteFunc(cluster.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(v), "=")
		return strings.HasPrefix(name, "KUBE") || strings.HasPrefix(name, "ETCD") || strings.HasSuffix(name, "_PROXY")
	}), "HOME="+home)
}

// FreeAddress returns a loopback address to listen on. On Linux it has an IP of its own, so that
// no other test can take it while its server is down.
func FreeAddress(t testing.TB) string {
	t.Helper()
	host := "127.0.0.1"
	if runtime.GOOS == "linux" {
		host = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}
