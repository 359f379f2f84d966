package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/testing/process"
)

const (
	pollEvery = 50 * time.Millisecond
	// stopPatience is the time from TERM to KILL.
	stopPatience = 15 * time.Second
)

// shell runs the programs in bin, and prints a transcript like a terminal's. As under sh -e, the first thing that
// fails ends the demo.
type shell struct {
	ctx     context.Context
	dataDir string
	env     []string
	jobs    []*job
	// step starts the message of a failure.
	step string

	mu sync.Mutex // guards stdout and every job's output
}

func newShell(ctx context.Context) *shell {
	// The user's own settings could point the demo at a real cluster.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "VARROA_") })
	dir, err := os.MkdirTemp("", "varroa-demo-")
	s := &shell{ctx: ctx, dataDir: dir, env: env}
	s.check(err)
	return s
}

// exit stops what still runs, the latest first, so that locks are released before the cluster goes. It then ends the
// demo, as a failure unless err is nil.
func (s *shell) exit(err error) {
	for _, j := range slices.Backward(s.jobs) {
		j.stdin.Close()
		j.Signal(syscall.SIGTERM)
		if !j.EndsWithin(stopPatience) {
			j.Kill()
		}
	}
	if err = errors.Join(err, os.RemoveAll(s.dataDir)); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (s *shell) failf(format string, args ...any) { s.exit(fmt.Errorf(s.step+format, args...)) }

func (s *shell) check(err error) {
	if err != nil {
		s.failf("%w", err)
	}
}

func (s *shell) say(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Printf(format+"\n", args...)
}

// job is a command that was started.
type job struct {
	*process.Process
	shell *shell
	line  string
	// prefix tells its lines from those of other jobs.
	prefix string
	stdin  io.Closer

	output  []byte
	printed int
}

// Write keeps the job's output, and prints each line once it is whole.
func (j *job) Write(p []byte) (int, error) {
	j.shell.mu.Lock()
	defer j.shell.mu.Unlock()
	j.output = append(j.output, p...)
	for line := range strings.Lines(string(j.output[j.printed:])) {
		if strings.HasSuffix(line, "\n") {
			fmt.Print(j.prefix, line)
			j.printed += len(line)
		}
	}
	return len(p), nil
}

func (s *shell) command(ctx context.Context, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join("bin", argv[0]), argv[1:]...)
	cmd.Env = s.env
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopPatience
	return cmd
}

// start prints a command and starts it. With a label it is shown as a background job.
func (s *shell) start(label string, argv ...string) *job {
	j := &job{shell: s, line: commandLine(argv)}
	if label == "" {
		s.say("$ %s", j.line)
	} else {
		s.say("$ %s &", j.line)
		j.prefix = "[" + label + "] "
	}
	// Only exit stops a job, because the order matters.
	cmd := s.command(context.WithoutCancel(s.ctx), argv)
	cmd.Stdout, cmd.Stderr = j, j
	// In a session of its own, a job cannot take the terminal away from the demo.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, err := cmd.StdinPipe()
	s.check(err)
	if err := cmd.Start(); err != nil {
		s.failf("%w; run make demo in the root of the repository", err)
	}
	j.Process, j.stdin = process.Watch(cmd), stdin
	s.jobs = append(s.jobs, j)
	return j
}

// run runs varroactl to its end, and checks its exit status and that it printed each text.
func (s *shell) run(args []string, status int, texts ...string) {
	j := s.start("", append([]string{"varroactl"}, args...)...)
	j.wait(status)
	if status != 0 {
		s.say("(exit status %d)", status)
	}
	for _, text := range texts {
		j.expect(regexp.QuoteMeta(text))
	}
}

// wait waits for the job's end, and checks its exit status; -1 means that a signal killed it.
func (j *job) wait(status int) {
	select {
	case <-j.shell.ctx.Done():
		j.shell.failf("%s did not end: %w", j.line, context.Cause(j.shell.ctx))
	case <-j.Exited:
	}
	if j.State().ExitCode() != status {
		j.shell.failf("%s ended with %s, not exit status %d", j.line, j.State(), status)
	}
}

// expect waits until the job has printed a match of pattern, and returns its last group.
func (j *job) expect(pattern string) string {
	re := regexp.MustCompile(pattern)
	var match []string
	err := j.shell.until(func() (bool, error) {
		ended := !j.Running()
		j.shell.mu.Lock()
		defer j.shell.mu.Unlock()
		if match = re.FindStringSubmatch(string(j.output)); match == nil && ended {
			return false, errors.New("it has ended")
		}
		return match != nil, nil
	})
	if err != nil {
		j.shell.failf("%s did not print %q: %w", j.line, pattern, err)
	}
	return match[len(match)-1]
}

// until polls a condition until it holds or fails.
func (s *shell) until(holds func() (bool, error)) error {
	for range pace.Retry(s.ctx, pace.Fixed(pollEvery)) {
		if ok, err := holds(); ok || err != nil {
			return err
		}
	}
	return context.Cause(s.ctx)
}

// commandLine returns argv as one would type it.
func commandLine(argv []string) string {
	plain := regexp.MustCompile(`^[\w./:,=-]+$`)
	words := slices.Clone(argv)
	for i, word := range words {
		if !plain.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
