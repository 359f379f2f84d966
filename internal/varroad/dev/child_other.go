//go:build !linux

package dev

import "syscall"

// childAttributes gives a child its own process group, so that Ctrl-C reaches only its parent.
// Here nothing ends the child if the parent is killed outright.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
