package builds

import (
	"math/rand/v2"
	"os"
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
	return f.spawnWith(func(*exec.Cmd) {})
}

func (f *fixture) spawnWith(adjust func(*exec.Cmd)) (kill func()) {
	f.Helper()
	cmd := exec.Command(cluster.Binary(f, "varroad"), "mite", "--cell", f.name, "--instance", "a", "--listen", "127.0.0.1:0",
		"--token-file", filepath.Join(f.dir, "token"), "--endpoints", strings.Join(shared.Endpoints(), ","),
		"--driver", "exec", "--items", f.cfg.Items, "--state-dir", f.cfg.StateDir)
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = cluster.Environ(), &f.logs, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	adjust(cmd)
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

// onASmallDisk returns the start of a script that gives a folder a file system of 4 MiB, and what a process needs in
// order to do that without root. Both are empty if the system does not allow it.
func onASmallDisk(dir string) (script string, attr syscall.SysProcAttr) {
	script = "mount -t tmpfs -o size=4m small " + dir + "\n"
	attr = syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	probe := exec.Command("/bin/sh", "-c", script)
	if probe.SysProcAttr = &attr; probe.Run() != nil {
		return "", syscall.SysProcAttr{}
	}
	return script, attr
}

// The mite is killed too, so that the outcome must come from the disk.
func TestABuildThatFillsTheDiskEndsAndIsClearedAway(t *testing.T) {
	f := execFixture(t, counted, `{name: fills, definition: {script: 'dd if=/dev/zero of=big bs=64k count=100 || :; echo yes > DIR/full; sleep 600'}}`)
	f.must(os.Mkdir(f.cfg.StateDir, 0o700))
	mount, attr := onASmallDisk(f.cfg.StateDir)
	if mount == "" {
		t.Log("this system allows no user namespace, so the disk has room, and only the restart is checked")
	}
	f.spawnWith(func(cmd *exec.Cmd) {
		script := mount + `"$@" & echo $! > ` + f.dir + `/mite; wait; exec "$@"`
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-e", "-c", script, "sh"}, cmd.Args...)
		attr.Setpgid, attr.Pdeathsig, cmd.SysProcAttr = true, syscall.SIGKILL, &attr
	})
	fills := f.trigger("fills")
	f.awaitFile("full")
	next := f.trigger("count")
	if mount != "" {
		f.waitsFor(next, pb.Obstacle_OBSTACLE_NO_DISK)
	} else {
		f.ends(next, "SUCCESS", "")
	}
	f.must(syscall.Kill(f.pid("mite"), syscall.SIGKILL))
	f.ends(fills, "ABORTED", "its mite stopped")
	f.ends(next, "SUCCESS", "")
}
