package testcluster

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

// programs builds the programs at most once in each test process.
var programs = sync.OnceValues(build)

// Binary returns the path of varroad or varroactl, built from this checkout.
func Binary(t testing.TB, name string) string {
	t.Helper()
	dir, err := programs()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name)
}

// build always uses one directory, so that the go command skips the link when nothing has changed.
func build() (dir string, err error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	// The test cache watches only what this process reads, and would otherwise repeat a pass after
	// the programs have changed.
	for _, sources := range []string{"client", "cmd", "internal", "rpc"} {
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
	cmd := exec.Command("go", "build", "-o", dir, "./cmd/...")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the programs: %w\n%s", err, output)
	}
	return dir, nil
}
