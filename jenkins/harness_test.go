//go:build groovy

// Package jenkins_test runs pipelines under Groovy, with the stand-ins in test/ for Jenkins, against
// a real mite and recorder.
package jenkins_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// TestLibrary runs every case in one JVM.
func TestLibrary(t *testing.T) {
	jvm, fleet := startJVM(t), mitetest.StartFleet(t)
	jvm.awaitReady(t)
	t.Run("the examples run as written", func(t *testing.T) {
		t.Parallel()
		examples(newCell(t, jvm, fleet.WorldOf(t, "platform", "payments")))
	})
	for _, cases := range []map[string]func(*cell){
		buildCases, lockCases, poolCases, maxHoldCases, valueCases, watchdogCases, copyCases, ruleCases,
		interruptCases, restartCases, waitCases, shapeCases, coreBuildCases, cancelCases,
	} {
		for name, run := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				run(newCell(t, jvm, fleet.World(t)))
			})
		}
	}
}

type command struct {
	ID         int               `json:"id"`
	Op         string            `json:"op"`
	Script     string            `json:"script,omitempty"`
	Job        string            `json:"job,omitempty"`
	Number     int               `json:"number,omitempty"`
	Workspace  string            `json:"workspace,omitempty"`
	Controller map[string]string `json:"controller,omitempty"`
	Parameters map[string]any    `json:"parameters,omitempty"`
	Text       string            `json:"text,omitempty"`
	Ms         int64             `json:"ms"`

	// Jobs has the controller's other jobs. A build may discover the folder Unreadable, but not read it.
	Jobs       []string `json:"jobs,omitempty"`
	Unreadable string   `json:"unreadable,omitempty"`
	// OtherVariables are the global variables of other libraries.
	OtherVariables []string `json:"otherVariables,omitempty"`
	// KeepsTime makes each sleep last its length on the build's clock. LongPolls lets the mite hold answers back.
	KeepsTime bool `json:"keepsTime,omitempty"`
	LongPolls bool `json:"longPolls,omitempty"`
	// CrashAfter names a call. Jenkins crashes once the mite has answered it, and resumes from the last save point.
	CrashAfter string `json:"crashAfter,omitempty"`
}

type event struct {
	ID                         int
	Version, Log, Value, Error string
	Obeyed, Ended              bool
	FlowNodes, BlockedMs       int
}

type jvm struct {
	version chan string
	mu      sync.Mutex
	input   io.WriteCloser
	builds  []*build
}

func startJVM(t *testing.T) *jvm {
	t.Helper()
	// The test cache watches only the files that this process opens.
	mitetest.Check(t, filepath.WalkDir(".", func(string, fs.DirEntry, error) error { return nil }))
	cmd := exec.Command("groovy", "-cp", "test", "test/standin/Main.groovy")
	// Jenkins opens these packages too. The rest only makes a short run cheaper.
	cmd.Env = append(cluster.Environ(), "JAVA_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx512m -Dfile.encoding=UTF-8 "+
		"--add-opens=java.base/java.lang=ALL-UNNAMED --add-opens=java.base/java.io=ALL-UNNAMED --add-opens=java.base/java.util=ALL-UNNAMED")
	if os.Getenv("JAVA_HOME") == "" {
		// Debian's launcher would look only where default-jre installs.
		java, err := exec.LookPath("java")
		mitetest.Check(t, err)
		java, err = filepath.EvalSymlinks(java)
		mitetest.Check(t, err)
		cmd.Env = append(cmd.Env, "JAVA_HOME="+filepath.Dir(filepath.Dir(java)))
	}
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	mitetest.Check(t, err)
	output, err := cmd.StdoutPipe()
	mitetest.Check(t, err)
	mitetest.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = input.Close()
		_ = cmd.Wait()
	})
	j := &jvm{version: make(chan string, 1), input: input}
	go j.listen(output)
	return j
}

func (j *jvm) awaitReady(t *testing.T) {
	t.Helper()
	if version := <-j.version; !strings.HasPrefix(version, "2.4.") {
		t.Fatalf("the library loaded under Groovy %q; Jenkins has 2.4", version)
	}
}

func (j *jvm) listen(output io.Reader) {
	defer close(j.version)
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		var e event
		if err := json.Unmarshal(lines.Bytes(), &e); err != nil {
			fmt.Fprintln(os.Stderr, lines.Text())
			continue
		}
		if e.Version != "" {
			j.version <- e.Version
			continue
		}
		j.mu.Lock()
		switch b := j.builds[e.ID]; {
		case e.Ended:
			b.outcome = &e
		case e.Obeyed:
			b.obeyed++
			b.flowNodes, b.blockedMs = e.FlowNodes, e.BlockedMs
		default:
			b.log += e.Log + "\n"
		}
		j.mu.Unlock()
	}
}

// cell is the Jenkins of the tenant payments.
type cell struct {
	*mitetest.World
	t   *testing.T
	jvm *jvm
	// next has the settings of the builds to come.
	next command
}

func newCell(t *testing.T, j *jvm, w *mitetest.World) *cell {
	w.Mite.Start()
	workspace, err := filepath.EvalSymlinks(t.TempDir())
	mitetest.Check(t, err)
	return &cell{World: w, t: t, jvm: j, next: command{Op: "start", Job: w.Payments + "/deploy", Workspace: workspace, Controller: map[string]string{
		"VARROA_MITE_URL": w.Mite.URL(), "VARROA_MITE_TOKEN_FILE": w.Mite.Config.TokenFile, "PATH": workspace + ":" + os.Getenv("PATH"),
	}}}
}

// build is a pipeline under way. The JVM's mutex guards what it has said.
type build struct {
	*cell
	id, sent, obeyed int
	log              string
	outcome          *event
	// These are as of the last command.
	flowNodes, blockedMs int
}

func (c *cell) start(script string) *build {
	c.jvm.mu.Lock()
	b := &build{cell: c, id: len(c.jvm.builds)}
	c.jvm.builds = append(c.jvm.builds, b)
	c.jvm.mu.Unlock()
	c.next.Number++
	start := c.next
	start.Script, start.Controller = c.Names(script), maps.Clone(start.Controller)
	b.send(start)
	c.t.Cleanup(func() {
		b.send(command{Op: "pause"}) // a block may catch an abort, and its watchdog would then go on
		if c.t.Failed() {
			c.t.Logf("the log of build %d:\n%s", start.Number, b.logged())
		}
	})
	return b
}

func (b *build) send(c command) {
	c.ID = b.id
	line, err := json.Marshal(c)
	mitetest.Check(b.t, err)
	_, err = b.jvm.input.Write(append(line, '\n')) // a file's writes do not interleave
	mitetest.Check(b.t, err)
}

// await waits for something that the build does, and fails at once if the build ends without it.
func (b *build) await(what string, done func() bool) {
	b.t.Helper()
	var missed *event
	cluster.Eventually(b.t, func() error {
		b.jvm.mu.Lock()
		defer b.jvm.mu.Unlock()
		if done() {
			return nil
		}
		if b.outcome != nil && b.obeyed == b.sent {
			missed = b.outcome
			return nil
		}
		return fmt.Errorf("no %s", what)
	})
	if missed != nil {
		b.t.Fatalf("the build ended with no %s: %s%s", what, missed.Value, missed.Error)
	}
}

func (b *build) order(c command) *build {
	b.t.Helper()
	b.sent++
	b.send(c)
	b.await("answer to "+c.Op, func() bool { return b.obeyed == b.sent })
	return b
}

// advance moves the build's clock, and returns when all its waits have tried again.
func (b *build) advance(d time.Duration) *build {
	return b.order(command{Op: "advance", Ms: d.Milliseconds()})
}

func (b *build) abort() *build { return b.order(command{Op: "abort"}) }

// answer lets an input step go on.
func (b *build) answer(text string) *build { return b.order(command{Op: "answer", Text: text}) }

// away runs no Groovy for as long as during takes, as when a build is paused or Jenkins restarts in good order.
func (b *build) away(during func()) *build {
	b.order(command{Op: "pause"})
	during()
	return b.order(command{Op: "resume"})
}

func (b *build) logs(text string) *build {
	b.t.Helper()
	b.await(fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(b.log, b.Names(text)) })
	return b
}

func (b *build) logged() string {
	b.jvm.mu.Lock()
	defer b.jvm.mu.Unlock()
	return b.log
}

func (b *build) logsTimes(text string, want int) *build {
	b.t.Helper()
	if got := strings.Count(b.logged(), text); got != want {
		b.t.Fatalf("%q is in the log %d times, want %d", text, got, want)
	}
	return b
}

func (b *build) goesOn() *build {
	b.t.Helper()
	b.jvm.mu.Lock()
	outcome := b.outcome
	b.jvm.mu.Unlock()
	if outcome != nil {
		b.t.Fatalf("the build has ended: %+v", outcome)
	}
	return b
}

func (b *build) end() event {
	b.t.Helper()
	b.await("end", func() bool { return b.outcome != nil })
	return *b.outcome
}

func (b *build) returns(want string) *build {
	b.t.Helper()
	if e := b.end(); e.Error != "" || e.Value != b.Names(want) {
		b.t.Fatalf("the build gave %q %s, want %q", e.Value, e.Error, b.Names(want))
	}
	return b
}

func (b *build) fails(beginning string, pieces ...string) *build {
	b.t.Helper()
	e := b.end()
	if !strings.HasPrefix(e.Error, b.Names(beginning)) {
		b.t.Fatalf("the build gave %q %s, want the failure %q", e.Value, e.Error, beginning)
	}
	for _, piece := range pieces {
		if !strings.Contains(e.Error, piece) {
			b.t.Fatalf("the failure %q lacks %q", e.Error, piece)
		}
	}
	return b
}

// example returns the first pipeline under a heading of the library's guide.
func (c *cell) example(heading string) string {
	guide, err := os.ReadFile("../docs/guides/jenkins-library.md")
	mitetest.Check(c.t, err)
	_, example, _ := strings.Cut(string(guide), heading)
	_, example, _ = strings.Cut(example, "```groovy\n")
	example, _, _ = strings.Cut(example, "```")
	return example
}

// run returns the id of the cell's newest run.
func (c *cell) run() string { return c.Runs(c.Payments)[0].Id }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}
