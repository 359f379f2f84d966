package supervise

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// endSignals are the signals that ask a process to end.
func endSignals() []syscall.Signal {
	return []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}
}

// notify leaves alone what this process was started to ignore, as under nohup, so that the command
// inherits that.
func notify(c chan<- os.Signal, signals ...syscall.Signal) {
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(c, sig)
		}
	}
}

func number(sig os.Signal) syscall.Signal {
	n, _ := sig.(syscall.Signal) // os/signal delivers no other type
	return n
}

func signalStatus(sig syscall.Signal) int { return 128 + int(sig) }

// InterruptedError is the cause with which a signal ends the context of [UntilInterrupted].
type InterruptedError struct{ Signal syscall.Signal }

func (e *InterruptedError) Error() string { return "interrupted by " + unix.SignalName(e.Signal) }

// Status returns the exit status that shells use for the signal.
func (e *InterruptedError) Status() int { return signalStatus(e.Signal) }

// UntilInterrupted returns a context that a signal cancels instead of ending this process.
func UntilInterrupted(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	caught := make(chan os.Signal, 1)
	notify(caught, endSignals()...)
	go func() {
		select {
		case sig := <-caught:
			cancel(&InterruptedError{number(sig)})
		case <-ctx.Done():
		}
	}()
	return ctx, func() { signal.Stop(caught); cancel(nil) }
}

// Signals holds the signals that this process has caught, for [Run] to forward.
type Signals struct {
	caught, suspensions chan os.Signal
	note                func(string)
	stopContext         func()
	guard               *guardProcess // that of the last Run
}

// Catch is [UntilInterrupted] for a process that is about to hold a lease. The process also
// refuses to be suspended, and from now on a write to a broken pipe returns an error. Remarks for
// the user go to note, which must not block.
func Catch(ctx context.Context, note func(string)) (context.Context, *Signals) {
	s := &Signals{caught: make(chan os.Signal, linkBacklog), suspensions: make(chan os.Signal, 1), note: note}
	notify(s.caught, append(endSignals(), syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH)...)
	notify(s.suspensions, syscall.SIGTSTP)
	notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, s.stopContext = UntilInterrupted(ctx)
	go func() {
		for range s.suspensions {
			s.refuseSuspension()
		}
	}()
	return ctx, s
}

// Stop dismisses the guard, and lets signals end this process again. Call it once the lease has been given up.
func (s *Signals) Stop() {
	s.dismissGuard()
	s.stopContext()
	signal.Stop(s.caught)
	signal.Stop(s.suspensions)
	close(s.suspensions)
}

func (s *Signals) dismissGuard() {
	if s.guard != nil {
		s.guard.dismiss()
		s.guard = nil
	}
}

func (s *Signals) refuseSuspension() {
	s.note(notSuspended)
	// If the parent is a script, it has stopped and the user has a prompt. If it is the user's
	// shell, it still waits for this process, and the rest of the pipeline must not stay stopped.
	if group, err := syscall.Getpgid(os.Getppid()); err == nil && group != syscall.Getpgrp() {
		_ = syscall.Kill(0, syscall.SIGCONT)
	}
}

// pendingEnd discards the signals caught so far, and returns the first that asked for the end.
func (s *Signals) pendingEnd() (syscall.Signal, bool) {
	for len(s.caught) > 0 {
		if sig := number(<-s.caught); slices.Contains(endSignals(), sig) {
			return sig, true
		}
	}
	return 0, false
}
