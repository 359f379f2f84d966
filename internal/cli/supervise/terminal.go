package supervise

import (
	"errors"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal is the controlling terminal. If there is none, fd is -1 and the methods do nothing.
type terminal struct {
	fd    int
	job   int         // the process group that the user's shell knows of
	modes *term.State // from before the command had the terminal
}

func openTerminal(job int) *terminal {
	fd, err := syscall.Open("/dev/tty", syscall.O_RDWR|syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0)
	if err != nil {
		fd = -1
	}
	return &terminal{fd: fd, job: job}
}

func (t *terminal) close() {
	if t.fd >= 0 {
		_ = syscall.Close(t.fd)
	}
}

func foregroundGroup(fd int) (int, error) { return unix.IoctlGetInt(fd, unix.TIOCGPGRP) }

// isWith reports whether the process group is in the foreground.
func (t *terminal) isWith(group int) bool {
	foreground, err := foregroundGroup(t.fd)
	return err == nil && foreground == group
}

// interactive reports whether the command should have the terminal from its start. In a pipeline,
// or behind a script's &, others have as good a claim, and it gets the terminal when it asks.
func (t *terminal) interactive() bool {
	in, inErr := foregroundGroup(syscall.Stdin)
	out, outErr := foregroundGroup(syscall.Stdout)
	return inErr == nil && outErr == nil && in == t.job && out == t.job && t.isWith(t.job)
}

// saveModes remembers the modes once. In the background they are someone else's.
func (t *terminal) saveModes() {
	if t.modes == nil && t.isWith(t.job) {
		t.modes, _ = term.GetState(t.fd)
	}
}

// lend gives the terminal to a group if the job has it. It returns false if that has to wait.
func (t *terminal) lend(group int) bool {
	foreground, err := foregroundGroup(t.fd)
	if err != nil || foreground == group {
		return true // after a hang-up, the command should go on and find that out
	}
	if foreground != t.job {
		return false
	}
	t.saveModes()
	t.moveTo(group)
	return true
}

// takeBack returns the terminal to the job if the group has it, or a group that no longer exists,
// such as a job of a shell that was the command. It never takes it from the user's shell.
func (t *terminal) takeBack(group int) {
	foreground, err := foregroundGroup(t.fd)
	if err == nil && foreground > 1 && (foreground == group || errors.Is(syscall.Kill(-foreground, 0), syscall.ESRCH)) {
		t.moveTo(t.job)
	}
}

// restore is takeBack for good. A command that was killed may have left the terminal raw, while
// one that ended well may have changed the modes on purpose.
func (t *terminal) restore(group int, modesToo bool) {
	t.takeBack(group)
	if modesToo && t.modes != nil && t.isWith(t.job) {
		signal.Ignore(syscall.SIGTTOU)
		_ = term.Restore(t.fd, t.modes)
	}
}

func (t *terminal) moveTo(group int) {
	// Only so may a background process do this. The command has started, and does not inherit it.
	signal.Ignore(syscall.SIGTTOU)
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group)
}
