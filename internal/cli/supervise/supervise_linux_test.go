package supervise

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// stubborn starts every kind of descendant that is hard to stop, and then writes guard.pid.
const stubborn = `
trap '' TERM HUP
sleep 600 &
setsid sleep 600 &
(setsid sh -c 'sleep 600 & sleep 600 &' &)
bash -c 'set -m; sleep 600 & wait' &
sleep 600 & kill -STOP $!
cp "$(command -v sh)" './a) S 1 1 1' && setsid './a) S 1 1 1' -c 'sleep 600; :' &
setsid sh -c 'echo $$ >forker.pid; while :; do (sleep 2 &); sleep 0.05; done' &
until [ -s forker.pid ]; do sleep 0.01; done
echo $PPID >guard.pid
wait`

const (
	stoppedInTime  = "the command was stopped; lease valid: true\n"
	executedSafely = ", 0 left, survivors: false\n"
)

func TestStatus(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]int{"true": 0, "exit 7": 7, "exit 255": 255, "kill -TERM $$": 143, "kill -KILL 0": 137} {
		s := hold(t, script)
		s.wantStatus(want)
		s.wantFile("notes", "")
	}
}

func TestCommandsThatAreOddOrCannotStart(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, content string
		mode          os.FileMode
		want          int
	}{
		{"./missing", "", 0, 127},
		{"missing", "", 0, 127},
		{"/", "", 0, 126},
		{"./tool", "#!/bin/sh\n", 0o644, 126},
		{"tool", "#!/bin/sh\n", 0o644, 126},
		{"tool", "#!/bin/sh\nexit 3\n", 0o755, 3},
		{"./tool", "#!/no/such/interpreter\n", 0o755, 127},
		{"./tool", "\x7fELF\x00\x00\x00", 0o755, 126},
		{"./tool", "exit $1\n", 0o755, 9},
	} {
		// Written by the shell, because a file that this process has open may be busy in a fork.
		s := newScene(t, "sh", "-c", fmt.Sprintf(`cat content >tool; chmod %o tool; PATH=$PATH:. exec holder "$0" 9`, c.mode), c.name)
		s.write("content", c.content)
		s.start()
		s.wantStatus(c.want)
	}
}

func TestCommandInheritsFilesAndBytes(t *testing.T) {
	t.Parallel()
	s := newScene(t, "sh", "-c", `echo in | holder sh -c 'cat; echo e >&2; printf %s "$0" >&3; echo four >&4; ls -l /proc/$$/fd >fds' "$0" >1 2>2 3>3 4>4`, "\xff\n")
	s.start()
	s.wantStatus(0)
	for name, want := range map[string]string{"1": "in\n", "2": "e\n", "3": "\xff\n", "4": "four\n"} {
		s.wantFile(name, want)
	}
	if fds := s.read("fds"); !strings.Contains(fds, "/4") || strings.Contains(fds, "socket:") {
		t.Errorf("want the command to have file 4, and not the guard's socket:\n%s", fds)
	}
}

func TestAllAreDeadBeforeTheLeaseEnds(t *testing.T) {
	t.Parallel()
	s := hold(t, stubborn, "TTL=4s")
	s.pid("guard.pid")
	s.write("cut", "")
	s.wantStatus(statusNoLock)
	s.wantNoProcesses()
	s.wantFile("notes", stoppedInTime)
}

func TestLossSendsTermFirst(t *testing.T) {
	t.Parallel()
	// The grace is an hour, so this ends only if TERM reaches the stopped process in another session.
	s := hold(t, `setsid sh -c 'trap "echo cleaned >done; exit" TERM; echo $$ >inner.pid; kill -STOP $$; sleep 600' & wait`)
	inner := s.pid("inner.pid")
	s.eventually("it has stopped", func() bool { return state(inner) == 'T' })
	s.write("revoked", "")
	s.wantStatus(statusNoLock)
	s.wantFile("done", "cleaned\n")
	s.wantNoProcesses()
}

func TestGraceEndsInKillAfterOneTerm(t *testing.T) {
	t.Parallel()
	s := hold(t, "probe; :", "GRACE=1s")
	s.pid("probe.pid")
	s.write("revoked", "")
	s.wantStatus(statusNoLock)
	s.wantFile("signals", "SIGTERM\n")
	s.wantNoProcesses()
}

func TestCommandDoesNotStartOnASpentLease(t *testing.T) {
	t.Parallel()
	s := hold(t, "echo ran >ran", "TTL=1s")
	s.wantStatus(statusNoLock)
	s.wantFile("ran", "")
}

func TestKilledHolder(t *testing.T) {
	t.Parallel()
	s := hold(t, stubborn, "WILL=w", "KEEP=1")
	s.pid("guard.pid")
	s.kill(-s.cmd.Process.Pid, syscall.SIGKILL)
	s.awaitNoProcesses()
	s.wantFile("executed", "w"+executedSafely)
}

func TestHolderKilledBeforeTheStart(t *testing.T) {
	t.Parallel()
	s := hold(t, "echo ran >ran", "WILL=w", "GUARD_AWAITS=go")
	s.await("awaiting", "go")
	s.kill(s.cmd.Process.Pid, syscall.SIGKILL)
	s.wantStatus(-1)
	s.write("go", "")
	s.awaitNoProcesses()
	s.wantFile("ran", "")
	s.wantFile("executed", "w"+executedSafely)
}

func TestHolderKilledAfterTheEnd(t *testing.T) {
	t.Parallel()
	s := hold(t, "true", "WILL=w", "HOLDER_AWAITS=never")
	s.await("awaiting", "never")
	s.kill(s.cmd.Process.Pid, syscall.SIGKILL)
	s.awaitNoProcesses()
	s.wantFile("executed", "w"+executedSafely)
}

func TestLiveHolderKeepsItsWill(t *testing.T) {
	t.Parallel()
	s := hold(t, "true", "WILL=w")
	s.wantStatus(0)
	s.wantNoProcesses()
	s.wantFile("executed", "")
}

func TestNestedGuardOutlivesTheKill(t *testing.T) {
	t.Parallel()
	// The inner holder never gets to give up its lease. Its command may be killed a moment before it is, and a holder
	// that finishes in that moment rightly leaves no will.
	const inner = `WILL=inner HOLDER_AWAITS=never holder sh -c 'trap "" TERM; echo $$ >sh.pid; sleep 600' &
until [ -s sh.pid ]; do sleep 0.01; done`
	s := hold(t, inner+"; wait", "WILL=outer")
	s.pid("sh.pid")
	s.kill(s.cmd.Process.Pid, syscall.SIGKILL)
	s.awaitNoProcesses()
	s.wantFile("executed", "inner"+executedSafely+"outer"+executedSafely)

	s = hold(t, inner, "GRACE=100ms") // as a leftover
	s.wantStatus(0)
	s.wantFile("executed", "inner"+executedSafely)
}

func TestFrozenHolder(t *testing.T) {
	t.Parallel()
	s := hold(t, stubborn, "TTL=4s", "WILL=w")
	guard := s.pid("guard.pid")
	s.kill(-s.cmd.Process.Pid, syscall.SIGSTOP)
	leaseEnd := time.Now().Add(4 * time.Second)
	s.eventually("only the holder and its guard are left", func() bool {
		return !slices.ContainsFunc(s.processes(), func(pid int) bool { return pid != s.cmd.Process.Pid && pid != guard })
	})
	if late := time.Since(leaseEnd); late > 0 {
		t.Errorf("the command outlived the lease by %v", late)
	}
	s.kill(s.cmd.Process.Pid, syscall.SIGCONT)
	s.wantStatus(statusNoLock)
	s.await("notes", ErrStopped.Error())
	s.wantFile("executed", "")
}

func TestKilledGuard(t *testing.T) {
	t.Parallel()
	s := newScene(t, "sh", "-c", `sleep 600 & echo $! >bystander.pid; exec holder sh -c "$0"`, stubborn)
	s.start()
	s.kill(s.pid("guard.pid"), syscall.SIGKILL)
	s.wantStatus(statusNoLock)
	s.await("notes", ErrGuardFailed.Error())
	if got, want := s.processes(), []int{s.pid("bystander.pid")}; !slices.Equal(got, want) {
		t.Errorf("left: %v, want only the child that the holder was born with: %v", got, want)
	}
}

func TestFrozenGuard(t *testing.T) {
	t.Parallel()
	s := hold(t, stubborn, "TTL=4s")
	s.kill(s.pid("guard.pid"), syscall.SIGSTOP)
	s.write("cut", "")
	s.wantStatus(statusNoLock)
	s.wantNoProcesses()
	s.wantFile("notes", stoppedInTime)
}

func TestKilledHolderAndGuard(t *testing.T) {
	t.Parallel()
	s := hold(t, `trap '' TERM HUP; echo $PPID >guard.pid; exec sleep 600`)
	guard := s.pid("guard.pid")
	s.kill(s.cmd.Process.Pid, syscall.SIGSTOP)
	s.kill(guard, syscall.SIGKILL)
	s.kill(s.cmd.Process.Pid, syscall.SIGKILL)
	s.awaitNoProcesses()
}

func TestSignalsArriveOnce(t *testing.T) {
	t.Parallel()
	s := hold(t, "exec probe")
	s.pid("probe.pid")
	want := ""
	for _, target := range []int{s.cmd.Process.Pid, -s.cmd.Process.Pid} {
		for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGWINCH} {
			s.kill(target, sig)
			want += unix.SignalName(sig) + "\n"
			s.await("signals", want)
		}
	}
	s.kill(s.cmd.Process.Pid, syscall.SIGUSR2)
	s.wantStatus(0)
	s.wantFile("signals", want)
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	t.Parallel()
	s := newScene(t, "nohup", "holder", "sh", "-c", "kill -HUP $$; exit 4")
	s.start()
	s.wantStatus(4)
}

func TestDaemonSurvivesAnOrdinaryExit(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		script, env string
		status      int
	}{
		{"setsid probe &", "KEEP=", 0}, // it may not have its session yet
		{"setsid probe & exit 1", "KEEP=", 1},
		{"(true & exec setsid probe) &", "KEEP=", 0}, // it leaves a zombie in the group
		{"probe &", "KEEP=1", 0},
	} {
		s := hold(t, c.script, c.env)
		s.wantStatus(c.status)
		s.kill(s.pid("probe.pid"), syscall.SIGUSR1)
		s.await("signals", "SIGUSR1")
		s.wantFile("signals", "SIGUSR1\n")
		s.wantFile("notes", "")
	}
}

func TestLeftoversGetTermAndThenKill(t *testing.T) {
	t.Parallel()
	const others = "timeout 600 sleep 600 & bash -c 'set -m; sleep 600 &'; sleep 600 & kill -STOP $!; "
	s := hold(t, others+"probe & until [ -s probe.pid ]; do sleep 0.01; done; exit 7", "GRACE=1s")
	s.wantStatus(7)
	s.wantNoProcesses()
	s.wantFile("signals", "SIGTERM\n")
	s.wantFile("notes", stoppingLeftovers+"\n")
}

func TestLossCutsTheGraceOfLeftoversShort(t *testing.T) {
	t.Parallel()
	s := hold(t, "trap '' TERM; sleep 600 &", "TTL=4s")
	s.await("notes", stoppingLeftovers)
	s.write("cut", "")
	s.wantStatus(statusNoLock)
	s.wantNoProcesses()
	s.await("notes", stoppedInTime)
}

func TestNothingSurvivesAnAbruptEnd(t *testing.T) {
	t.Parallel()
	const background = "setsid sleep 600 & probe & until [ -s probe.pid ]; do sleep 0.01; done; "
	for script, want := range map[string]int{"kill -KILL $$": 137, "exit 130": 130} {
		s := hold(t, background+script, "GRACE=100ms")
		s.wantStatus(want)
		s.wantNoProcesses()
	}

	s := hold(t, "trap 'exit 0' TERM; "+background+"echo $$ >sh.pid; wait", "GRACE=1s")
	s.pid("sh.pid")
	s.kill(s.cmd.Process.Pid, syscall.SIGTERM)
	s.wantStatus(0)
	s.wantNoProcesses()
	s.wantFile("signals", "SIGTERM\n")
}

func TestOuterLossStopsANestedHolder(t *testing.T) {
	t.Parallel()
	s := hold(t, `mkdir inner; cd inner; exec holder sh -c 'cd ..; exec probe'`, "GRACE=200ms")
	s.pid("probe.pid")
	s.write("revoked", "")
	s.wantStatus(statusNoLock)
	s.wantNoProcesses()
	s.dir = filepath.Join(s.dir, "inner")
	s.wantNoProcesses()
}

func FuzzParseStat(f *testing.F) {
	for _, name := range []string{"sleep", "a) S 1 1 1", ")", "\n(", ""} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		parseStat(1, []byte(name))
		got, ok := parseStat(9, []byte("9 ("+name+") S 8 7 6"+strings.Repeat(" 0", 26)+" 5 0\n"))
		if want := (process{pid: 9, parent: 8, group: 7, session: 6, name: name, ignored: 5}); !ok || got != want {
			t.Errorf("got %+v, %t; want %+v", got, ok, want)
		}
	})
}
