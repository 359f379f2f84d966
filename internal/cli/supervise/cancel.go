package supervise

import (
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Many tools clean up on their first signal and give up on a second, so one cancel must reach each process once.
// A service manager signals every process of the tree, and the holder's copy must then not be passed on. The guard can
// tell that case, because it has a name and a process group of its own: hardly anything else signals it.

const (
	// broadcastWindow is how long the guard waits for a copy of its own, after another process got a signal.
	broadcastWindow = 200 * time.Millisecond
	// broadcastMemory is how late the holder may report its copy of a signal that the guard has had.
	broadcastMemory = 5 * time.Second
	// broadcastDoubt is when a withheld signal is passed on after all, since it may have gone to the holder and the
	// guard alone. It is systemd's default time for a service to stop.
	broadcastDoubt = 90 * time.Second
)

// cancels decides when the end signals that the holder has caught go to the command.
type cancels struct {
	grace time.Duration
	// direct has the time at which the guard itself last got each signal.
	direct map[syscall.Signal]instant
	// caught has each signal that the holder has reported.
	caught []syscall.Signal
	// pending are first occurrences that have not been passed on.
	pending []pendingSignal
}

type pendingSignal struct {
	signal   syscall.Signal
	at       instant
	withheld bool
}

// add takes the holder's report of a signal, and returns what to pass on now. A repeat is an insistent user's.
func (c *cancels) add(sig syscall.Signal, t instant) (pass []syscall.Signal) {
	if !slices.Contains(c.caught, sig) {
		c.caught = append(c.caught, sig)
		c.pending = append(c.pending, pendingSignal{signal: sig, at: t})
		return nil
	}
	if i := slices.IndexFunc(c.pending, func(p pendingSignal) bool { return p.signal == sig }); i >= 0 {
		if !c.pending[i].withheld {
			pass = append(pass, sig)
		}
		c.pending = slices.Delete(c.pending, i, i+1)
	}
	return append(pass, sig)
}

// due returns the signals to pass on now, and those that have just turned out to be broadcasts.
func (c *cancels) due(t instant) (pass, withheld []syscall.Signal) {
	var waiting []pendingSignal
	for _, p := range c.pending {
		if at, ok := c.direct[p.signal]; ok && !p.withheld && at > p.at.add(-broadcastMemory) {
			p.withheld, withheld = true, append(withheld, p.signal)
		}
		if t < c.deadline(p) {
			waiting = append(waiting, p)
		} else {
			pass = append(pass, p.signal)
		}
	}
	c.pending = waiting
	return pass, withheld
}

func (c *cancels) deadline(p pendingSignal) instant {
	if p.withheld {
		return p.at.add(max(c.grace, broadcastDoubt))
	}
	return p.at.add(broadcastWindow)
}

// undecided reports whether a signal may yet turn out to be a broadcast.
func (c *cancels) undecided() bool {
	return slices.ContainsFunc(c.pending, func(p pendingSignal) bool { return !p.withheld })
}

// shorten cuts a pause that starts at t, so that it ends when a signal is due.
func (c *cancels) shorten(pause time.Duration, t instant) time.Duration {
	for _, p := range c.pending {
		pause = min(pause, time.Duration(c.deadline(p)-t))
	}
	return pause
}

func (g *guard) markReached(to audience, signals ...syscall.Signal) {
	g.cancelledAt = now()
	g.tree.markReached(to, signals...)
}

// signalled takes a signal that the guard itself got.
func (g *guard) signalled(sig syscall.Signal) {
	g.cancels.direct[sig] = now()
	g.markReached(wholeTree, sig)
}

// passCancels passes on the signals that are due.
func (g *guard) passCancels() {
	pass, withheld := g.cancels.due(now())
	for _, sig := range withheld {
		g.note(unix.SignalName(sig) + " seems to have gone to every process, so it is not passed on; a second one will be")
		g.tree.signalGroup(syscall.SIGCONT)
	}
	g.pass(pass)
	if g.Command.StopOnSignal && len(g.cancels.caught) > 0 && !g.cancels.undecided() {
		g.terminate(g.Command.Grace)
	}
}

// pass signals the group, as a terminal would: a shell waits for its child before it acts on a signal.
func (g *guard) pass(signals []syscall.Signal) {
	for _, sig := range signals {
		g.markReached(commandGroup, sig)
		g.tree.signalGroup(sig)
		g.tree.signalGroup(syscall.SIGCONT)
		g.groupHadTerm = g.groupHadTerm || sig == syscall.SIGTERM
	}
}

// markTyped notes a Ctrl-C or Ctrl-\ that has ended the command. The terminal sent it to the whole group.
func (g *guard) markTyped() {
	typed := g.result.Status == signalStatus(syscall.SIGINT) || g.result.Status == signalStatus(syscall.SIGQUIT)
	if typed && g.terminal.isWith(g.tree.group) {
		// A shell's background job ignores both. A tool that is cleaning up may by now ignore one.
		g.markReached(commandGroup, syscall.SIGINT, syscall.SIGQUIT)
	}
}
