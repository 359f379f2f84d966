package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// programs builds each program at most once in each test process.
var programs = map[string]func() (string, error){
	"varroad":         sync.OnceValues(func() (string, error) { return build("varroad") }),
	"varroactl":       sync.OnceValues(func() (string, error) { return build("varroactl") }),
	"varroa-operator": sync.OnceValues(func() (string, error) { return build("varroa-operator") }),
}

// Binary returns the path of one of the programs, built from this checkout.
func Binary(t testing.TB, name string) string {
	t.Helper()
	dir, err := programs[name]()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name)
}

// build always uses one directory, so that the go command skips the link when nothing has changed.
func build(name string) (dir string, err error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	// The test cache watches only what this process reads, and would otherwise repeat a pass after
	// the programs have changed.
	for _, sources := range []string{"client", "cmd", "fence", "fsm", "internal", "raftstore", "rpc"} {
		if err := filepath.WalkDir(filepath.Join(root, sources), func(string, fs.DirEntry, error) error { return nil }); err != nil {
			return "", err
		}
	}
	dir = filepath.Join(root, "bin", "test")
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	// Packages are tested in parallel processes.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	cmd := exec.Command("go", "build", "-o", dir, "./cmd/"+name)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return dir, nil
}
