package supervise

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// selfLink works even if the program's file was replaced during the wait for the lock.
const selfLink = "/proc/self/exe"

func executable() (string, error) { return selfLink, nil }

func commandAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// adoptDescendants makes this process the parent of its orphaned descendants, so that none can
// slip away by forking twice.
func adoptDescendants() (*tree, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	t := &tree{}
	if hasChildren() {
		spared := map[int]bool{}
		for _, p := range t.members() {
			spared[p.pid] = true
		}
		t.spared = spared
	}
	return t, nil
}

func hasChildren() bool {
	var info unix.Siginfo
	return !errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
}

// signal sends sig once to each process.
func (t *tree) signal(sig syscall.Signal) {
	if sig == syscall.SIGKILL {
		t.signalGroup(sig) // reading /proc takes a while on a large machine
	}
	t.signalExcept(sig, t.members(), nil)
}

// killAllButGuards leaves the guards of nested holders alive, so that they can release their locks.
func (t *tree) killAllButGuards() {
	t.signalGroup(syscall.SIGKILL)
	members, guards := t.members(), map[int]bool{}
	for _, p := range members {
		guards[p.pid] = p.isGuard()
	}
	t.signalExcept(syscall.SIGKILL, members, guards)
}

// markReached notes that an audience gets one of the signals. It does not reach a process that ignores them all.
func (t *tree) markReached(to audience, signals ...syscall.Signal) {
	if t.reached == nil {
		t.reached = map[int]bool{}
	}
	for _, p := range t.members() {
		addressed := to == wholeTree || p.group == t.group
		t.reached[p.pid] = t.reached[p.pid] || addressed && slices.ContainsFunc(signals, p.heeds)
	}
}

// terminate sends TERM to each process that has not been told to end, with or without the command's own group. It
// leaves out what such a process has started since, in order to clean up, and what a nested holder will tell.
func (t *tree) terminate(groupToo bool) {
	members, nested, told, except := t.members(), map[int]bool{}, map[int]bool{}, map[int]bool{}
	for _, p := range members { // parents come first
		reached, known := t.reached[p.pid]
		nested[p.pid] = nested[p.parent] || p.isGuard()
		told[p.pid] = reached || !known && told[p.parent]
		except[p.pid] = nested[p.pid] || told[p.pid] || !groupToo && p.group == t.group
	}
	t.signalExcept(syscall.SIGTERM, members, except)
}

// signalExcept signals whole groups where it can, because no fork escapes a group's signal.
func (t *tree) signalExcept(sig syscall.Signal, members []process, except map[int]bool) {
	split := map[int]bool{}
	for _, p := range members {
		split[p.group] = split[p.group] || except[p.pid]
	}
	if !split[t.group] {
		t.signalGroup(sig)
	}
	session, _ := unix.Getsid(0)
	signalled := map[int]bool{t.group: !split[t.group]}
	for _, p := range members {
		switch {
		case except[p.pid], signalled[p.group]:
		case p.session != session && p.group > 1 && !split[p.group]:
			// All of another session descends from the command.
			signalled[p.group] = true
			_ = syscall.Kill(-p.group, sig)
		default:
			_ = syscall.Kill(p.pid, sig)
		}
	}
}

// goneGiven reports whether all are dead, to a caller that reaps them. A subreaper without
// children has no descendants.
func (t *tree) goneGiven(childless bool) bool { return childless }

// gone reaps the dead, and reports whether that was all of them.
func (t *tree) gone() bool {
	members := t.members()
	for _, p := range members {
		_, _ = syscall.Wait4(p.pid, nil, syscall.WNOHANG, nil)
	}
	// The kernel's word is better than a list that was read while processes came and went.
	return !hasChildren() || len(t.spared) > 0 && len(members) == 0
}

// leftovers returns the descendants that have not left this session, as targets for kill(2). That takes in more than
// the command's group, since timeout(1) and a shell with job control put a step in a group of its own.
func (t *tree) leftovers() (targets []int) {
	session, _ := unix.Getsid(0)
	living, dead := false, false // in the command's group
	for _, p := range t.members() {
		switch defunct := p.defunct(); {
		case p.group == t.group:
			living, dead = living || !defunct, dead || defunct
		case p.session == session && !defunct:
			targets = append(targets, p.pid)
		}
	}
	// The list can miss a process that forks and exits, so ask the kernel too. But it counts the dead, and a daemon
	// may never reap a child that it left in the group.
	if living || !dead && t.groupExists() {
		targets = append(targets, -t.group)
	}
	return targets
}

type process struct {
	pid, parent, group, session int
	name                        string
	zombie                      bool
	ignored                     uint64 // a bit for each signal
}

func (p process) heeds(sig syscall.Signal) bool { return p.ignored&(1<<(sig-1)) == 0 }

// isGuard looks at the name first, since reading a command line waits for a process that hangs in a page fault.
func (p process) isGuard() bool {
	if p.name != filepath.Base(selfLink) {
		return false
	}
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/cmdline")
	return bytes.HasPrefix(line, []byte(guardName+"\x00"))
}

func isGuard(pid int) bool {
	p, ok := readProcess(pid)
	return ok && p.isGuard()
}

// defunct reports whether all threads of a process have ended.
func (p process) defunct() bool {
	if !p.zombie {
		return false
	}
	threads, _ := os.ReadDir("/proc/" + strconv.Itoa(p.pid) + "/task")
	return len(threads) <= 1
}

// members lists the descendants of this process. Zombies count: their other threads may live.
func (t *tree) members() []process {
	entries, _ := os.ReadDir("/proc")
	children := map[int][]process{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || t.spared[pid] {
			continue
		}
		if p, ok := readProcess(pid); ok {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	self := os.Getpid()
	found := children[self]
	delete(children, self)
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
		delete(children, found[i].pid)
	}
	return found
}

func readProcess(pid int) (process, bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // it may have gone
	return parseStat(pid, stat)
}

// parseStat reads "pid (name) state parent group session ...". The name may hold any bytes.
func parseStat(pid int, stat []byte) (process, bool) {
	const ignoredField = 30 // counted from the state
	end := bytes.LastIndexByte(stat, ')')
	_, name, _ := bytes.Cut(stat[:max(end, 0)], []byte("("))
	p, rest := process{pid: pid, name: string(name)}, string(stat[end+1:])
	var state string
	_, err := fmt.Sscan(rest, &state, &p.parent, &p.group, &p.session)
	p.zombie = state == "Z"
	if fields := strings.Fields(rest); len(fields) > ignoredField {
		p.ignored, _ = strconv.ParseUint(fields[ignoredField], 10, 64)
	}
	return p, err == nil
}
