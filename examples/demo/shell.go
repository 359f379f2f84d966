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
)

const pollEvery = 50 * time.Millisecond

// shell runs the programs in bin, and prints a transcript like a terminal's.
type shell struct {
	env  []string
	jobs []*job

	mu  sync.Mutex // guards out and every job's output
	out io.Writer
}

func newShell(out io.Writer) *shell {
	// The user's own settings could point the demo at a real cluster.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "VARROA_") })
	return &shell{env: env, out: out}
}

func (s *shell) say(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(s.out, format+"\n", args...)
}

// job is a command that was started.
type job struct {
	shell *shell
	line  string
	// prefix tells its lines from those of other jobs.
	prefix string
	cmd    *exec.Cmd
	stdin  io.Closer
	done   chan struct{}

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
			fmt.Fprint(j.shell.out, j.prefix, line)
			j.printed += len(line)
		}
	}
	return len(p), nil
}

func (s *shell) command(ctx context.Context, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join("bin", argv[0]), argv[1:]...)
	cmd.Env = s.env
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 15 * time.Second
	return cmd
}

// start prints a command and starts it. With a label it is shown as a background job.
func (s *shell) start(ctx context.Context, label string, argv ...string) (*job, error) {
	// Only close stops a job, because the order matters.
	j := &job{shell: s, line: commandLine(argv), cmd: s.command(context.WithoutCancel(ctx), argv), done: make(chan struct{})}
	if label == "" {
		s.say("$ %s", j.line)
	} else {
		s.say("$ %s &", j.line)
		j.prefix = "[" + label + "] "
	}
	j.cmd.Stdout, j.cmd.Stderr = j, j
	// In a session of its own, a job cannot take the terminal away from the demo.
	j.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var err error
	if j.stdin, err = j.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := j.cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w; run make demo in the root of the repository", err)
	}
	go func() {
		_ = j.cmd.Wait() // wait reads the state.
		close(j.done)
	}()
	s.jobs = append(s.jobs, j)
	return j, nil
}

// run runs varroactl to its end, and checks its exit status and that it printed each text.
func (s *shell) run(ctx context.Context, args []string, status int, texts ...string) error {
	j, err := s.start(ctx, "", append([]string{"varroactl"}, args...)...)
	if err != nil {
		return err
	}
	if err := j.wait(ctx, status); err != nil {
		return err
	}
	if status != 0 {
		s.say("(exit status %d)", status)
	}
	for _, text := range texts {
		if _, err := j.expect(ctx, regexp.QuoteMeta(text)); err != nil {
			return err
		}
	}
	return nil
}

// close stops what still runs, the latest first, so that locks are released before the cluster goes.
func (s *shell) close() {
	for _, j := range slices.Backward(s.jobs) {
		j.stdin.Close()
		_ = j.cmd.Process.Signal(syscall.SIGTERM) // Most have ended.
		select {
		case <-j.done:
		case <-time.After(j.cmd.WaitDelay):
			_ = j.cmd.Process.Kill()
			<-j.done
		}
	}
}

// wait waits for the job's end, and checks its exit status; -1 means that a signal killed it.
func (j *job) wait(ctx context.Context, status int) error {
	select {
	case <-ctx.Done():
		return fmt.Errorf("%s did not end: %w", j.line, context.Cause(ctx))
	case <-j.done:
	}
	if j.cmd.ProcessState.ExitCode() != status {
		return fmt.Errorf("%s ended with %s, not exit status %d", j.line, j.cmd.ProcessState, status)
	}
	return nil
}

func (j *job) ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// expect waits until the job has printed a match of pattern, and returns its last group.
func (j *job) expect(ctx context.Context, pattern string) (string, error) {
	re := regexp.MustCompile(pattern)
	var match []string
	err := until(ctx, func() (bool, error) {
		ended := j.ended()
		j.shell.mu.Lock()
		defer j.shell.mu.Unlock()
		if match = re.FindStringSubmatch(string(j.output)); match == nil && ended {
			return false, errors.New("it has ended")
		}
		return match != nil, nil
	})
	if err != nil {
		return "", fmt.Errorf("%s did not print %q: %w", j.line, pattern, err)
	}
	return match[len(match)-1], nil
}

// until polls a condition until it holds or fails.
func until(ctx context.Context, holds func() (bool, error)) error {
	for {
		if ok, err := holds(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollEvery):
		}
	}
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
