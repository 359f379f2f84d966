// Package process runs programs for the tests, the chaos suite, the benchmarks and the demo.
package process

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// Process is a command that has been started. Nil stands for one that has not, and is never running.
type Process struct {
	Pid int
	// Exited is closed once the command has ended.
	Exited chan struct{}
	cmd    *exec.Cmd
}

// Watch reaps a command that has just been started. The process counts as running until each onExit has returned.
func Watch(cmd *exec.Cmd, onExit ...func()) *Process {
	p := &Process{cmd.Process.Pid, make(chan struct{}), cmd}
	go func() {
		defer close(p.Exited)
		_ = cmd.Wait() // State has the outcome
		for _, do := range onExit {
			do()
		}
	}()
	return p
}

// Start starts a command, with its output appended to the log.
func Start(cmd *exec.Cmd, log Log) (*Process, error) {
	file, err := log.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return Watch(cmd), nil
}

// Running reports whether the process exists.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.Exited:
		return false
	default:
		return true
	}
}

// State says how a process that has exited ended.
func (p *Process) State() *os.ProcessState { return p.cmd.ProcessState }

// EndsWithin waits for the process to end, and reports false if that takes longer than limit.
func (p *Process) EndsWithin(limit time.Duration) bool {
	select {
	case <-p.Exited:
		return true
	case <-time.After(limit):
		return false
	}
}

// Signal sends a signal, and reports whether the process was there to get it.
func (p *Process) Signal(signal syscall.Signal) bool {
	return p.Running() && p.cmd.Process.Signal(signal) == nil
}

// Kill ends the process with SIGKILL, if it runs, and waits for that.
func (p *Process) Kill() {
	if p.Running() {
		p.Signal(syscall.SIGKILL)
		<-p.Exited
	}
}

// Log is the path of a file that processes append to. It reads as empty until one has.
type Log string

// Open opens the log for appending.
func (l Log) Open() (*os.File, error) {
	return os.OpenFile(string(l), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// Size returns the log's size, for Since.
func (l Log) Size() int64 {
	info, err := os.Stat(string(l))
	if err != nil {
		return 0
	}
	return info.Size()
}

// Since returns what has been written since the log had the given size.
func (l Log) Since(size int64) string {
	file, err := os.Open(string(l))
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.NewSectionReader(file, size, 1<<62))
	return string(data)
}

// Ports are four in a row on one loopback host, which is what a node listens on.
type Ports struct {
	Host  string
	first int
}

// Address returns the address of one of the ports, counted from 0.
func (p Ports) Address(offset int) string {
	return net.JoinHostPort(p.Host, strconv.Itoa(p.first+offset))
}

// FreePorts finds ports that nothing listens on. On Linux they have an IP of their own within 127.0.0.0/8, so that
// nobody takes them while their server is down.
func FreePorts() (p Ports, err error) {
	taken := func(offset int) bool {
		var listener net.Listener
		if listener, err = net.Listen("tcp", p.Address(offset)); err == nil {
			err = listener.Close()
		}
		return err != nil
	}
	for range 100 {
		p = Ports{"127.0.0.1", 10000 + 4*rand.N(5000)}
		if runtime.GOOS == "linux" {
			p.Host = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
		}
		if !slices.ContainsFunc([]int{0, 1, 2, 3}, taken) {
			return p, nil
		}
	}
	return p, fmt.Errorf("find free ports on loopback: %w", err)
}
