package kubetest

import "syscall"

// dieWithParent covers a test process that times out or is killed, and so runs no clean-up.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
