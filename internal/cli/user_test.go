package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// user runs varroactl as one tenant, in one directory.
type user struct {
	*testing.T
	nodes       *cluster.Cluster
	client      *client.Client
	tenant, dir string
	started     int
}

func newUser(t *testing.T, nodes *cluster.Cluster, tenant string) *user {
	return &user{T: t, nodes: nodes, client: nodes.Client(client.Config{Tenant: tenant}), tenant: tenant, dir: t.TempDir()}
}

// process is one varroactl. Its output goes to files, unless the test says otherwise.
type process struct {
	*exec.Cmd
	user           *user
	stdout, stderr string
	exited         chan struct{}
}

// prepare takes the words of a command line, and then arguments that may have spaces.
func (u *user) prepare(words string, more ...string) *process {
	u.started++
	p := &process{
		Cmd: exec.Command("varroactl", append(strings.Fields(words), more...)...), user: u,
		stdout: fmt.Sprint(u.started, ".out"), stderr: fmt.Sprint(u.started, ".err"), exited: make(chan struct{}),
	}
	p.Dir, p.Stdout, p.Stderr, p.SysProcAttr = u.dir, u.create(p.stdout), u.create(p.stderr), &syscall.SysProcAttr{Setsid: true}
	p.Env = append(cluster.Environ(), "GORACE=atexit_sleep_ms=0",
		"VARROA_TENANT="+u.tenant, "VARROA_ENDPOINTS="+strings.Join(u.nodes.Endpoints(), ","))
	return p
}

func (u *user) start(words string, more ...string) *process { return u.prepare(words, more...).start() }

func (p *process) start() *process {
	p.user.Helper()
	p.user.check(p.Start())
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	p.user.Cleanup(func() {
		_ = p.Process.Kill()
		<-p.exited
	})
	return p
}

// onTerminal starts the process on a terminal, whose screen becomes its stdout file.
func (p *process) onTerminal() (keyboard *os.File) {
	keyboard, tty, err := pty.Open()
	p.user.check(err)
	defer tty.Close()
	p.user.Cleanup(func() { keyboard.Close() })
	screen := p.Stdout
	p.Stdin, p.Stdout, p.Stderr, p.SysProcAttr.Setctty = tty, tty, tty, true
	p.start()
	go func() { _, _ = io.Copy(screen, keyboard) }()
	return keyboard
}

func (p *process) signal(sig syscall.Signal) { p.user.check(p.Process.Signal(sig)) }

// wantExit waits for the end, and checks the status and what stderr must mention.
func (p *process) wantExit(status int, mentions ...string) *process {
	p.user.Helper()
	select {
	case <-p.exited:
	case <-time.After(cluster.Patience):
		p.user.Fatalf("%q still runs; stderr:\n%s", p.Args, p.user.read(p.stderr))
	}
	said := p.user.read(p.stderr)
	if p.ProcessState.ExitCode() != status {
		p.user.Fatalf("%q: %v, want %d; stderr:\n%s", p.Args, p.ProcessState, status, said)
	}
	for _, text := range mentions {
		if !strings.Contains(said, text) {
			p.user.Errorf("%q: stderr lacks %q:\n%s", p.Args, text, said)
		}
	}
	return p
}

func (u *user) check(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *user) create(name string) *os.File {
	file, err := os.Create(filepath.Join(u.dir, name))
	u.check(err)
	u.Cleanup(func() { file.Close() })
	return file
}

func (u *user) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(u.dir, name))
	return string(text)
}

func (u *user) await(name, text string) {
	u.Helper()
	cluster.Eventually(u.T, func() error {
		if got := u.read(name); !strings.Contains(got, text) {
			return fmt.Errorf("%s lacks %q:\n%s", name, text, got)
		}
		return nil
	})
}

// claims describes the tenant's holds and waits, as in "a held, b waiting".
func (u *user) claims() string {
	var all []string
	for entry, err := range u.client.Locks(u.Context(), client.LockFilter{Owner: u.tenant}) {
		u.check(err)
		all = append(all, entry.Run+" "+view.LockState(entry.State))
	}
	return strings.Join(all, ", ")
}

func (u *user) wantClaims(want string) {
	u.Helper()
	if got := u.claims(); got != want {
		u.Errorf("the claims are %q, want %q", got, want)
	}
}

func (u *user) awaitClaims(want string) {
	u.Helper()
	cluster.Eventually(u.T, func() error {
		if got := u.claims(); got != want {
			return fmt.Errorf("the claims are %q, want %q", got, want)
		}
		return nil
	})
}

// fullPipe returns a file on which every write blocks.
func (u *user) fullPipe() *os.File {
	r, w, err := os.Pipe()
	u.check(err)
	u.Cleanup(func() { r.Close(); w.Close() })
	u.check(w.SetWriteDeadline(time.Now().Add(200 * time.Millisecond)))
	if _, err := w.Write(make([]byte, 4<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		u.Fatalf("fill a pipe: %v", err)
	}
	return w
}

// cable returns an endpoint that leads to one node, until it is cut.
func (u *user) cable() (endpoint string, cut func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	u.check(err)
	u.Cleanup(func() { listener.Close() })
	intact, cut := context.WithCancel(u.Context())
	carry := func(to, from net.Conn) {
		context.AfterFunc(intact, func() { to.Close() })
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(intact, "tcp", u.nodes.Nodes[0].Endpoint())
			if err != nil {
				near.Close()
				continue
			}
			go carry(near, far)
			go carry(far, near)
		}
	}()
	return listener.Addr().String(), cut
}
