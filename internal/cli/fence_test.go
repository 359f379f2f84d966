package cli

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

func testFenceWaitsForLowerTokensAndBarsThem(u *user) {
	running := u.start("fence f --token 1 -- sh -c", untilDone)
	u.await("token", "\n")
	u.start("fence f --token 2 --timeout 0 -- false").wantExit(124, "lower token")
	u.start("fence f --token 2 --timeout 0.1 -- false").wantExit(124, "waiting")
	barred := u.start("fence f --token 3 -- false")
	u.await(barred.stderr, "waiting")
	interrupted := u.start("fence f --token 4 -- false")
	barred.wantExit(123, "has seen 4")
	u.await(interrupted.stderr, "waiting")
	interrupted.signal(syscall.SIGINT)
	interrupted.wantExit(130)
	next := u.start("fence f --token 5 -- test -e done")
	u.await(next.stderr, "waiting")
	u.create("done")
	running.wantExit(3)
	next.wantExit(0)
}

func testFenceNamesAPausedHolder(u *user) {
	if runtime.GOOS != "linux" {
		u.Skip("only Linux tells who has a lock")
	}
	paused := u.start("fence f --token 1 -- sh -c", untilDone)
	u.await("token", "\n")
	paused.signal(syscall.SIGSTOP)
	u.check(os.Symlink(fmt.Sprintf("/proc/%d/status", paused.Process.Pid), u.dir+"/status"))
	u.await("status", "State:\tT")
	next := u.start("fence f --token 2 -- true")
	u.await(next.stderr, fmt.Sprintf(`pid %d "varroactl" (suspended)`, paused.Process.Pid))
	if said := u.read(next.stderr); strings.Contains(said, fmt.Sprintf("pid %d ", next.Process.Pid)) {
		u.Errorf("the waiter names itself: %s", said)
	}
	paused.signal(syscall.SIGCONT)
	u.create("done")
	next.wantExit(0)
}

func testFenceOutlastsAKilledVarroactl(u *user) {
	// Like ssh, the command closes the files that it inherits.
	const closeFiles = `for fd in /dev/fd/*; do fd=${fd##*/}; [ $fd -le 2 ] || eval "exec $fd>&-"; done; `
	running := u.start("fence f --token 1 -- bash -c", closeFiles+stubborn)
	u.await("pids", "\n")
	next := u.start("fence f --token 2 -- sh -c", noneAlive)
	u.await(next.stderr, "waiting")
	running.signal(syscall.SIGKILL)
	next.wantExit(0)
}

func testFenceStopsLeftovers(u *user) {
	u.start("fence f --token 1 -- sh -c", "sleep 600 & echo $! >pids").wantExit(0)
	u.start("fence f --token 2 -- sh -c", noneAlive).wantExit(0)
}

func testFenceIsNotKeptByADaemon(u *user) {
	// The daemon has the file of a pass that is closed, so its own higher token may wait.
	const daemon = `(until [ -e token ]; do sleep 0.02; done; exec varroactl fence f --token 3 -- echo later) >daemon 2>&1 & echo $! >pid`
	u.start("fence f --token 1 --keep-background -- sh -c", daemon).wantExit(0)
	pid, err := strconv.Atoi(strings.TrimSpace(u.read("pid")))
	u.check(err)
	u.Cleanup(func() {
		if u.Failed() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	u.start("fence f --token 2 --timeout 0 -- sh -c", untilDone)
	u.await("daemon", "waiting")
	u.create("done")
	u.await("daemon", "later")
}
