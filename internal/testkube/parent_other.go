//go:build !linux

package testkube

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }
