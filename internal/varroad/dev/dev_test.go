package dev_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

const patience = 90 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// varroad is the path of the real program.
type varroad string

// session is one run of varroad dev.
type session struct {
	t       *testing.T
	cmd     *exec.Cmd
	logPath string
	done    chan struct{}
}

func (v varroad) start(t *testing.T, env []string, args ...string) *session {
	t.Helper()
	s := &session{t: t, logPath: filepath.Join(t.TempDir(), "output"), done: make(chan struct{})}
	log, err := os.Create(s.logPath)
	must(t, err)
	defer log.Close()
	s.cmd = exec.Command(string(v), append([]string{"dev"}, args...)...)
	s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = append([]string{"TZ=UTC"}, env...), log, log
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, s.cmd.Start())
	go func() {
		_ = s.cmd.Wait()
		close(s.done)
	}()
	t.Cleanup(func() {
		_ = s.cmd.Process.Signal(syscall.SIGTERM)
		<-s.done
	})
	return s
}

func (s *session) output() string {
	data, err := os.ReadFile(s.logPath)
	must(s.t, err)
	return string(data)
}

func (s *session) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// expect waits for a match of pattern in the output, and returns its last group.
func (s *session) expect(pattern string) string {
	s.t.Helper()
	re := regexp.MustCompile(pattern)
	eventually(func() bool { return s.ended() || re.MatchString(s.output()) })
	match := re.FindStringSubmatch(s.output())
	if match == nil {
		s.t.Fatalf("no %q in:\n%s", pattern, s.output())
	}
	return match[len(match)-1]
}

func (s *session) number(pattern string) int {
	s.t.Helper()
	n, err := strconv.Atoi(s.expect(pattern))
	must(s.t, err)
	return n
}

// ready waits for the cluster, and returns a client of it and the nodes' pids.
func (s *session) ready() (*client.Client, []int) {
	s.t.Helper()
	endpoints := strings.Split(s.expect(`VARROA_ENDPOINTS=(\S+)\nThe cluster is ready`), ",")
	c, err := client.New(client.Config{Endpoints: endpoints, Tenant: "payments", CallTimeout: patience})
	must(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	return c, []int{s.number(`n1 .* pid (\d+)`), s.number(`n2 .* pid (\d+)`), s.number(`n3 .* pid (\d+)`)}
}

func (s *session) exits(status int) {
	s.t.Helper()
	if !eventually(s.ended) || s.cmd.ProcessState.ExitCode() != status {
		s.t.Fatalf("ended with %v, want status %d:\n%s", s.cmd.ProcessState, status, s.output())
	}
}

// gone also counts a process that has ended but that nobody reaps, as in a container with no init.
func gone(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) || strings.Contains(string(stat), ") Z ")
}

func (s *session) leftNone(pids []int) {
	s.t.Helper()
	for _, pid := range pids {
		if !gone(pid) {
			s.t.Errorf("the child with pid %d is still running", pid)
		}
	}
}

func TestDev(t *testing.T) {
	v := varroad(cluster.Binary(t, "varroad"))
	t.Run("keeps its data and leaves no child", v.testRestart)
	t.Run("restarts a killed node", v.testKilledNode)
	t.Run("prints the variables of a secure cluster", v.testSecure)
	t.Run("says why it cannot start", v.testRefusals)
	t.Run("refuses bad arguments", v.testBadArguments)
	t.Run("runs cells", v.testCells)
	t.Run("runs secure cells, with artifacts", v.testSecureCells)
	t.Run("carries on with a broken items file", v.testBrokenItems)
	if runtime.GOOS == "linux" {
		t.Run("takes its children along when killed", v.testKilledParent)
	}
}

func (v varroad) testRestart(t *testing.T) {
	home := t.TempDir()
	// Either of these would stop a node that saw it.
	env := []string{"HOME=" + home, "VARROA_LOG_STORE=nonsense", "VARROA_HTTP_LISTEN=nonsense"}
	first := v.start(t, env, "--port", "0")
	c, pids := first.ready()
	port := first.number(`n1 +127\.0\.0\.1:(\d+)`)
	first.expect(fmt.Sprintf(`=127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d\n`, port, port+10, port+20))
	first.expect("log " + regexp.QuoteMeta(filepath.Join(home, ".local/state/varroa/dev/n1.log")))
	lock, err := c.Acquire(t.Context(), "deploy", client.TTL(time.Hour))
	must(t, err)

	rival := v.start(t, env, "--port", "0")
	rival.exits(1)
	rival.expect(fmt.Sprintf(`in use by another varroad dev \(pid %d\)`, first.cmd.Process.Pid))

	// Ctrl-C goes to the whole process group.
	must(t, syscall.Kill(-first.cmd.Process.Pid, syscall.SIGINT))
	first.exits(0)
	first.leftNone(pids)
	if strings.Contains(first.output(), "Killing") {
		t.Errorf("the nodes did not stop by themselves:\n%s", first.output())
	}

	second := v.start(t, env, "--port", "0")
	c, pids = second.ready()
	if _, err := c.RenewHold(t.Context(), client.Hold{Name: "deploy", Run: lock.Run(), Token: lock.Token()}); err != nil {
		t.Errorf("the hold did not survive the restart: %v", err)
	}
	must(t, second.cmd.Process.Signal(syscall.SIGTERM))
	second.exits(0)
	second.leftNone(pids)
}

func (v varroad) testSecure(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's $HOME")
	var authorities []string
	for range 2 {
		s := v.start(t, nil, "--secure", "--port", "0", "--data-dir", dir)
		exports := s.expect(`((?: +export .*\n){4})(?s:.*)The cluster is ready`)
		script := exports + `cat "$VARROA_TLS_CA" && "$0" --tenant t locks run db -- true && ! VARROA_TLS_CERT= VARROA_TLS_KEY= "$0" locks list`
		shell := exec.Command("sh", "-c", script, cluster.Binary(t, "varroactl"))
		shell.Env = append(cluster.Environ(), "VARROA_REQUEST_TIMEOUT=90s")
		output, err := shell.CombinedOutput()
		if err != nil || !strings.Contains(string(output), "UNAUTHENTICATED") {
			t.Fatalf("%v:\n%s", err, output)
		}
		authority, _, _ := strings.Cut(string(output), "-----END")
		authorities = append(authorities, authority)
		must(t, s.cmd.Process.Signal(syscall.SIGTERM))
		s.exits(0)
	}
	if authorities[0] != authorities[1] {
		t.Error("the authority did not outlast a restart")
	}
}

func (v varroad) testKilledNode(t *testing.T) {
	s := v.start(t, nil, "--port", "0", "--data-dir", t.TempDir())
	_, pids := s.ready()
	must(t, syscall.Kill(pids[1], syscall.SIGKILL))
	s.expect(fmt.Sprintf(`n2 \(pid %d\) ended \(signal: killed\); restarting it in 3s`, pids[1]))
	pids[1] = s.number(`n2 is ready again, as pid (\d+)\n`)
	if gone(pids[1]) {
		t.Fatal("the new n2 is not running")
	}

	// A paused node must not hold up the end.
	must(t, syscall.Kill(pids[0], syscall.SIGSTOP))
	must(t, s.cmd.Process.Signal(syscall.SIGTERM))
	s.exits(0)
	s.leftNone(pids)
}

func (v varroad) testKilledParent(t *testing.T) {
	s := v.start(t, nil, "--port", "0", "--data-dir", t.TempDir())
	_, pids := s.ready()
	must(t, s.cmd.Process.Kill())
	eventually(func() bool { return gone(pids[0]) && gone(pids[1]) && gone(pids[2]) })
	s.leftNone(pids)
}

func (v varroad) testRefusals(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer busy.Close()
	_, port, err := net.SplitHostPort(busy.Addr().String())
	must(t, err)
	blocked := t.TempDir()
	must(t, os.WriteFile(filepath.Join(blocked, "n2"), nil, 0o600))

	for _, c := range []struct{ dir, port, want string }{
		{t.TempDir(), port, "port " + port + " is in use"},
		{t.TempDir(), "65530", "leaves no room for the other nodes"},
		{"", "0", "give --data-dir"},
		{filepath.Join(blocked, "n2"), "0", "as the data directory: not a directory"},
		{blocked, "0", `n2 ended while starting \(exit status 1\); see \S+n2.log\n    \S`},
	} {
		s := v.start(t, nil, "--data-dir", c.dir, "--port", c.port)
		s.exits(1)
		s.expect(c.want)
	}
}
