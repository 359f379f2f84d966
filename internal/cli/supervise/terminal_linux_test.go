package supervise

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
	// ask says that it is about to read the terminal, and then records a line from it.
	ask = `sh -c 'echo $$ >ask.pid; read line </dev/tty; echo "$line" >>answers'`
)

// console is a scene on a terminal, whose output goes to the file "screen".
type console struct {
	*scene
	keyboard, tty *os.File
}

func newConsole(t *testing.T, argv ...string) *console {
	t.Helper()
	c := &console{scene: newScene(t, argv...)}
	var err error
	if c.keyboard, c.tty, err = pty.Open(); err != nil {
		t.Fatal(err)
	}
	screen, err := os.Create(filepath.Join(c.dir, "screen"))
	if err != nil {
		t.Fatal(err)
	}
	go func() { _, _ = io.Copy(screen, c.keyboard) }()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the screen:\n%s", c.read("screen"))
		}
		c.tty.Close()
		c.keyboard.Close()
		screen.Close()
	})
	c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = c.tty, c.tty, c.tty
	c.cmd.SysProcAttr.Setctty = true
	c.cmd.Env = append(c.cmd.Env, "PS1=prompt> ", "TERM=dumb", "HISTFILE=", "GRACE=200ms")
	c.start()
	return c
}

// newShell types a line into a shell with job control.
func newShell(t *testing.T, line string) *console {
	t.Helper()
	c := newConsole(t, "bash", "--norc", "--noprofile", "--noediting", "-i")
	c.await("screen", "prompt> ")
	c.press(line + "\n")
	return c
}

func (c *console) press(keys string) {
	c.Helper()
	if _, err := c.keyboard.WriteString(keys); err != nil {
		c.Fatal(err)
	}
}

func (c *console) answer(line string) {
	c.Helper()
	c.awaitJob()
	c.press(line + "\n")
	c.await("answers", line+"\n")
}

// awaitJob waits until the command that asks is ready, and the shell knows that no part of its job is stopped any more.
// A shell hears of that only once the part has run. If the job ends sooner, the shell takes it for stopped.
func (c *console) awaitJob() {
	c.Helper()
	asleep := func(pid int) {
		c.Helper()
		c.eventually(fmt.Sprintf("process %d sleeps", pid), func() bool { return !strings.ContainsRune("RDT", rune(state(pid))) })
	}
	asleep(c.pid("ask.pid"))
	shell := c.cmd.Process.Pid
	for _, pid := range c.processes() {
		if p, _ := readProcess(pid); p.parent == shell {
			asleep(pid)
		}
	}
	asleep(shell)
}

// wantPrompt checks that the shell reads again, and the status that it saw last.
func (c *console) wantPrompt(status string) {
	c.Helper()
	c.press("echo $? >status\n")
	c.await("status", "\n")
	c.wantFile("status", status+"\n")
}

func (c *console) echoes() bool {
	c.Helper()
	modes, err := unix.IoctlGetTermios(int(c.tty.Fd()), unix.TCGETS)
	if err != nil {
		c.Fatal(err)
	}
	return modes.Lflag&unix.ECHO != 0
}

func TestCommandReadsTheTerminal(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{
		"alone":                "holder " + ask,
		"first in a pipeline":  "holder " + ask + " | cat",
		"last in a pipeline":   "true | holder " + ask,
		"nested":               "holder holder " + ask,
		"nested in a pipeline": "holder holder " + ask + " | cat",
		"nested in a script":   `holder sh -c '"$@"; :' - holder ` + ask + " | cat",
	} {
		t.Run(name, func(t *testing.T) {
			c := newShell(t, line)
			c.answer("yes")
			c.wantPrompt("0")
		})
	}
}

func TestInteractiveCommandStartsInTheForeground(t *testing.T) {
	t.Parallel()
	// With TTIN ignored, a read from the background fails instead of asking for the terminal.
	c := newShell(t, `holder sh -c 'trap "" TTIN; "$@"' - `+ask)
	c.answer("yes")
	c.wantPrompt("0")
}

func TestPagerSharesTheTerminal(t *testing.T) {
	t.Parallel()
	c := newShell(t, `holder sh -c 'read a; echo $a; until [ -s answers ]; do sleep 0.01; done' | sh -c 'read a; echo $a >piped; "$@"' - `+ask)
	c.press("first\n")
	c.await("piped", "first\n")
	c.answer("second")
	c.wantPrompt("0")
}

func TestCtrlCArrivesOnce(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"holder probe", "holder probe >/dev/null", "holder holder probe", "true | holder probe"} {
		c := newShell(t, line)
		probe := c.pid("probe.pid")
		c.press(ctrlC)
		c.await("signals", "SIGINT\n")
		// Sent down the same path, so that it arrives after any copy of the first.
		c.press("\x1c")
		c.await("signals", "SIGQUIT\n")
		c.kill(probe, syscall.SIGUSR2)
		c.wantPrompt("0")
		c.wantFile("signals", "SIGINT\nSIGQUIT\n")
	}
}

func TestCtrlCReachesTheScriptToo(t *testing.T) {
	t.Parallel()
	c := newConsole(t, "sh", "-c", `trap 'exit 42' INT; holder `+ask)
	c.pid("ask.pid")
	c.press(ctrlC)
	c.wantStatus(42)
}

func TestCtrlZIsRefused(t *testing.T) {
	t.Parallel()
	const wait = `sh -c 'echo $$ >ask.pid; read line <fifo; echo "$line"'`
	for _, line := range []string{"holder " + wait, "holder " + wait + " | cat"} {
		c := newShell(t, "mkfifo fifo; "+line)
		c.pid("ask.pid")
		c.press(ctrlZ)
		c.await("notes", notSuspended)
		c.awaitJob()
		c.write("fifo", "went on\n")
		c.await("screen", "went on")
		c.wantPrompt("0")
	}
}

func TestBackgroundCommandLeavesTheTerminalAlone(t *testing.T) {
	t.Parallel()
	c := newShell(t, "holder probe &")
	probe := c.pid("probe.pid")
	c.wantPrompt("0")
	c.kill(probe, syscall.SIGUSR2)
	c.press("wait $!; echo $? >waited\n")
	c.await("waited", "0\n")
}

func TestBackgroundCommandReadsAfterFg(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"holder " + ask + " &", "holder " + ask + " | cat &"} {
		c := newShell(t, line)
		c.await("notes", "use fg")
		c.press("fg\n")
		c.answer("yes")
		c.wantPrompt("0")
	}
}

func TestTerminalIsUsableAfterwards(t *testing.T) {
	t.Parallel()
	commands := map[string]string{
		"plain": `sh -c 'stty raw -echo; echo $PPID >guard.pid; sleep 600'`,
		// This one has passed the terminal on to a job of its own.
		"shell": `bash --norc -ic 'g=$PPID sh -c "stty raw -echo; echo \$g >guard.pid; sleep 600"; :'`,
	}
	for name, end := range map[string]func(c *console){
		"loss":         func(c *console) { c.write("revoked", "") },
		"killed guard": func(c *console) { c.kill(c.pid("guard.pid"), syscall.SIGKILL) },
	} {
		for kind, command := range commands {
			t.Run(name+" of "+kind, func(t *testing.T) {
				// A script has no job control, so nothing but the holder can put things right.
				c := newConsole(t, "sh", "-c", "holder "+command+"; "+ask)
				c.pid("guard.pid")
				if c.echoes() {
					t.Fatal("the command did not change the terminal's modes")
				}
				end(c)
				c.answer("usable")
				c.wantStatus(0)
				if !c.echoes() {
					t.Error("the terminal does not echo")
				}
			})
		}
	}
}

func TestStoppingLeftoversSparesTheRestOfTheJob(t *testing.T) {
	t.Parallel()
	const leaves = `holder sh -c 'sleep 600 & echo $! >left.pid'`
	for _, line := range []string{leaves + "; " + ask, leaves + " | { cat; " + ask + "; }"} {
		c := newConsole(t, "sh", "-c", line)
		c.answer("usable")
		c.wantStatus(0)
		c.wantNoProcesses()
	}
}

func TestScriptReadsTheTerminalAfterAnOrdinaryExit(t *testing.T) {
	t.Parallel()
	c := newConsole(t, "sh", "-c", "holder stty -echo; holder /dev/null; "+ask)
	c.answer("usable")
	c.wantStatus(0)
	if c.echoes() {
		t.Error("modes that the command set on purpose were undone")
	}
}
