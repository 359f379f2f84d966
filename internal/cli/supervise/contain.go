package supervise

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// Contain runs a command with no guard and no terminal, until it exits or ctx ends. Either way it
// then stops every descendant, so any error but [ErrSurvivors] means that nothing of the command
// is left. The status is as a shell would give it; if ctx ended first, the error is [ErrStopped].
//
// Contain reaps all children of this process, which should have no other work.
func Contain(ctx context.Context, cmd Command, input, output *os.File) (status int, err error) {
	// The command's parent-death signal is tied to the thread that starts it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	t, err := adoptDescendants()
	if err != nil {
		return 0, err
	}
	wake := make(chan os.Signal, 1)
	signal.Notify(wake, syscall.SIGCHLD)
	defer signal.Stop(wake)
	attr := &syscall.ProcAttr{Env: cmd.Env, Files: []uintptr{input.Fd(), output.Fd(), output.Fd()}, Sys: commandAttributes()}
	if t.group, err = syscall.ForkExec(cmd.Path, cmd.Args, attr); err != nil {
		return 0, &StartError{Name: cmd.Args[0], Err: err}
	}
	exited := false
	reap := func() (childless bool) {
		for {
			var s syscall.WaitStatus
			switch pid, err := syscall.Wait4(-1, &s, syscall.WNOHANG, nil); {
			case errors.Is(err, syscall.EINTR):
			case pid <= 0:
				return errors.Is(err, syscall.ECHILD)
			case pid != t.group || exited:
			case s.Signaled():
				exited, status = true, signalStatus(s.Signal())
			default:
				exited, status = true, s.ExitStatus()
			}
		}
	}
	for reap(); !exited && ctx.Err() == nil; reap() {
		select {
		case <-wake:
		case <-ctx.Done():
		}
	}
	if !exited {
		err = ErrStopped
	}
	if !t.goneGiven(reap()) {
		t.terminate(true)
		t.signal(syscall.SIGCONT)
	}
	for killAt := time.Now().Add(cmd.Grace); !t.goneGiven(reap()); time.Sleep(killInterval) {
		if late := time.Since(killAt); late > 2*killPatience {
			return 0, ErrSurvivors
		} else if late > 0 {
			t.signal(syscall.SIGKILL)
		}
	}
	return status, err
}
