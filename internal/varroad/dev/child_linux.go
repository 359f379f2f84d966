package dev

import "syscall"

// childAttributes gives a child its own process group, so that Ctrl-C reaches only its parent, and
// has the kernel kill it if the parent dies.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
