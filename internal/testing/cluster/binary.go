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
	"varroad":         buildOnce("cmd/varroad"),
	"varroactl":       buildOnce("cmd/varroactl"),
	"varroa-operator": buildOnce("internal/operator/cmd/varroa-operator"),
}

// sourceDirs are the folders that the programs are built from.
var sourceDirs = []string{"client", "cmd", "fence", "fsm", "internal", "raftstore", "rpc"}

// Binary returns the path of one of the programs, built from this checkout.
func Binary(t testing.TB, name string) string {
	t.Helper()
	path, err := programs[name]()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func buildOnce(pkg string) func() (string, error) {
	return sync.OnceValues(func() (string, error) { return build(pkg) })
}

// build always writes to bin/test, so that the go command skips the link when nothing has changed.
func build(pkg string) (path string, err error) {
	root, err := checkout()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", "test")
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
	// Debug information slows the link. With cgo, which the race detector turns on, all would be compiled again.
	cmd := exec.Command("go", "build", "-ldflags=-w", "-o", dir)
	cmd.Dir = filepath.Join(root, pkg)
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return filepath.Join(dir, filepath.Base(pkg)), nil
}

// checkout returns the folder of the main module, whichever module is under test.
var checkout = sync.OnceValues(func() (string, error) {
	output, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/varroa-fleet/recorder").Output()
	if err != nil {
		return "", fmt.Errorf("find the main module: %w", err)
	}
	root := strings.TrimSpace(string(output))
	// The test cache watches only what this process reads. Reading the programs' folders keeps it from repeating a
	// pass after their sources have changed.
	for _, dir := range sourceDirs {
		err := filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			return "", err
		}
	}
	return root, nil
})
