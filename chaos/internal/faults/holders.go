//go:build linux

package faults

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/cluster"
	"github.com/varroa-fleet/recorder/chaos/internal/network"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/testing/process"
)

// The checks that the faults of holders make.
const (
	CheckFencing = "fencing"
	CheckHolder  = "holder-stopped"
)

const (
	holderLease    = 3 * time.Second
	holderPatience = 30 * time.Second
	// statusLockLost is what "locks run" exits with after a loss.
	statusLockLost = 125
	// holderScript sends its token to the resource at its start, and whenever it is prompted.
	// It ignores TERM, as a careless deployment would.
	holderScript = `trap '' TERM; while echo $$ "$VARROA_LOCK_TOKEN"; read -r prompt; do :; done`
)

// resource is what the lock guards. It refuses a token below the highest that it has seen.
type resource struct{ highest uint64 }

func (r *resource) write(token uint64) (accepted bool) {
	r.highest = max(r.highest, token)
	return token == r.highest
}

// holder is a "varroactl locks run" and its command.
type holder struct {
	varroactl *process.Process
	lock      string
	prompts   io.WriteCloser
	writes    *os.File
	reader    *bufio.Reader
	// pid and token are the command's.
	pid   int
	token uint64
}

// withHolder runs a scenario once a holder's command has written to the resource.
func (s *scene) withHolder(ctx context.Context, scenario func(context.Context, *holder, *resource) (Outcome, error)) (Outcome, error) {
	h := &holder{lock: "guarded-" + strconv.FormatUint(s.random.Uint64(), 36)}
	security, err := s.Credentials.Flags(pki.Admin())
	if err != nil {
		return Outcome{}, err
	}
	cmd := cluster.Command(s.Programs.Varroactl, append(security,
		"--endpoints", strings.Join(s.Endpoints(), ","), "--tenant", cluster.Tenant,
		"locks", "run", h.lock, "--ttl", holderLease.String(), "--free-on-expiry", "--", "sh", "-c", holderScript)...)
	if err := h.start(s.Cluster, cmd); err != nil {
		return Outcome{}, fmt.Errorf("start a holder: %w", err)
	}
	defer h.close()
	ctx, cancel := context.WithTimeout(ctx, holderPatience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = h.writes.SetReadDeadline(time.Now()) })()
	fenced := &resource{}
	if _, err := h.write(fenced); err != nil {
		return Outcome{false, "the holder never got its lock"}, nil
	}
	return scenario(ctx, h, fenced)
}

func (h *holder) start(c *cluster.Cluster, cmd *exec.Cmd) error {
	log, err := process.Log(filepath.Join(c.Dir, "holders.log")).Open()
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	// Not the pipes of exec, which close when varroactl exits and would so end a surviving command.
	input, prompts, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	writes, output, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	h.prompts, h.writes, h.reader = prompts, writes, bufio.NewReader(writes)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, output, log
	if err := c.Network.Start(network.Holder, cmd); err != nil {
		return err
	}
	h.varroactl = process.Watch(cmd)
	return nil
}

func (h *holder) close() {
	_ = h.prompts.Close() // ends the command
	h.varroactl.Kill()
	_ = h.writes.Close()
}

// write passes the command's next write on to the resource.
func (h *holder) write(to *resource) (accepted bool, err error) {
	if _, err := fmt.Fscanln(h.reader, &h.pid, &h.token); err != nil {
		return false, err
	}
	return to.write(h.token), nil
}

// succeed waits for the holder's lock, calls granted the moment it has it, and releases it.
func (s *scene) succeed(ctx context.Context, h *holder, granted func(token uint64)) (ok bool) {
	for !ok && pace.Sleep(ctx, 10*time.Millisecond) {
		// Another fault may end the wait or the hold, so only the grant counts.
		_ = s.Operator.WithLock(ctx, h.lock, func(_ context.Context, token uint64) error {
			ok = true
			granted(token)
			return nil
		}, client.TTL(holderLease), client.FreeOnExpiry())
	}
	return ok
}

// expectLoss checks that varroactl tells its caller that the lock was lost.
func (s *scene) expectLoss(ctx context.Context, h *holder) {
	select {
	case <-h.varroactl.Exited:
		if state := h.varroactl.State(); state.ExitCode() != statusLockLost {
			s.violate(CheckHolder, fmt.Sprintf("varroactl lost %s, and ended with %s instead of status %d",
				h.lock, state, statusLockLost))
		}
	case <-ctx.Done():
		timedOut := context.Cause(ctx) == context.DeadlineExceeded //nolint:errorlint // this very deadline
		if state, _ := cluster.Inspect(h.pid); timedOut && cluster.Alive(state) {
			s.violate(CheckHolder, fmt.Sprintf("varroactl lost %s, and never stopped its command", h.lock))
		}
	}
}

func (s *scene) cutHolder(ctx context.Context) (Outcome, error) {
	return s.withHolder(ctx, func(ctx context.Context, h *holder, fenced *resource) (Outcome, error) {
		heal, err := s.Network.Cut(network.Sever(network.Holder, parties(s.Nodes)...))
		if err != nil {
			return Outcome{}, err
		}
		began := time.Now()
		succeeded := s.succeed(ctx, h, func(token uint64) {
			if state, _ := cluster.Inspect(h.pid); cluster.Alive(state) {
				s.violate(CheckHolder, fmt.Sprintf("%s was granted with token %d while the command with token %d was still running", h.lock, token, h.token))
			}
			if !fenced.write(token) {
				s.violate(CheckFencing, fmt.Sprintf("the resource refused token %d of %s, having seen the earlier holder's %d", token, h.lock, h.token))
			}
		})
		took := time.Since(began).Round(time.Millisecond)
		stopped, err := heal()
		if !succeeded {
			return Outcome{false, "no one got the lock after the holder"}, err
		}
		s.expectLoss(ctx, h)
		return Outcome{stopped > 0, fmt.Sprintf("the holder's lock went to another after %s; %d packets stopped", took, stopped)}, err
	})
}

// pauseHolder freezes varroactl, its guard and the command, as a suspended machine would. The
// command wakes first, and writes before anything can stop it.
func (s *scene) pauseHolder(ctx context.Context) (Outcome, error) {
	return s.withHolder(ctx, func(ctx context.Context, h *holder, fenced *resource) (Outcome, error) {
		family := lineage(h.varroactl.Pid, h.pid)
		wake := func() {
			for _, p := range slices.Backward(family) {
				_ = p.Signal(syscall.SIGCONT) // it may have exited
				_ = p.Release()
			}
			family = nil
		}
		defer wake()
		frozen := len(family) > 0
		for _, p := range family {
			frozen = frozen && p.Signal(syscall.SIGSTOP) == nil &&
				await(ctx, time.Second, func() bool { state, _ := cluster.Inspect(p.Pid); return state == 'T' })
		}
		var successor uint64
		if !frozen || !s.succeed(ctx, h, func(token uint64) { successor = token; fenced.write(token) }) {
			return Outcome{false, "the holder was not frozen, or no one got the lock after it"}, nil
		}
		_, _ = io.WriteString(h.prompts, "\n")
		_ = family[len(family)-1].Signal(syscall.SIGCONT)
		accepted, err := h.write(fenced)
		if err != nil {
			return Outcome{false, "the holder made no late write"}, nil
		}
		if accepted {
			s.violate(CheckFencing, fmt.Sprintf("the resource took a late write with token %d of %s, after the successor's with %d", h.token, h.lock, successor))
		}
		wake()
		s.expectLoss(ctx, h)
		return Outcome{true, fmt.Sprintf("a late write with token %d came after one with %d", h.token, successor)}, nil
	})
}

// lineage returns the processes from an ancestor down to a descendant, or none if they are not that.
func lineage(ancestor, descendant int) []*os.Process {
	pids := []int{descendant}
	for pids[0] != ancestor {
		_, parent := cluster.Inspect(pids[0])
		if parent <= 1 {
			return nil
		}
		pids = slices.Insert(pids, 0, parent)
	}
	family := make([]*os.Process, len(pids))
	for i, pid := range pids {
		family[i], _ = os.FindProcess(pid) // never fails on Unix
	}
	return family
}
