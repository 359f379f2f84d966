package dev

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/internal/pki"
)

const (
	pollEvery    = 100 * time.Millisecond
	startupLimit = time.Minute
	// firstPause leaves time to see the cluster carry on without a node. The pause doubles, up to
	// longestPause, while the node keeps dying before it is ready.
	firstPause   = 3 * time.Second
	longestPause = time.Minute
	// stopGrace is how long a node has to stop by itself.
	stopGrace = 10 * time.Second
)

// cluster supervises the nodes. One goroutine owns it.
type cluster struct {
	dataDir string
	nodes   []*node
	exits   chan exit
	probes  *http.Client
	out     io.Writer
	pki     pki.Dir // empty without TLS
}

func newCluster(program, dataDir string, port int, out io.Writer) *cluster {
	c := &cluster{
		dataDir: dataDir,
		exits:   make(chan exit, nodeCount),
		probes:  &http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}},
		out:     out,
	}
	var seeds []string
	for i := range nodeCount {
		seeds = append(seeds, loopback(port+i*stride+gossipOffset))
	}
	for i := range nodeCount {
		n := &node{id: "n" + strconv.Itoa(i+1), port: port + i*stride, scheme: "http", security: []string{"--insecure"}}
		n.logPath = filepath.Join(dataDir, n.id+".log")
		n.command = []string{
			program, "recorder", "--id", n.id, "--data-dir", filepath.Join(dataDir, n.id),
			"--listen", loopback(n.port),
			"--bootstrap-expect", strconv.Itoa(nodeCount), "--join", strings.Join(seeds, ","),
		}
		c.nodes = append(c.nodes, n)
	}
	return c
}

func (c *cluster) say(format string, args ...any) {
	fmt.Fprintf(c.out, format+"\n", args...)
}

// run keeps the nodes up until ctx ends. No node is left when it returns.
func (c *cluster) run(ctx context.Context, kill <-chan struct{}) error {
	defer c.stop(kill)
	c.say("Starting three nodes in %s", printable(c.dataDir))
	if err := c.start(ctx); err != nil {
		return err
	}
	if ctx.Err() == nil {
		c.announce()
		c.supervise(ctx)
	}
	c.say("Stopping. The data stays in %s", printable(c.dataDir))
	return nil
}

// start returns once every node is ready or ctx has ended. A node that dies this early would
// only die again, so that is an error.
func (c *cluster) start(ctx context.Context) error {
	for _, n := range c.nodes {
		if err := n.start(c.exits); err != nil {
			return err
		}
	}
	late := time.After(startupLimit)
	for _, n := range c.nodes {
		for !n.probe(ctx, c.probes) {
			select {
			case <-ctx.Done():
				return nil
			case e := <-c.exits:
				e.node.process = nil
				return fmt.Errorf("%s ended while starting (%s); %s", e.node.id, e.state, e.node.lastWords())
			case <-late:
				return fmt.Errorf("%s is not ready after %s; %s", n.id, startupLimit, n.lastWords())
			case <-time.After(pollEvery):
			}
		}
		n.ready = true
	}
	return nil
}

func (c *cluster) announce() {
	var endpoints []string
	for _, n := range c.nodes {
		c.say("  %s  %s  pid %d  log %s", n.id, loopback(n.port), n.process.Pid, printable(n.logPath))
		endpoints = append(endpoints, loopback(n.port))
	}
	if c.nodes[0].port == defaultPort && c.pki == "" {
		c.say("varroactl uses this cluster by default. For other programs:")
	} else {
		c.say("To point varroactl at this cluster:")
	}
	c.say("  export VARROA_ENDPOINTS=%s", strings.Join(endpoints, ","))
	if c.pki != "" {
		c.announceCredentials()
	}
	c.say("The cluster is ready. Ctrl-C stops it.")
}

func (c *cluster) supervise(ctx context.Context) {
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-c.exits:
			c.mourn(e)
		case <-poll.C:
			for _, n := range c.nodes {
				c.tend(ctx, n)
			}
		}
	}
}

func (c *cluster) mourn(e exit) {
	n := e.node
	n.rest()
	why := ""
	if e.state.ExitCode() > 0 {
		why = "; " + n.lastWords()
	}
	c.say("%s (pid %d) ended (%s); restarting it in %s%s", n.id, n.process.Pid, e.state, n.pause, why)
	n.process = nil
}

// rest sets when a node that is down starts again.
func (n *node) rest() {
	if n.ready {
		n.pause = 0
	}
	n.ready = false
	n.pause = min(max(2*n.pause, firstPause), longestPause)
	n.due = time.Now().Add(n.pause)
}

// tend restarts a node that is due, and says when it is back.
func (c *cluster) tend(ctx context.Context, n *node) {
	switch {
	case n.process == nil && time.Now().After(n.due):
		if err := n.start(c.exits); err != nil {
			n.rest()
			c.say("%s; trying again in %s", printable(err.Error()), n.pause)
		}
	case n.process != nil && !n.ready && n.probe(ctx, c.probes):
		n.ready = true
		c.say("%s is ready again, as pid %d", n.id, n.process.Pid)
	}
}

// stop ends every node and waits for it. Killing one loses nothing that it acknowledged.
func (c *cluster) stop(kill <-chan struct{}) {
	c.signal(syscall.SIGTERM)
	c.signal(syscall.SIGCONT) // Someone may have paused one.
	grace := time.After(stopGrace)
	for slices.ContainsFunc(c.nodes, func(n *node) bool { return n.process != nil }) {
		select {
		case e := <-c.exits:
			e.node.process = nil
		case <-grace:
			c.say("Killing the nodes that have not stopped after %s", stopGrace)
			c.signal(syscall.SIGKILL)
		case <-kill:
			kill = nil
			c.signal(syscall.SIGKILL)
		}
	}
}

func (c *cluster) signal(s syscall.Signal) {
	for _, n := range c.nodes {
		n.signal(s)
	}
}
