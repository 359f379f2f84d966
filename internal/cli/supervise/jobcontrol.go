package supervise

import (
	"slices"
	"syscall"
)

// To the user's shell, the job is the holder's process group, which may include a script or the
// rest of a pipeline. The guard moves the terminal between that group and the command's, to
// whichever of them was last stopped for lack of it.

const notSuspended = "not suspended, because that would block the lock for everyone; Ctrl-C gives it up"

func (g *guard) commandSuspended(sig syscall.Signal) {
	switch sig {
	case syscall.SIGTTIN, syscall.SIGTTOU:
		g.wantsTerminal = true
	case syscall.SIGTSTP:
		g.note(notSuspended)
		g.tree.signalGroup(syscall.SIGCONT)
	default:
		// Someone means it to stay stopped. It would not see Ctrl-C, but the holder will.
		g.terminal.takeBack(g.tree.group)
	}
}

// offerTerminal lets a command that wants the terminal go on, if the job is in the foreground.
func (g *guard) offerTerminal() {
	if g.terminal.lend(g.tree.group) {
		g.tree.signalGroup(syscall.SIGCONT)
		if g.askedForTheJob {
			_ = syscall.Kill(-g.HolderGroup, syscall.SIGCONT)
		}
		g.wantsTerminal, g.askedForTheJob = false, false
		return
	}
	if g.askedForTheJob {
		return
	}
	g.askedForTheJob = true
	if g.OuterGuard != 0 {
		// The holder does not stop on TTIN, so its parent would not notice.
		_ = syscall.Kill(g.OuterGuard, syscall.SIGTTIN)
		return
	}
	g.note("the command waits for the terminal, and the lock stays held; if it is in the background, use fg")
	// What the kernel would have sent to the job, were the command part of it.
	_ = syscall.Kill(-g.HolderGroup, syscall.SIGTTIN)
}

// shareTerminal serves another process of the job, such as a pager, that wants the terminal.
func (g *guard) shareTerminal() {
	if g.terminal.takeBack(g.tree.group); g.terminal.isWith(g.HolderGroup) {
		_ = syscall.Kill(-g.HolderGroup, syscall.SIGCONT)
	}
}

func (g *guard) returnTerminal() {
	forwarded := slices.Contains(g.cancels.caught, syscall.SIGINT)
	byKeyboard := g.diedOf == syscall.SIGINT && g.terminal.isWith(g.tree.group) && !forwarded
	g.terminal.restore(g.tree.group, g.endedAbruptly())
	if byKeyboard {
		// The rest of the job missed this Ctrl-C, and a script would go on to its next step.
		_ = syscall.Kill(-g.HolderGroup, syscall.SIGINT)
	}
}
