//go:build !linux

package supervise

import (
	"os"
	"syscall"
)

// Without subreapers, the tree is the command's process group.

func executable() (string, error) { return os.Executable() }

func commandAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func adoptDescendants() (*tree, error) { return &tree{}, nil }

func (t *tree) signal(sig syscall.Signal) { t.signalGroup(sig) }

func (t *tree) killAllButGuards() { t.signalGroup(syscall.SIGKILL) }

func (t *tree) markReached(audience, ...syscall.Signal) { t.reached = map[int]bool{t.group: true} }

func (t *tree) terminate(groupToo bool) {
	if groupToo && !t.reached[t.group] {
		t.signalGroup(syscall.SIGTERM)
	}
}

func isGuard(int) bool { return false }

func (t *tree) goneGiven(childless bool) bool { return childless && t.gone() }

func (t *tree) gone() bool { return !t.groupExists() }

func (t *tree) leftovers() []int {
	if t.gone() {
		return nil
	}
	return []int{-t.group}
}
