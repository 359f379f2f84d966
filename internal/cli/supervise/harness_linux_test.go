package supervise

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const patience = 20 * time.Second

// scene is a directory, and one process started in it in a session of its own.
type scene struct {
	*testing.T
	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
}

func newScene(t *testing.T, argv ...string) *scene {
	t.Helper()
	s := &scene{T: t, dir: t.TempDir(), cmd: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	// The race detector would hold the guard's exit up for a second, which is the whole margin.
	s.cmd.Dir, s.cmd.Env = s.dir, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return s
}

// hold starts a holder of a shell script.
func hold(t *testing.T, script string, env ...string) *scene {
	t.Helper()
	s := newScene(t, "holder", "sh", "-c", script)
	s.cmd.Env = append(s.cmd.Env, env...)
	s.start()
	return s
}

func (s *scene) start() {
	s.Helper()
	if err := s.cmd.Start(); err != nil {
		s.Fatal(err)
	}
	go func() {
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	s.Cleanup(func() {
		_ = s.cmd.Process.Kill()
		<-s.exited
		s.eventually("the scene's processes have been cleared away", func() bool {
			left := s.processes()
			for _, pid := range left {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			return len(left) == 0
		})
	})
}

// processes finds what was started in this scene by its working directory, which is independent
// of how the code under test finds it.
func (s *scene) processes() []int {
	dir, _ := filepath.EvalSymlinks(s.dir)
	links, _ := filepath.Glob("/proc/[0-9]*")
	var pids []int
	for _, link := range links {
		if cwd, _ := os.Readlink(link + "/cwd"); cwd == dir {
			pid, _ := strconv.Atoi(filepath.Base(link))
			pids = append(pids, pid)
		}
	}
	return pids
}

func (s *scene) wantNoProcesses() {
	s.Helper()
	for _, pid := range s.processes() {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		s.Errorf("process %d still runs: %q", pid, line)
	}
}

func (s *scene) awaitNoProcesses() {
	s.Helper()
	s.eventually("all are dead", func() bool { return len(s.processes()) == 0 })
}

func (s *scene) eventually(what string, holds func() bool) {
	s.Helper()
	for giveUp := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			s.Fatalf("gave up waiting until %s; notes: %q", what, s.read("notes"))
		}
	}
}

func (s *scene) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(text)
}

func (s *scene) write(name, text string) {
	s.Helper()
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
}

func (s *scene) await(name, text string) {
	s.Helper()
	s.eventually(fmt.Sprintf("%s has %q", name, text), func() bool { return strings.Contains(s.read(name), text) })
}

func (s *scene) pid(name string) int {
	s.Helper()
	s.await(name, "\n")
	pid, err := strconv.Atoi(strings.TrimSpace(s.read(name)))
	if err != nil {
		s.Fatal(err)
	}
	return pid
}

func (s *scene) kill(pid int, sig syscall.Signal) {
	s.Helper()
	if err := syscall.Kill(pid, sig); err != nil {
		s.Fatalf("send %v to %d: %v", sig, pid, err)
	}
}

func (s *scene) wantStatus(want int) {
	s.Helper()
	select {
	case <-s.exited:
	case <-time.After(patience):
		s.Fatalf("still running; notes: %q", s.read("notes"))
	}
	if got := s.cmd.ProcessState.ExitCode(); got != want {
		s.Fatalf("%v, want status %d; notes: %q", s.cmd.ProcessState, want, s.read("notes"))
	}
}

func (s *scene) wantFile(name, want string) {
	s.Helper()
	if got := s.read(name); got != want {
		s.Errorf("%s has %q, want %q", name, got, want)
	}
}

// state returns a process's state letter, or 0 if it is gone.
func state(pid int) byte {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0
	}
	return stat[bytes.LastIndexByte(stat, ')')+2]
}
