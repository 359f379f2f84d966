package builds

import (
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// spawn runs a real mite, and returns a way to kill it with its whole process group.
func (f *fixture) spawn() (kill func()) {
	f.Helper()
	cmd := exec.Command(cluster.Binary(f, "varroad"), "mite", "--cell", f.name, "--instance", "a", "--listen", "127.0.0.1:0",
		"--token-file", filepath.Join(f.dir, "token"), "--endpoints", strings.Join(shared.Endpoints(), ","),
		"--driver", "exec", "--items", f.cfg.Items, "--state-dir", f.cfg.StateDir)
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = cluster.Environ(), &f.logs, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	f.must(cmd.Start())
	kill = func() {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			_ = cmd.Wait()
		}
	}
	f.Cleanup(kill)
	return kill
}

func (f *fixture) pid(file string) (pid int) {
	f.Helper()
	f.until("the file "+file, func() bool { return strings.HasSuffix(f.file(file), "\n") })
	pid, err := strconv.Atoi(strings.TrimSpace(f.file(file)))
	f.must(err)
	return pid
}

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

const daemon = `setsid sh -c "echo \$\$ > DIR/daemon; exec sleep 600" & until test -s DIR/daemon; do sleep 0.02; done`

func TestNothingOutlivesACompletedRun(t *testing.T) {
	f := execFixture(t, `{name: litter, definition: {script: '`+daemon+`'}}`)
	f.start("a")
	if f.ends(f.trigger("litter"), "SUCCESS", ""); alive(f.pid("daemon")) {
		t.Fatal("a process of the build still runs")
	}
}

func TestAKilledMiteTakesItsBuildsAlong(t *testing.T) {
	f := execFixture(t, `{name: long, definition: {script: 'echo $VARROA_RUN_ID >> DIR/starts; `+daemon+`; sleep 600'}}`)
	kill := f.spawn()
	id := f.trigger("long")
	pid, taken := f.pid("daemon"), f.hold(id, "a")
	kill()
	f.until("the build to die", func() bool { return !alive(pid) })
	f.spawn()
	if f.ends(id, "ABORTED", "its mite stopped"); taken() {
		t.Fatal("the lock is still taken")
	}
	f.startedOnce(id)
}

func TestAKilledWardenProvesNothing(t *testing.T) {
	f := execFixture(t, `{name: long, definition: {script: 'echo $PPID > DIR/warden; exec sleep 600'}}`)
	f.start("a")
	id := f.trigger("long")
	warden, taken := f.pid("warden"), f.hold(id, "a")
	f.must(syscall.Kill(warden, syscall.SIGKILL))
	if f.ends(id, "INTERRUPTED", "may still be running"); !taken() {
		t.Fatal("the lock was freed")
	}
}

func TestKillsAtAnyPointLoseAndRepeatNothing(t *testing.T) {
	f := execFixture(t, counted)
	random := rand.New(rand.NewPCG(6, 0))
	var ids []string
	for range 8 {
		kill := f.spawn()
		first := f.trigger("count")
		f.until("a claim", func() bool { return f.run(first).Cell != "" })
		ids = append(ids, first, f.trigger("count"), f.trigger("count"))
		time.Sleep(time.Duration(random.IntN(15_000)) * time.Microsecond) // only to vary the point
		kill()
	}
	f.spawn()
	for _, id := range ids {
		run := f.reach(id, completed)
		starts := len(slices.DeleteFunc(strings.Fields(f.file("starts")), func(other string) bool { return other != id }))
		if ok := run.Result == pb.RunResult_RUN_RESULT_SUCCESS && starts == 1 || run.Result == pb.RunResult_RUN_RESULT_ABORTED && starts <= 1; !ok {
			t.Errorf("run %s started %d times, and ended %s (%s)", id, starts, run.Result, run.Reason)
		}
	}
}
