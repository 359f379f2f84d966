package supervise

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// StartError says why a command could not be started.
type StartError struct {
	Name string
	Err  error
}

func (e *StartError) Error() string { return fmt.Sprintf("cannot run %q: %v", e.Name, e.Err) }

func (e *StartError) Unwrap() error { return e.Err }

// Status returns what a shell would exit with: 127 if something is missing, and otherwise 126.
func (e *StartError) Status() int {
	if errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist) {
		return 127
	}
	return 126
}

// Find returns the file that a shell would run for a command's name, or a [*StartError].
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil || errors.Is(err, exec.ErrDot) { // the user put "." in PATH, and typed the name
		return path, nil
	}
	if errors.Is(err, exec.ErrNotFound) && !strings.Contains(name, "/") {
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
				return "", &StartError{Name: filepath.Join(dir, name), Err: fs.ErrPermission}
			}
		}
	}
	for errors.Unwrap(err) != nil { // the outer layers repeat the name
		err = errors.Unwrap(err)
	}
	return "", &StartError{Name: name, Err: err}
}

// isText tells a script from a program for another machine.
func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	head := make([]byte, 128)
	n, _ := file.Read(head)
	firstLine, _, _ := bytes.Cut(head[:n], []byte("\n"))
	return !bytes.Contains(firstLine, []byte{0})
}
