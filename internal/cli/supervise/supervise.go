// Package supervise runs a command for as long as a lease lasts, and no longer.
//
// Three processes take part. The holder calls [Run] and renews the lease. The guard is a second
// copy of the same program, and the parent of the command. The guard knows when the lease ends,
// so it stops the command even if the holder is killed or frozen; if the guard fails, the holder
// does it. The guard of a killed holder then gives the lease up in the holder's place.
//
// Each of the three has a process group of its own, so that a signal sent to a group reaches the
// command once, and cannot take holder and guard out together.
//
// The package touches processes, signals and the terminal. It knows nothing of the recorder.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// Lease is the permission to run.
type Lease interface {
	// Context ends when the command must be stopped.
	Context() context.Context
	// ValidUntil is when the command must be dead. It moves forward while the lease is renewed.
	ValidUntil() time.Time
}

// Endless returns a lease that never runs out. The command is still stopped if the holder dies.
func Endless() Lease { return endless{time.Now().Add(100 * 365 * 24 * time.Hour)} }

type endless struct{ until time.Time }

func (endless) Context() context.Context { return context.Background() }
func (e endless) ValidUntil() time.Time  { return e.until }

// Command says what to run. It inherits all open files of this process.
type Command struct {
	// Path is the file that [Find] returned.
	Path string
	// Args starts with the command's name.
	Args []string
	Env  []string
	// Grace is the longest time between TERM and KILL.
	Grace time.Duration
	// Margin is how long before the lease's end KILL is sent at the latest.
	Margin time.Duration
	// KeepBackground spares all that the command leaves behind when it exits by its own choice.
	KeepBackground bool
	// StopOnSignal gives the command only Grace to exit after a signal that asks for its end.
	StopOnSignal bool
	// Will tells the guard how to give the lease up if the holder dies. See [Guard].
	Will []byte
}

// The ways in which [Run] can end without a status of the command's own choosing.
var (
	// ErrStopped means that the lease ran out, and that the command and its descendants are dead.
	ErrStopped = errors.New("the command was stopped")
	// ErrGuardFailed means that the guard was killed, and with it the command and its descendants.
	ErrGuardFailed = errors.New("the command was killed, because the process that guarded it had died")
	// ErrSurvivors means that something still runs, so the lease must not be given up.
	ErrSurvivors = errors.New("some of the command's processes could not be killed")
)

// Run runs the command and returns its status as a shell would. A command that cannot be started
// gives a [*StartError].
//
// What a command leaves behind is stopped before Run returns. If the command exited by its own
// choice, a daemon in a session of its own is spared.
//
// The guard stays until [Signals.Stop] or the next Run, so that it can still execute the will if
// this process dies before it has given the lease up.
//
// Run changes how this process treats signals and orphans, so the process should have no other work.
func Run(lease Lease, cmd Command, signals *Signals) (status int, err error) {
	signals.dismissGuard()
	if sig, ok := signals.pendingEnd(); ok {
		return signalStatus(sig), nil
	}
	if lease.Context().Err() != nil {
		return 0, ErrStopped
	}
	h := &holder{lease: lease, cmd: cmd, signals: signals, terminal: openTerminal(syscall.Getpgrp())}
	defer h.terminal.close()
	h.terminal.saveModes()
	if h.tree, err = adoptDescendants(); err != nil {
		return 0, err
	}
	if h.guard, err = startGuard(cmd); err != nil {
		return 0, fmt.Errorf("start the guard process: %w", err)
	}
	signal.Notify(signals.caught, syscall.SIGTTIN, syscall.SIGTTOU)

	result := h.watch(h.guard.link)
	if result == nil {
		h.guard.dismiss()
		return 0, h.takeOver()
	}
	signals.guard = h.guard
	return result.outcome(cmd.Args[0])
}

// holder is the state of one call of Run.
type holder struct {
	lease    Lease
	cmd      Command
	signals  *Signals
	terminal *terminal
	tree     *tree
	guard    *guardProcess
}

// watch keeps the guard informed until it reports the result. It returns nil if the guard died.
func (h *holder) watch(link *link[order, report]) *result {
	told := h.lease.ValidUntil()
	link.send(order{ValidUntil: instantOf(told), Start: &start{
		Command: h.cmd, Holder: os.Getpid(), HolderGroup: syscall.Getpgrp(), OuterGuard: outerGuard(),
	}})
	poll := time.NewTicker(max(h.cmd.Margin/4, time.Millisecond))
	defer poll.Stop()
	lost := h.lease.Context().Done()
	var overdue <-chan time.Time
	for {
		select {
		case r, open := <-link.received:
			switch {
			case !open || r.Result != nil:
				return r.Result
			case r.Pid != 0:
				h.tree.group = r.Pid
			default:
				h.signals.note(r.Note)
			}
		case sig := <-h.signals.caught:
			if sig == syscall.SIGTTOU && !h.terminal.isWith(h.tree.group) {
				// A write from the background would otherwise raise it again without end.
				signal.Ignore(syscall.SIGTTOU)
			}
			link.send(order{Signal: number(sig)})
		case <-poll.C:
			if until := h.lease.ValidUntil(); until.After(told) {
				told = until
				link.send(order{ValidUntil: instantOf(until)})
			}
		case <-lost:
			lost = nil
			link.send(order{Stop: true})
			_ = h.guard.Signal(syscall.SIGCONT)
			overdue = time.After(time.Until(h.lease.ValidUntil()) - h.cmd.Margin/2)
		case <-overdue:
			_ = h.guard.Kill()
		}
	}
}

// takeOver kills what a dead guard left behind.
func (h *holder) takeOver() error {
	defer h.terminal.restore(h.tree.group, true)
	for giveUp := time.Now().Add(killPatience); !h.tree.gone(); time.Sleep(killInterval) {
		if now := time.Now(); now.After(giveUp) && now.After(h.lease.ValidUntil()) {
			return ErrSurvivors
		}
		h.tree.signal(syscall.SIGKILL)
	}
	if h.lease.Context().Err() != nil {
		return ErrStopped
	}
	return ErrGuardFailed
}

// guardProcess is the guard, as its holder sees it.
type guardProcess struct {
	*os.Process
	link *link[order, report]
}

// dismiss ends a guard that has reported or died. The link closes last, since a live guard takes that for the
// holder's death.
func (g *guardProcess) dismiss() {
	_ = g.Kill()
	_, _ = g.Wait() // its status adds nothing to its report, or to the lack of one
	g.link.close()
}

// startGuard starts this program again, under the guard's name.
func startGuard(cmd Command) (*guardProcess, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	// The guard inherits its end under the number that it has here. Moving it to 3, as os/exec
	// would, takes that number from a command that was started with 3<file.
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	// Sent ahead, so that the guard finds the will even if this process dies while the guard is starting.
	link := newLink[order, report](ends[0])
	link.send(order{Will: cmd.Will})
	guard, err := os.StartProcess(self, []string{guardName, strconv.Itoa(ends[1])}, &os.ProcAttr{
		Env:   cmd.Env,
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
	_ = syscall.Close(ends[1])
	if err != nil {
		link.close()
		return nil, err
	}
	return &guardProcess{guard, link}, nil
}

// outerGuard returns this process's parent if that is a guard, and otherwise 0.
func outerGuard() int {
	if parent := os.Getppid(); os.Getenv(guardVariable) == strconv.Itoa(parent) {
		return parent
	}
	return 0
}
