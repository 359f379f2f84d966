package dev

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// defaultDataDir returns a place that outlasts a reboot, or "" if the user has no home.
func defaultDataDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "varroa", "dev")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".local", "state", "varroa", "dev")
}

// lockDataDir creates dir and claims it until the result is closed. The kernel holds the claim,
// so a crash leaves nothing to clean up.
func lockDataDir(dir string) (io.Closer, error) {
	unusable := func(err error) error {
		if inner, ok := errors.AsType[*os.PathError](err); ok {
			err = inner.Err
		}
		return fmt.Errorf("cannot use %q as the data directory: %w; choose another with --data-dir", dir, err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, unusable(err)
	}
	f, err := os.OpenFile(filepath.Join(dir, "dev.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, unusable(err)
	}
	err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		defer f.Close()
		return nil, fmt.Errorf("the data directory %q is in use by another varroad dev%s; stop that one, or give this one its own --data-dir and --port", dir, holder(f))
	}
	if err == nil {
		err = f.Truncate(0)
	}
	if err == nil {
		_, err = fmt.Fprintln(f, os.Getpid())
	}
	if err != nil {
		f.Close()
		return nil, unusable(err)
	}
	return f, nil
}

// holder returns the pid in a lock file, ready to go into a message, or "" if it has none yet.
func holder(lock io.Reader) string {
	var pid int
	if _, err := fmt.Fscan(lock, &pid); err != nil {
		return ""
	}
	return fmt.Sprintf(" (pid %d)", pid)
}

// openLog opens a log for appending. One that has grown large first replaces the one before it.
func openLog(path string) (*os.File, error) {
	const large = 16 << 20
	if info, err := os.Stat(path); err == nil && info.Size() > large {
		if err := os.Rename(path, path+".1"); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// logTail returns the last lines of a log, indented, or "" if it cannot be read.
func logTail(path string) string {
	const window, most = 4096, 3
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return ""
	}
	data, _ := io.ReadAll(io.NewSectionReader(f, max(info.Size()-window, 0), window))
	lines := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	var tail strings.Builder
	for _, line := range lines[max(len(lines)-most, 0):] {
		tail.WriteString("\n    " + printable(line))
	}
	return tail.String()
}

// printable returns s as it is, or quoted if a terminal would act on any of it.
func printable(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return r == '\ufffd' || r != '\t' && !strconv.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}
