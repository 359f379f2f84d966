package supervise

import (
	"slices"
	"syscall"
	"time"
)

const (
	// detachTime is how long leftovers get to start a session of their own. A daemon does that only after its parent
	// has returned, which may be the last thing that the command waited for.
	detachTime = 500 * time.Millisecond
	// leftoverInterval is how often they are looked for. No signal tells of a new session.
	leftoverInterval = 50 * time.Millisecond

	stoppingLeftovers = "stopping what the command left running; " +
		"to let it outlive the lock, start it with setsid, or use --keep-background"
)

// sweep is the progress of stopping what a command left behind when it exited by its own choice.
type sweep struct{ termAt, killAt instant }

// stopLeftovers takes the next step towards that, and reports whether none is left. The lease is renewed meanwhile.
func (g *guard) stopLeftovers() (done bool) {
	left, t := g.tree.leftovers(), now()
	switch {
	case len(left) == 0:
		return true
	case g.sweep.termAt == 0:
		g.sweep.termAt = t.add(detachTime)
		g.terminal.takeBack(g.tree.group) // so that Ctrl-C reaches the holder
	case t < g.sweep.termAt:
	case g.sweep.killAt == 0:
		g.sweep.killAt = t.add(g.Command.Grace)
		g.note(stoppingLeftovers)
		signalEach(left, syscall.SIGTERM)
		signalEach(left, syscall.SIGCONT)
	case t >= g.sweep.killAt:
		if t < g.sweep.killAt.add(nestedPatience) {
			left = slices.DeleteFunc(left, isGuard)
		}
		signalEach(left, syscall.SIGKILL)
		if t > g.sweep.killAt.add(killPatience) {
			g.note(cannotKill)
		}
	}
	return false
}

func signalEach(targets []int, sig syscall.Signal) {
	for _, target := range targets {
		_ = syscall.Kill(target, sig)
	}
}
