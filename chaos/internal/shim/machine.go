//go:build linux

package shim

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	dirVariable    = "CHAOS_MACHINE"
	sourceVariable = "CHAOS_SOURCE"
)

// Environment returns the variables that put a node on this machine. Its connections come from
// the source address.
func (d Dir) Environment(source netip.Addr) []string {
	return []string{dirVariable + "=" + string(d), sourceVariable + "=" + source.String()}
}

// Op is a kind of change to the disk.
type Op string

// The kinds of change.
const (
	Write    Op = "write"    // Length bytes at Offset, or at the file's position if that is -1
	Truncate Op = "truncate" // to Offset
	Allocate Op = "allocate" // Length bytes at Offset
	Sync     Op = "sync"
	Create   Op = "create"
	Rename   Op = "rename" // to Target
)

// Call is a system call on FD or, if that is -1, on Path.
type Call struct {
	Op             Op
	FD             int
	Path, Target   string
	Offset, Length int64
}

// Machine is the shim's side within a node.
type Machine struct {
	dir    Dir
	panel  *Panel
	source netip.Addr
	// inodes holds a mutex for each file, so that a sync covers exactly the changes before it.
	inodes sync.Map
}

// FromEnvironment opens the machine that Environment described.
func FromEnvironment() (*Machine, error) {
	dir := Dir(os.Getenv(dirVariable))
	source, err := netip.ParseAddr(os.Getenv(sourceVariable))
	if dir == "" || err != nil {
		return nil, errors.New("this varroad runs only under the chaos suite")
	}
	panel, err := dir.OpenPanel()
	return &Machine{dir: dir, panel: panel, source: source}, err
}

// Skew returns the seconds to add to the wall clock.
func (m *Machine) Skew() int64 {
	skew := m.panel.Skew.Load()
	if skew != 0 {
		m.panel.SkewedReads.Add(1)
	}
	return skew
}

// BindSource gives a socket the node's own address, by which a proxy knows who is calling.
func (m *Machine) BindSource(fd int) {
	_ = syscall.Bind(fd, &syscall.SockaddrInet4{Addr: m.source.As4()}) // fails if it is not IPv4
}

// Statfs corrects the free space that the real disk reported.
func (m *Machine) Statfs(path string, stat *syscall.Statfs_t) {
	if capacity := m.panel.Capacity.Load(); capacity != 0 && m.holds(path) {
		m.panel.Shortages.Add(1)
		stat.Bavail = uint64(max(0, capacity-m.dir.Usage())) / uint64(stat.Bsize)
		stat.Bfree = stat.Bavail
	}
}

// Usage adds up the sizes of the node's files.
func (d Dir) Usage() (bytes int64) {
	d.walk(func(_ string, info fs.FileInfo) {
		if !info.IsDir() {
			bytes += info.Size()
		}
	})
	return bytes
}

// walk visits the node's files and directories, but for those that go meanwhile.
func (d Dir) walk(visit func(path string, info fs.FileInfo)) {
	_ = filepath.Walk(d.Data(), func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			visit(path, info)
		}
		return nil
	})
}

func (m *Machine) holds(path string) bool { return strings.HasPrefix(path+"/", m.dir.Data()+"/") }

// Disk makes a call by way of do, unless a fault prevents it.
func (m *Machine) Disk(call Call, do func() error) error {
	handle := call.Path // reaches the file even if it is renamed or removed
	if call.FD >= 0 {
		var stat syscall.Stat_t
		if syscall.Fstat(call.FD, &stat) != nil || stat.Mode&syscall.S_IFMT == syscall.S_IFSOCK {
			return do()
		}
		handle = "/proc/self/fd/" + strconv.Itoa(call.FD)
		call.Path, _ = os.Readlink(handle)
	}
	if !m.holds(call.Path) {
		return do()
	}
	m.springTrap()
	if m.panel.Hung.Load() {
		for m.panel.HungCalls.Add(1); m.panel.Hung.Load(); {
			time.Sleep(5 * time.Millisecond)
		}
	}
	switch call.Op {
	case Create, Rename:
		return m.changeName(call, do)
	case Sync:
		return m.sync(call, handle, do)
	default:
		return m.changeContent(call, handle, do)
	}
}

// springTrap knows the work by the stack, because a snapshot that is taken and one that is
// received go to the same files.
func (m *Machine) springTrap() {
	trap := Trap(m.panel.Trap.Load())
	if trap == NoTrap {
		return
	}
	stack := string(debug.Stack())
	inside := strings.Contains(stack, "raft.(*Raft).takeSnapshot(")
	if trap == InInstall {
		inside = strings.Contains(stack, "raft.(*Raft).installSnapshot(") || strings.Contains(stack, "raft.fsmRestoreAndMeasure(")
	}
	if inside && m.panel.Fuse.Add(-1) == 0 {
		must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
}

func (m *Machine) lacksRoom(growth int64) bool {
	capacity := m.panel.Capacity.Load()
	if capacity == 0 || growth <= 0 || m.dir.Usage()+growth <= capacity {
		return false
	}
	m.panel.Refusals.Add(1)
	return true
}

func (m *Machine) lock(inode uint64) (unlock func()) {
	value, _ := m.inodes.LoadOrStore(inode, new(sync.Mutex))
	mu, _ := value.(*sync.Mutex)
	mu.Lock()
	return mu.Unlock
}

func inodeOf(info fs.FileInfo) uint64 {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return stat.Ino
}

func (m *Machine) changeContent(call Call, handle string, do func() error) error {
	info, err := os.Stat(handle)
	if err != nil {
		return do()
	}
	inode := inodeOf(info)
	defer m.lock(inode)()
	if info, err = os.Stat(handle); err != nil {
		return do()
	}
	if call.Offset < 0 {
		call.Offset, err = syscall.Seek(call.FD, 0, io.SeekCurrent)
		must(err)
	}
	if m.lacksRoom(call.Offset + call.Length - info.Size()) {
		return syscall.ENOSPC
	}
	change := undo{Size: info.Size(), Offset: call.Offset}
	switch call.Op {
	case Write:
		change.Old = make([]byte, call.Length)
	case Truncate:
		change.Old = make([]byte, max(0, info.Size()-call.Offset))
	default:
	}
	if len(change.Old) > 0 && call.Offset < info.Size() {
		f, err := os.Open(handle)
		must(err)
		if _, err := f.ReadAt(change.Old, call.Offset); !errors.Is(err, io.EOF) {
			must(err)
		}
		must(f.Close())
	}
	must(m.dir.record(inode, change))
	return do()
}

func (m *Machine) changeName(call Call, do func() error) error {
	parent, err := os.Stat(filepath.Dir(call.Path))
	if err != nil {
		return do()
	}
	defer m.lock(inodeOf(parent))()
	if call.Op == Rename {
		if filepath.Dir(call.Target) != filepath.Dir(call.Path) {
			must(errors.New("a rename from one directory to another is not modelled"))
		}
		must(m.dir.recordRename(inodeOf(parent), call.Path, call.Target))
		if filepath.Base(call.Target) == "state.db" {
			m.panel.Installs.Add(1)
		}
		return do()
	}
	if m.lacksRoom(1) {
		return syscall.ENOSPC
	}
	if err := do(); err != nil {
		return err
	}
	if created, err := os.Stat(call.Path); err == nil {
		must(m.dir.recordCreate(inodeOf(parent), inodeOf(created), call.Path))
	}
	return nil
}

func (m *Machine) sync(call Call, handle string, do func() error) error {
	info, err := os.Stat(handle)
	must(err)
	unlock := m.lock(inodeOf(info))
	if err = do(); err == nil {
		must(m.dir.forget(inodeOf(info)))
	}
	unlock()
	// On ext4, XFS and Btrfs the sync of a new file saves its name too, and Raft relies on that.
	if err == nil && !info.IsDir() && os.Remove(m.dir.newMark(inodeOf(info))) == nil {
		if parent, err := os.Stat(filepath.Dir(call.Path)); err == nil {
			defer m.lock(inodeOf(parent))()
			must(m.dir.forget(inodeOf(parent)))
		}
	}
	return err
}

// must stops the node: with a journal that is incomplete, a power loss would prove nothing.
func must(err error) {
	if err != nil {
		panic(fmt.Errorf("the chaos shim failed: %w", err))
	}
}
