package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	"github.com/varroa-fleet/recorder/internal/testing/process"
)

// asReplica makes the test's binary run the service, which spares building it.
const asReplica = "LEADER_EXAMPLE_REPLICA"

func TestMain(m *testing.M) {
	if os.Getenv(asReplica) == "" {
		os.Exit(m.Run())
	}
	go func() {
		// Standard input closes when the test's process ends, even if that is killed.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	main()
}

func TestTheServiceOutlivesFaultsWithNoOperator(t *testing.T) {
	t.Parallel()
	s := newService(t, cluster.Start(t))
	names := []string{"a", "b", "c"}
	for _, name := range names {
		s.start(name)
	}
	leader := s.awaitEntry(0)

	t.Log("kill -9 of the leader")
	leader = s.kill(leader)

	t.Log("a rolling restart of the replicas")
	for _, name := range names {
		s.stop(name)
		s.start(name)
		s.awaitEntry(0)
	}
	// Each replica has stopped once, so the lead has moved.
	s.awaitEntry(leader.token)

	t.Log("a rolling restart of the recorder")
	for _, node := range s.nodes.Nodes {
		node.Stop()
		node.Start()
		s.nodes.WaitReady()
		leader = s.awaitEntry(0)
	}

	t.Log("an outage of the whole recorder")
	for _, node := range s.nodes.Nodes {
		node.Kill()
	}
	cluster.Eventually(t, func() error {
		if token := s.checkTerms(); token != 0 {
			return fmt.Errorf("the leader with token %d is still at work", token)
		}
		return nil
	})
	s.nodes.StartAll()
	s.awaitEntry(leader.token)

	for _, name := range names {
		s.stop(name)
	}
	if token := s.checkTerms(); token != 0 {
		t.Errorf("the term with token %d never ended", token)
	}
	var last entry
	for _, e := range s.entries() {
		if e.token < last.token || e.token == last.token && e.name != last.name {
			t.Fatalf("the ledger has %v after %v", e, last)
		}
		last = e
	}
}

// service is the replicas' processes. They append to one log, which so has their terms in the order of real time.
type service struct {
	t        *testing.T
	nodes    *cluster.Cluster
	ledger   string
	log      process.Log
	replicas map[string]*process.Process
	// killed has the tokens of the terms that could not log their end.
	killed map[uint64]bool
}

func newService(t *testing.T, nodes *cluster.Cluster) *service {
	dir := t.TempDir()
	s := &service{
		t: t, nodes: nodes, ledger: filepath.Join(dir, "ledger"), log: process.Log(filepath.Join(dir, "log")),
		replicas: map[string]*process.Process{}, killed: map[uint64]bool{},
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the replicas logged:\n%s", s.log.Since(0))
		}
	})
	return s
}

func (s *service) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// start returns once the replica has its signal handler, which it installs before it campaigns.
func (s *service) start(name string) {
	s.t.Helper()
	self, err := os.Executable()
	s.check(err)
	cmd := exec.Command(self, "-name", name, "-ledger", s.ledger, "-lease", "2s", "-interval", "20ms",
		"-endpoints", strings.Join(s.nodes.Endpoints(), ","))
	cmd.Env = append(cluster.Environ(), asReplica+"=1")
	_, err = cmd.StdinPipe()
	s.check(err)
	logged := s.log.Size()
	p, err := process.Start(cmd, s.log)
	s.check(err)
	s.t.Cleanup(p.Kill)
	s.replicas[name] = p
	cluster.Eventually(s.t, func() error {
		if !strings.Contains(s.log.Since(logged), "msg=campaigning name="+name) {
			return fmt.Errorf("replica %s has not started", name)
		}
		return nil
	})
}

func (s *service) stop(name string) {
	s.t.Helper()
	p := s.replicas[name]
	if !p.Signal(syscall.SIGTERM) || !p.EndsWithin(cluster.Patience) || !p.State().Success() {
		s.t.Fatalf("replica %s had exited by itself, or did not stop cleanly", name)
	}
}

// kill kills the author of an entry, waits for another to write, and then starts it again.
func (s *service) kill(leader entry) (next entry) {
	s.t.Helper()
	s.replicas[leader.name].Kill()
	for _, term := range termLine.FindAllStringSubmatch(s.log.Since(0), -1) {
		if term[2] == leader.name {
			s.killed[s.number(term[3])] = true
		}
	}
	next = s.awaitEntry(leader.token)
	s.start(leader.name)
	return next
}

type entry struct {
	token uint64
	name  string
}

func (s *service) entries() (entries []entry) {
	for line := range strings.Lines(process.Log(s.ledger).Since(0)) {
		if line, whole := strings.CutSuffix(line, "\n"); whole {
			token, name, _ := strings.Cut(line, " ")
			entries = append(entries, entry{s.number(token), name})
		}
	}
	return entries
}

// awaitEntry waits for a new entry whose token is above the given one.
func (s *service) awaitEntry(above uint64) (found entry) {
	s.t.Helper()
	before := len(s.entries())
	cluster.Eventually(s.t, func() error {
		s.checkTerms()
		if all := s.entries(); len(all) > before && all[len(all)-1].token > above {
			found = all[len(all)-1]
			return nil
		}
		return fmt.Errorf("the ledger has no new entry with a token above %d", above)
	})
	return found
}

var termLine = regexp.MustCompile(`msg=(leading|stopped|fenced) name=(\w+) token=(\d+)\n`)

// checkTerms checks that no two terms have overlapped, which the ledger's fence would hide, and that tokens have
// risen. It returns the token of the term that is still open, or 0.
func (s *service) checkTerms() (open uint64) {
	s.t.Helper()
	var highest uint64
	for _, line := range termLine.FindAllStringSubmatch(s.log.Since(0), -1) {
		switch event, token := line[1], s.number(line[3]); {
		case event == "stopped" && token == open:
			open = 0
		case event != "leading":
			s.t.Fatalf("token %d was %s after token %d had begun to lead", token, event, highest)
		case open != 0 && !s.killed[open]:
			s.t.Fatalf("token %d began to lead while token %d was at work", token, open)
		case token <= highest:
			s.t.Fatalf("token %d led after token %d", token, highest)
		default:
			open, highest = token, token
		}
	}
	return open
}

func (s *service) number(text string) uint64 {
	s.t.Helper()
	n, err := strconv.ParseUint(text, 10, 64)
	s.check(err)
	return n
}
