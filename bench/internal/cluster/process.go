// Package cluster runs three processes of the recorder or of etcd, on loopback addresses of their
// own, and puts load on them. It needs Linux, and writes only under the directory that it is given.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/internal/cli/load"
)

// Patience bounds each wait for a cluster.
const Patience = 2 * time.Minute

// Config says what to run.
type Config struct {
	Binary string
	// Dir is where the cluster makes its own directory.
	Dir string
	// GOGC is left to the server if it is 0.
	GOGC  int
	Flags []string
}

// Cluster is what the recorder and etcd have in common.
type Cluster interface {
	Nodes() []*Node
	// Start starts the nodes that are not running.
	Start() error
	// Settle waits until every running node has caught up, and returns the leader.
	Settle(ctx context.Context) (*Node, error)
	// Load measures a workload, with so many clients shared among its workers.
	Load(ctx context.Context, workload load.Workload, workers, clients int, plan load.Plan) (load.Result, error)
	// Probe measures the cycles of one worker that outlives a leader.
	Probe(ctx context.Context, plan load.Plan) (load.Result, error)
	// Fill leaves so many locks held.
	Fill(ctx context.Context, locks int) error
	// Held counts the locks that are held or waited for.
	Held(ctx context.Context) (int, error)
	// Close kills the nodes and deletes their data. It keeps the logs if asked to.
	Close(keepLogs bool) error
}

// Node is one server process.
type Node struct {
	Name string

	cfg      Config
	dir      string
	host     string
	port     int // the first of four
	args     []string
	profiles string // the address that serves /debug/pprof

	cmd      *exec.Cmd
	exited   chan struct{}
	meant    bool // to exit
	logStart int64
}

type group struct {
	dir   string
	nodes []*Node
}

func newGroup(cfg Config) (group, error) {
	dir, err := os.MkdirTemp(cfg.Dir, "cluster-")
	if err != nil {
		return group{}, err
	}
	g := group{dir: dir}
	for _, name := range []string{"n1", "n2", "n3"} {
		n := &Node{Name: name, cfg: cfg, dir: filepath.Join(dir, name)}
		if err := n.findAddress(); err != nil {
			return group{}, errors.Join(err, g.Close(false))
		}
		g.nodes = append(g.nodes, n)
	}
	return g, nil
}

// findAddress picks an IP for this node alone, so that nobody takes its ports while it is down.
func (n *Node) findAddress() (err error) {
	taken := func(offset int) bool {
		var listener net.Listener
		if listener, err = net.Listen("tcp", n.address(offset)); err == nil {
			err = listener.Close()
		}
		return err != nil
	}
	for range 100 {
		n.host, n.port = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250)), 10000+rand.N(20000)
		if !slices.ContainsFunc([]int{0, 1, 2, 3}, taken) {
			return nil
		}
	}
	return fmt.Errorf("find free ports on loopback: %w", err)
}

func (n *Node) address(offset int) string {
	return net.JoinHostPort(n.host, strconv.Itoa(n.port+offset))
}

func (g group) Nodes() []*Node { return g.nodes }

func (g group) addresses(offset int) (all []string) {
	for _, n := range g.nodes {
		all = append(all, n.address(offset))
	}
	return all
}

// Start starts the nodes that are not running.
func (g group) Start() error {
	for _, n := range g.nodes {
		if !n.running() {
			if err := n.Start(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Signal signals every node.
func (g group) Signal(signal syscall.Signal) {
	for _, n := range g.nodes {
		if n.running() {
			_ = n.cmd.Process.Signal(signal) // a node that has just died is noticed later
		}
	}
}

// Kill kills every node, and keeps its data.
func (g group) Kill() {
	g.Signal(syscall.SIGKILL)
	for _, n := range g.nodes {
		if n.meant = true; n.cmd != nil {
			<-n.exited
		}
	}
}

func (g group) Close(keepLogs bool) error {
	// A cluster that lost a node goes on, and faster, so its figures would be wrong.
	err := g.crashed()
	g.Kill()
	if !keepLogs && err == nil {
		return os.RemoveAll(g.dir)
	}
	for _, n := range g.nodes {
		err = errors.Join(err, os.RemoveAll(n.dir))
	}
	return errors.Join(err, fmt.Errorf("the nodes' logs are in %s", g.dir))
}

func (g group) crashed() error {
	for _, n := range g.nodes {
		if n.cmd != nil && !n.meant && !n.running() {
			return fmt.Errorf("%s stopped by itself: %s", n.Name, n.cmd.ProcessState)
		}
	}
	return nil
}

// Await polls check until it returns nil, a node crashes, or patience runs out.
func (g group) Await(ctx context.Context, check func(context.Context) error) error {
	for giveUp := time.Now().Add(Patience); ; {
		err := check(ctx)
		if crash := g.crashed(); err == nil || crash != nil {
			return crash
		}
		if time.Now().After(giveUp) {
			return fmt.Errorf("after %s: %w", Patience, err)
		}
		if err := load.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

func (n *Node) logPath() string { return n.dir + ".log" }

// Start starts the process, and does not wait for it to be ready.
func (n *Node) Start() error {
	log, err := os.OpenFile(n.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return err
	}
	cmd := exec.Command(n.cfg.Binary, slices.Concat(n.args, n.cfg.Flags)...)
	// Nothing is inherited, so that no stray variable tunes one side.
	if cmd.Env = []string{}; n.cfg.GOGC != 0 {
		cmd.Env = []string{"GOGC=" + strconv.Itoa(n.cfg.GOGC)}
	}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	n.cmd, n.exited, n.meant, n.logStart = cmd, exited, false, info.Size()
	go func() {
		_ = cmd.Wait() // ProcessState has the status
		close(exited)
	}()
	return nil
}

func (n *Node) running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.cmd != nil
	}
}

// Stop signals the process and waits for its end, which must be clean unless the signal is SIGKILL.
func (n *Node) Stop(ctx context.Context, signal syscall.Signal) error {
	n.meant = true
	if err := n.cmd.Process.Signal(signal); err != nil {
		return fmt.Errorf("signal %s: %w", n.Name, err)
	}
	select {
	case <-n.exited:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(Patience):
		return fmt.Errorf("%s did not exit within %s", n.Name, Patience)
	}
	if signal != syscall.SIGKILL && !n.cmd.ProcessState.Success() {
		return fmt.Errorf("%s ended with %s", n.Name, n.cmd.ProcessState)
	}
	return nil
}

// ProfileURL returns where the node serves a CPU profile of so many seconds.
func (n *Node) ProfileURL(seconds int) string {
	return fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", n.profiles, seconds)
}

// Usage is what a node takes up, in MiB.
type Usage struct {
	RSS float64 `json:"rss_mib"`
	// Anonymous leaves out mapped files, whose pages the kernel can take back.
	Anonymous float64 `json:"anonymous_mib"`
	Disk      float64 `json:"disk_mib"`
}

// Usage measures a running node.
func (n *Node) Usage() (u Usage, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.cmd.Process.Pid))
	if err != nil {
		return u, err
	}
	for key, value := range map[string]*float64{"VmRSS:": &u.RSS, "RssAnon:": &u.Anonymous} {
		_, rest, _ := strings.Cut(string(status), key)
		if _, err := fmt.Sscan(rest, value); err != nil {
			return u, fmt.Errorf("read %s of %s: %w", key, n.Name, err)
		}
		*value /= 1024
	}
	err = filepath.WalkDir(n.dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Lstat(path, &stat)
		}
		u.Disk += float64(stat.Blocks) * 512 / (1 << 20)
		if errors.Is(err, fs.ErrNotExist) { // an old snapshot or segment
			return nil
		}
		return err
	})
	return u, err
}

// Follower returns a node other than the leader.
func Follower(c Cluster, leader *Node) *Node {
	nodes := c.Nodes()
	return nodes[(slices.Index(nodes, leader)+1)%len(nodes)]
}
