package mitetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// Exec runs the mite as varroad instead, with more variables and flags, and waits until it answers.
// Stop then sends SIGTERM, and expects a clean exit. It returns a reader of the log.
func (m *Mite) Exec(variables []string, flags ...string) (log func() string) {
	m.t.Helper()
	output, err := os.Create(filepath.Join(m.t.TempDir(), "mite.log"))
	Check(m.t, err)
	defer func() { _ = output.Close() }()
	log = func() string {
		text, _ := os.ReadFile(output.Name())
		return string(text)
	}
	cmd := exec.Command(cluster.Binary(m.t, "varroad"), append([]string{
		"mite", "--cell", m.Config.Cell, "--instance", m.Config.Instance, "--listen", m.Config.Listen,
		"--token-file", m.Config.TokenFile, "--endpoints", m.endpoint,
	}, flags...)...)
	cmd.Env, cmd.Stderr = append(cluster.Environ(), variables...), output
	Check(m.t, cmd.Start())
	m.stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := cmd.Wait(); err != nil {
			m.t.Errorf("the mite ended with %v", err)
		}
		if m.t.Failed() {
			m.t.Logf("the mite's log:\n%s", log())
		}
	})
	m.t.Cleanup(m.Stop)
	AwaitHealth(m.t, m.URL())
	return log
}
