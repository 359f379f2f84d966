//go:build linux

package cluster

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/network"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	"github.com/varroa-fleet/recorder/internal/testing/process"
)

// Mite is a cell's mite, with the exec driver. It keeps its instance and its state through restarts.
type Mite struct{ *Node }

// Evidence returns the file that the mite's builds know as $CHAOS_EVIDENCE.
func (m Mite) Evidence() process.Log { return process.Log(m.Machine + ".builds") }

// stateDir lies beside the machine's data, so the shim leaves it alone.
func (m Mite) stateDir() string { return filepath.Join(string(m.Machine), "state") }

// RunsDir returns the directory in which each run that the mite has claimed gets a folder.
func (m Mite) RunsDir() string { return filepath.Join(m.stateDir(), "runs") }

// addCells adds the gateways, and a mite for each items file.
func (c *Cluster) addCells() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var gateways []string
	for i := range network.Gateways {
		at := c.Network.Addresses(network.ClientHost(i))
		g, err := c.add("g"+strconv.Itoa(i+1), network.ClientHost(i))
		if err != nil {
			return err
		}
		g.bearer = pki.Request{Kind: certs.Gateway, Name: g.name, Hosts: []string{at.API.Addr().String()}}
		g.arguments = []string{"gateway", "--listen", at.Listen.String(), "--endpoints", strings.Join(c.Endpoints(), ",")}
		c.Gateways, gateways = append(c.Gateways, g), append(gateways, at.API.String())
	}
	for _, cell := range slices.Sorted(maps.Keys(c.Items)) {
		n, err := c.add(cell, network.Mites)
		if err != nil {
			return err
		}
		m, items := Mite{n}, filepath.Join(string(n.Machine), "items.yaml")
		if err := os.WriteFile(items, []byte(c.Items[cell]), 0o600); err != nil {
			return err
		}
		m.bearer = pki.Request{Kind: certs.Cell, Name: cell}
		m.environment = []string{"CHAOS_EVIDENCE=" + string(m.Evidence()), "CHAOS_PROGRAM=" + self}
		m.arguments = []string{
			"mite", "--cell", cell, "--instance", cell + "-pod", "--endpoints", strings.Join(gateways, ","),
			"--listen", "127.0.0.1:0", "--token-file", filepath.Join(string(m.Machine), "token"),
			"--driver", "exec", "--items", items, "--state-dir", m.stateDir(),
		}
		c.Mites = append(c.Mites, m)
		slices.Reverse(gateways) // so that each gateway is some mite's first
	}
	return nil
}

// Freeze stops the mite, and returns the ids of its wardens. They stay valid while it is stopped,
// since it cannot reap them.
func (m Mite) Freeze() (wardens []int, frozen bool) {
	mite := m.Signal(syscall.SIGSTOP)
	for state, _ := Inspect(mite); state != 'T'; state, _ = Inspect(mite) {
		if !Alive(state) {
			return nil, false
		}
		time.Sleep(time.Millisecond)
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if state, parent := Inspect(pid); parent == mite && Alive(state) {
				wardens = append(wardens, pid)
			}
		}
	}
	return wardens, true
}

// KillWith sends SIGKILL to wardens that Freeze has just returned, and then to the mite.
func (m Mite) KillWith(wardens []int) {
	for _, pid := range wardens {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have exited
	}
	Kill(m.Node)
}

// Inspect returns a process's state, as ps shows it, and its parent; or zeros if it has gone.
func Inspect(pid int) (state rune, parent int) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	_, _ = fmt.Sscanf(string(stat[bytes.LastIndexByte(stat, ')')+1:]), " %c %d", &state, &parent)
	return state, parent
}

// Alive reports whether a state is that of a process that has not exited.
func Alive(state rune) bool { return state != 0 && state != 'Z' && state != 'X' }
