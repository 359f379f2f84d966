package supervise

import (
	"slices"
	"syscall"
	"testing"
	"time"
)

// wrapped runs the probe below a wrapper that dies of its first signal. A background job, which ignores INT, tells
// when the guard has sent its TERM.
const wrapped = `(trap 'echo >job.ended; exit' TERM; echo >job.ready; sleep 600 & wait) &
exec bash -c 'env --default-signal "$@" & wait' - `

// wantOneSignal lets the probe go once any second signal must have been sent.
func (s *scene) wantOneSignal(probe int, name string) {
	s.Helper()
	s.await("signals", name)
	s.await("job.ended", "\n")
	time.Sleep(2 * broadcastWindow) // a nested guard would wait that long
	s.kill(probe, syscall.SIGUSR2)
	s.awaitNoProcesses()
	s.wantFile("signals", name+"\n")
}

func TestToolBelowAWrapperGetsOneSignal(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"probe", "holder probe"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			s := hold(t, wrapped+tool)
			probe := s.pid("probe.pid")
			s.await("job.ready", "\n")
			s.kill(s.cmd.Process.Pid, syscall.SIGINT)
			s.wantOneSignal(probe, "SIGINT")
			s.wantStatus(130)
		})
	}
}

func TestTypedCtrlCReachesAWrappedToolOnce(t *testing.T) {
	t.Parallel()
	c := newConsole(t, "env", "GRACE=1h", "holder", "sh", "-c", wrapped+"probe")
	probe := c.pid("probe.pid")
	c.await("job.ready", "\n")
	c.press(ctrlC)
	c.wantOneSignal(probe, "SIGINT")
}

func TestTermToEveryProcessArrivesOnce(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"exec probe", "probe; :", "setsid probe; :", "holder probe; :"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			s := hold(t, tool)
			probe := s.pid("probe.pid")
			all := s.processes()
			for _, guards := range []bool{true, false} { // in this order, a pause of the test does no harm
				for _, pid := range all {
					if isGuard(pid) == guards {
						s.kill(pid, syscall.SIGTERM)
					}
				}
			}
			s.await("notes", "not passed on")
			time.Sleep(3 * broadcastWindow)
			s.kill(probe, syscall.SIGUSR2)
			s.awaitNoProcesses()
			s.wantFile("signals", "SIGTERM\n")
		})
	}
}

func TestLossAfterAReloadStillSendsTerm(t *testing.T) {
	t.Parallel()
	s := hold(t, "exec probe")
	s.pid("probe.pid")
	s.kill(s.cmd.Process.Pid, syscall.SIGHUP)
	s.await("signals", "SIGHUP\n")
	s.write("revoked", "")
	s.await("signals", "SIGHUP\nSIGTERM\n")
}

func TestExitLongAfterAReloadStillSendsTerm(t *testing.T) {
	t.Parallel()
	s := hold(t, "trap : HUP; probe & until [ -e exit ]; do sleep 0.02; done", "GRACE=1s")
	s.pid("probe.pid")
	s.kill(s.cmd.Process.Pid, syscall.SIGHUP)
	s.await("signals", "SIGHUP\n")
	time.Sleep(time.Second)
	s.write("exit", "")
	s.wantStatus(0)
	s.wantFile("signals", "SIGHUP\nSIGTERM\n")
}

func TestNoCancelIsLost(t *testing.T) {
	t.Parallel()
	const term, start = syscall.SIGTERM, instant(time.Hour)
	want := func(what string, got []syscall.Signal, n int) {
		t.Helper()
		if !slices.Equal(got, slices.Repeat([]syscall.Signal{term}, n)) {
			t.Errorf("%s: passed on %v, want TERM %d times", what, got, n)
		}
	}
	reported := func(guardGotItAt instant) *cancels {
		c := &cancels{direct: map[syscall.Signal]instant{term: guardGotItAt}}
		want("at once", c.add(term, start), 0)
		return c
	}
	due := func(c *cancels, after time.Duration) []syscall.Signal {
		pass, _ := c.due(start.add(after))
		return pass
	}
	longAgo := start.add(-time.Minute)
	want("to the holder alone", due(reported(longAgo), broadcastWindow), 1)
	want("twice in a row", reported(longAgo).add(term, start), 2)

	c := reported(longAgo)
	want("before the guard's copy", due(c, broadcastWindow/2), 0)
	c.direct[term] = start.add(broadcastWindow / 2)
	want("a broadcast", due(c, broadcastDoubt-1), 0)
	want("a broadcast that ended nothing", due(c, broadcastDoubt), 1)

	c = reported(start)
	want("a broadcast", due(c, broadcastWindow), 0)
	want("its repeat", c.add(term, start.add(time.Second)), 1)
	want("after the repeat", due(c, broadcastDoubt), 0)
}
