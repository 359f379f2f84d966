package supervise

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// guardName does not contain the program's name, so that killing by name spares the guard.
	guardName = "varroa-guard"
	// guardVariable tells a nested holder the pid of the guard above it.
	guardVariable = "VARROA_LOCK_GUARD"

	// orphanGrace caps the time between TERM and KILL once the holder has been killed: whoever did
	// that wanted the work to end at once.
	orphanGrace  = time.Second
	killInterval = 10 * time.Millisecond
	// killPatience is the least time for which KILL is repeated before survivors are reported.
	killPatience = 5 * time.Second
	// nestedPatience is how long KILL spares the guard of a nested holder, which has a lock to release.
	nestedPatience = 2 * time.Second
	// terminalInterval is how often a command that waits for the terminal is looked after. A shell
	// sends no signal when it brings a running job to the foreground.
	terminalInterval = 50 * time.Millisecond

	cannotKill = "waiting for processes of the command that cannot be killed; do they belong to another user?"
)

// IsGuard reports whether [Run] started this process. If so, main must exit with [Guard]'s status.
func IsGuard() bool { return len(os.Args) == 2 && os.Args[0] == guardName }

// Guard is the main function of the guard process. If the holder dies before it has dismissed the guard, execute gets
// the [Command.Will], once the command has been stopped or is sure never to start. If survivors is true, some of the
// command's processes still run, so the lease must not be given up.
func Guard(execute func(will []byte, survivors bool)) int {
	// The command's parent-death signal is tied to the thread that starts it.
	runtime.LockOSThread()
	fd, err := strconv.Atoi(os.Args[1])
	if err != nil {
		return 2
	}
	syscall.CloseOnExec(fd)
	g := &guard{
		link: newLink[report, order](fd),
		wake: make(chan os.Signal, 1), asked: make(chan os.Signal, 1), caught: make(chan os.Signal, linkBacklog),
	}
	defer g.link.close()
	// Caught and dropped, not ignored, because the command would inherit that.
	notify(make(chan os.Signal, 1), syscall.SIGTSTP, syscall.SIGPIPE)
	notify(g.caught, endSignals()...)
	signal.Notify(g.wake, syscall.SIGCHLD)
	signal.Notify(g.asked, syscall.SIGTTIN)

	will := (<-g.link.received).Will
	if o := <-g.link.received; o.Start != nil {
		g.start, g.validUntil = *o.Start, o.ValidUntil
		g.cancels = cancels{grace: g.Command.Grace, direct: map[syscall.Signal]instant{}}
		if g.tree, err = adoptDescendants(); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", guardName, err)
			return 1
		}
		g.terminal = openTerminal(g.HolderGroup)
		defer g.terminal.close()
		g.run()
		g.link.send(report{Result: &g.result})
	}
	// A live holder dismisses the guard by killing it, so only the holder's death ends this.
	for range g.link.received { // late orders mean nothing
	}
	if will != nil {
		signal.Ignore(syscall.SIGTTOU) // it may write to the terminal from the background
		execute(will, g.result.Survivors)
	}
	return 0
}

// guard is the state of the guard process. One goroutine owns it.
type guard struct {
	start
	link     *link[report, order]
	wake     chan os.Signal
	asked    chan os.Signal // a nested guard wants the terminal
	caught   chan os.Signal // end signals that were sent to the guard itself
	tree     *tree
	terminal *terminal
	noted    []string

	validUntil   instant
	exited       bool
	exitedAt     instant
	diedOf       syscall.Signal
	cancels      cancels
	cancelledAt  instant // when a signal last reached the command
	groupHadTerm bool
	killAt       instant // set once TERM has gone out
	giveUpAt     instant // set once KILL has gone out
	sweep        sweep
	result       result

	wantsTerminal  bool
	askedForTheJob bool
}

func (g *guard) run() {
	if now() >= g.termAt() || os.Getppid() != g.Holder {
		g.result.Stopped = true
		return
	}
	defer g.returnTerminal()
	if err := g.startCommand(); err != nil {
		g.result.StartErrno = syscall.EINVAL
		errors.As(err, &g.result.StartErrno)
		return
	}
	g.link.send(report{Pid: g.tree.group})
	orders := g.link.received
	for {
		pause, done := g.step()
		if done {
			return
		}
		select {
		case o, open := <-orders:
			if open {
				g.obey(o)
				continue
			}
			orders = nil
			g.terminal.takeBack(g.tree.group)
			g.cutShort(min(g.Command.Grace, orphanGrace))
		case <-g.asked:
			g.wantsTerminal = true
		case sig := <-g.caught:
			g.signalled(number(sig))
		case <-g.wake:
		case <-time.After(g.cancels.shorten(pause, now())):
		}
	}
}

func (g *guard) startCommand() error {
	env := slices.DeleteFunc(g.Command.Env, func(v string) bool { return strings.HasPrefix(v, guardVariable+"=") })
	attr := &syscall.ProcAttr{
		Env:   append(env, guardVariable+"="+strconv.Itoa(os.Getpid())),
		Files: []uintptr{0, 1, 2},
		Sys:   commandAttributes(),
	}
	if g.terminal.interactive() {
		g.terminal.saveModes()
		attr.Sys.Foreground, attr.Sys.Ctty = true, g.terminal.fd
	}
	pid, err := syscall.ForkExec(g.Command.Path, g.Command.Args, attr)
	if errors.Is(err, syscall.ENOEXEC) && isText(g.Command.Path) {
		// A script with no #! line, which shells run too.
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", "--", g.Command.Path}, g.Command.Args[1:]...), attr)
	}
	g.tree.group = pid
	return err
}

// termAt is when the guard stops the command unasked. A live holder asks before that.
func (g *guard) termAt() instant { return g.validUntil.add(-g.Command.Margin * 3 / 2) }

// step does what is due, and says how long nothing will be, or that the guard's work is done.
func (g *guard) step() (pause time.Duration, done bool) {
	childless := g.reap()
	g.passCancels()
	if g.killAt == 0 && g.exited && g.windUp(childless) {
		return 0, true
	}
	if now() >= g.termAt() {
		g.cutShort(g.Command.Grace)
	}
	if g.wantsTerminal && g.sweep.termAt == 0 {
		g.offerTerminal()
	}
	switch {
	case g.killAt != 0:
		if g.tree.goneGiven(childless) {
			return 0, true
		}
		return g.escalate()
	case g.exited:
		return min(leftoverInterval, time.Duration(g.termAt()-now())), false
	case g.wantsTerminal:
		return min(terminalInterval, time.Duration(g.termAt()-now())), false
	}
	return time.Duration(g.termAt() - now()), false
}

// windUp deals with what the command has left behind, and reports whether nothing more is to be stopped.
func (g *guard) windUp(childless bool) (done bool) {
	switch {
	case g.tree.goneGiven(childless):
		return true
	case !g.endedAbruptly():
		return g.Command.KeepBackground || g.stopLeftovers()
	case now() >= g.exitedAt.add(broadcastWindow):
		g.terminate(g.Command.Grace)
	}
	return false
}

// endedAbruptly reports whether the command had no chance, or no wish, to finish its work. A
// status above 128 is how a shell script passes on that a signal ended its own command.
func (g *guard) endedAbruptly() bool {
	const lastSignal = 64
	return len(g.cancels.caught) > 0 || g.result.Stopped || g.result.Status > 128 && g.result.Status <= 128+lastSignal
}

// reap collects every child that has news, and reports whether none is left.
func (g *guard) reap() (childless bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return errors.Is(err, syscall.ECHILD)
		case pid != g.tree.group || g.exited:
		case status.Exited():
			g.commandExited(status.ExitStatus())
		case status.Signaled():
			g.diedOf = status.Signal()
			g.commandExited(signalStatus(g.diedOf))
		default:
			g.commandSuspended(status.StopSignal())
		}
	}
}

func (g *guard) commandExited(status int) {
	g.exited, g.exitedAt, g.result.Status = true, now(), status
	if g.exitedAt > g.cancelledAt.add(g.Command.Grace) {
		clear(g.tree.reached) // it outlived that signal, so something else has ended it
	}
	g.markTyped()
}

func (g *guard) obey(o order) {
	g.validUntil = max(g.validUntil, o.ValidUntil)
	switch {
	case o.Stop:
		g.cutShort(g.Command.Grace)
	case o.Signal == 0:
	case o.Signal == syscall.SIGTTIN, o.Signal == syscall.SIGTTOU:
		g.shareTerminal()
	case slices.Contains(endSignals(), o.Signal):
		g.pass(g.cancels.add(o.Signal, now()))
	case o.Signal == syscall.SIGWINCH:
		g.tree.signalGroup(o.Signal)
	case !g.exited:
		// Not to the group: these would kill helpers that do not expect them.
		_ = syscall.Kill(g.tree.group, o.Signal)
	}
}

// cutShort stops the command because the lease is over, or nobody is left to renew it.
func (g *guard) cutShort(grace time.Duration) {
	g.result.Stopped = true
	if !g.exited {
		// It may have carried on after an earlier signal, as a server does after HUP.
		clear(g.tree.reached)
	}
	g.terminate(grace)
}

// terminate sends TERM to every process that has not been told to end, and sets the time for KILL.
func (g *guard) terminate(grace time.Duration) {
	killAt := now().add(grace)
	if g.killAt != 0 {
		g.killAt = min(g.killAt, killAt)
		return
	}
	g.killAt, g.cancels.pending = killAt, nil
	g.tree.terminate(!g.groupHadTerm)
	g.tree.signal(syscall.SIGCONT)
}

// escalate sends KILL once it is time, and again for whatever was forked meanwhile.
func (g *guard) escalate() (pause time.Duration, done bool) {
	t := now()
	latest := g.validUntil.add(-g.Command.Margin)
	if due := min(g.killAt, latest); t < due {
		return min(killInterval, time.Duration(due-t)), false
	}
	if g.giveUpAt == 0 {
		g.giveUpAt = t.add(killPatience)
	}
	if t < min(g.killAt.add(nestedPatience), latest) {
		g.tree.killAllButGuards()
	} else {
		g.tree.signal(syscall.SIGKILL)
	}
	if t < g.giveUpAt {
		return killInterval, false
	}
	g.note(cannotKill)
	g.result.Survivors = t > g.validUntil
	return 25 * killInterval, g.result.Survivors
}

// note has the holder tell the user something, once.
func (g *guard) note(text string) {
	if !slices.Contains(g.noted, text) {
		g.noted = append(g.noted, text)
		g.link.send(report{Note: text})
	}
}
