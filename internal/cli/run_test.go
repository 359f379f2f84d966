package cli

import (
	"os"
	"runtime"
	"strings"
	"syscall"

	"github.com/varroa-fleet/recorder/client"
)

const (
	// stubborn ignores TERM, has a child in a session of its own, and lists both in "pids".
	stubborn = `trap '' TERM; setsid sleep 600 & echo $$ $! >pids; wait`
	// noneAlive fails if one of those still exists.
	noneAlive = `for pid in $(cat pids); do ! kill -0 $pid 2>/dev/null || exit 99; done`
	// untilDone runs until the file "done" appears, and exits with 3.
	untilDone = `echo $VARROA_LOCK_TOKEN >token; until [ -e done ]; do sleep 0.02; done; exit 3`
)

func testQueueIsReportedAndLeftOnASignal(u *user) {
	lock, err := u.client.Acquire(u.Context(), "db", client.Run("the-holder"))
	u.check(err)
	first := u.start("locks acquire db --run first")
	u.await(first.stderr, "position 1")
	second := u.start("locks run db --run second -- touch ran")
	u.await(second.stderr, "position 2")
	third := u.start("locks run db --run third -- echo mine")
	u.await(third.stderr, "position 3")

	first.signal(syscall.SIGINT)
	first.wantExit(130, "the-holder", "interrupted by SIGINT")
	second.signal(syscall.SIGTSTP)
	u.await(second.stderr, "not suspended")
	second.signal(syscall.SIGTERM)
	second.wantExit(143, "the-holder")
	u.wantClaims("the-holder held, third waiting")
	u.await(third.stderr, "position 1")

	u.check(lock.Release(u.Context()))
	third.wantExit(0, "acquired queue/db")
	if got := u.read(first.stdout) + u.read(second.stdout) + u.read(third.stdout); got != "mine\n" {
		u.Errorf("stdout has %q, want only the third's command", got)
	}
	if _, err := os.Stat(u.dir + "/ran"); err == nil {
		u.Error("the interrupted waiter ran its command")
	}
	u.wantClaims("")
}

func testSignalEndsTheCommandAndReleases(u *user) {
	p := u.start("locks run db --kill-after 0.3 -- sh -c", `(trap '' TERM; exec sh -c 'echo $$ >pids; exec sleep 600') & wait`)
	u.await("pids", "\n")
	next := u.start("locks run db -- sh -c", noneAlive)
	u.await(next.stderr, "position 1")
	p.signal(syscall.SIGTERM)
	p.wantExit(143)
	next.wantExit(0)
}

// The grace is longer than the lease, which therefore has to be renewed through it.
func testLeftoversAreDeadBeforeTheNextStarts(u *user) {
	p := u.start("locks run db --ttl 4 --kill-after 4 -- sh -c", `trap '' TERM; sleep 600 & echo $! >pids; exit 3`)
	u.await("pids", "\n")
	next := u.start("locks run db -- sh -c", noneAlive)
	p.wantExit(3, "--keep-background")
	next.wantExit(0)
}

func testCommandOutlivesALeaseThatItGaveUp(u *user) {
	p := u.start("locks run db --ttl 4 -- sh -c", "varroactl locks release db --enclosing && "+untilDone)
	u.await("token", "\n")
	// The same lease, begun later, runs out after the first would have.
	u.start("locks acquire db --run later --ttl 4 --timeout 0").wantExit(0)
	u.awaitClaims("later releasing")
	u.create("done")
	if said := u.read(p.wantExit(3).stderr); said != "" {
		u.Errorf("the holder said: %s", said)
	}
	u.wantClaims("later releasing")
}

func testAcquireThatCannotPrintLeavesNothing(u *user) {
	r, w, err := os.Pipe()
	u.check(err)
	defer w.Close()
	r.Close()
	p := u.prepare("locks acquire db --run broken")
	p.Stdout = w
	p.start().wantExit(1, "broken pipe")
	u.wantClaims("")

	p = u.prepare("locks acquire db --run blocked")
	p.Stdout = u.fullPipe()
	p.start()
	u.awaitClaims("blocked held")
	p.signal(syscall.SIGTERM)
	p.wantExit(143)
	u.wantClaims("")
}

func testBlockedStderrHoldsNothingUp(u *user) {
	lock, err := u.client.Acquire(u.Context(), "db", client.Run("a"))
	u.check(err)
	p := u.prepare("locks run db --run b -- echo ran")
	p.Stderr = u.fullPipe()
	p.start()
	u.awaitClaims("a held, b waiting")
	u.check(lock.Release(u.Context()))
	u.await(p.stdout, "ran")
	u.awaitClaims("")
}

// contend starts a stubborn holder, and a waiter that fails if it ever overlaps with it.
func contend(u *user, holderFlags string) (holder, next *process) {
	holder = u.start("locks run db --run a --ttl 4 "+holderFlags+" -- sh -c", stubborn)
	u.await("pids", "\n")
	next = u.start("locks run db --run b -- sh -c", noneAlive)
	u.await(next.stderr, "position 1")
	return holder, next
}

func testInterruptedRunIsStoppedBeforeTheNextStarts(u *user) {
	holder, next := contend(u, "--kill-after 0.5")
	u.start("runs interrupt a").wantExit(0)
	holder.wantExit(125, "LOCK_LOST", "the command was stopped")
	next.wantExit(0)
}

func testCutOffHolderIsDeadBeforeTheNextStarts(u *user) {
	endpoint, cut := u.cable()
	holder, next := contend(u, "--free-on-expiry --endpoints "+endpoint)
	cut()
	next.wantExit(0)
	holder.wantExit(125, "LOCK_LOST", "was not confirmed")
}

func testFrozenHolderIsDeadBeforeTheNextStarts(u *user) {
	holder, next := contend(u, "--free-on-expiry")
	holder.signal(syscall.SIGSTOP)
	next.wantExit(0)
	holder.signal(syscall.SIGCONT)
	holder.wantExit(125, "LOCK_LOST")
}

func testKilledHolderTakesItsCommandAlong(u *user) {
	holder, next := contend(u, "--ttl 1h --lock cache --keep-background")
	holder.signal(syscall.SIGKILL)
	next.wantExit(0)
	u.await(holder.stderr, "released killed/db, killed/cache,")
	u.wantClaims("")
}

func testKilledHolderFreesNestedLocks(u *user) {
	holder := u.start("locks run db --ttl 1h -- varroactl locks run cache --ttl 1h -- sh -c", stubborn)
	u.await("pids", "\n")
	next := u.start("locks run cache -- sh -c", noneAlive)
	u.await(next.stderr, "position 1")
	holder.signal(syscall.SIGKILL)
	next.wantExit(0)
	u.awaitClaims("")
}

func testKilledReentryLeavesTheOuterHold(u *user) {
	// The pipe to cat stays open until the inner guard has exited.
	const script = `for names in db db,cache; do
		varroactl locks run $names -- sh -c 'read _ _ _ holder _ </proc/$PPID/stat; kill -KILL $holder; sleep 600' | cat
	done; ` + untilDone
	if runtime.GOOS != "linux" {
		u.Skip("the command finds its holder in /proc")
	}
	outer := u.start("locks run db --run a -- sh -c", script)
	u.await("token", "\n")
	u.wantClaims("a held")
	u.create("done")
	outer.wantExit(3, "released killed-reentry/cache, because")
}

func testGuardThatCannotReleaseSaysSo(u *user) {
	endpoint, cut := u.cable()
	p := u.start("locks run db --run a --ttl 1h --request-timeout 0.3 --endpoints "+endpoint+" -- sh -c", untilDone)
	u.await("token", "\n")
	cut()
	p.signal(syscall.SIGKILL)
	u.await(p.stderr, "use: varroactl locks release")
	u.wantClaims("a held")
}

func testUnconfirmedReleaseKeepsTheStatus(u *user) {
	endpoint, cut := u.cable()
	p := u.start("locks run db --run it's --ttl 1h --request-timeout 0.3 --endpoints "+endpoint+" -- sh -c", untilDone)
	u.await("token", "\n")
	cut()
	u.create("done")
	p.wantExit(3, "was not confirmed")
	u.wantClaims("it's held")

	_, advised, _ := strings.Cut(u.read(p.stderr), "use: ")
	u.start("locks run other -- sh -c", advised).wantExit(0)
	u.wantClaims("")
}

func testCommandUsesTheTerminal(u *user) {
	p := u.prepare("locks run db -- sh -c", `echo ready; read answer; echo "got $answer"; read never`)
	keyboard := p.onTerminal()
	for _, step := range [][2]string{{"ready", "\x1a"}, {"not suspended", "yes\n"}, {"got yes", "\x03"}} {
		u.await(p.stdout, step[0])
		_, err := keyboard.WriteString(step[1])
		u.check(err)
	}
	p.wantExit(130)
	u.wantClaims("")
}

func testBackupOnATerminal(u *user) {
	p := u.prepare("backup save file")
	p.onTerminal()
	p.wantExit(0)
	u.await(p.stdout, "=] 100%")

	p = u.prepare("backup save -")
	p.onTerminal()
	p.wantExit(2)
	u.await(p.stdout, "stdout is a terminal")
}
