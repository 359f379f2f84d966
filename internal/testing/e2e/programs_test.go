package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// process is a run of varroactl or varroad.
type process struct {
	f      *fleet
	cmd    *exec.Cmd
	dir    string
	exited chan struct{}
}

func (f *fleet) spawn(program string, args ...string) *process {
	f.t.Helper()
	p := &process{f: f, dir: f.t.TempDir(), exited: make(chan struct{})}
	p.cmd = exec.Command(cluster.Binary(f.t, program), args...)
	p.cmd.Env = append(cluster.Environ(),
		"VARROA_ENDPOINTS="+strings.Join(f.Endpoints(), ","), "VARROA_TENANT="+f.tenant, "VARROA_REQUEST_TIMEOUT="+patience.String())
	// Files and not pipes, which a command's orphans would hold open. No terminal either.
	stdout, err := os.Create(filepath.Join(p.dir, "stdout"))
	f.ok(err)
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(p.dir, "stderr"))
	f.ok(err)
	defer stderr.Close()
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = stdout, stderr, &syscall.SysProcAttr{Setsid: true}
	f.ok(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // exits checks the status
		close(p.exited)
	}()
	f.t.Cleanup(p.kill)
	return p
}

func (f *fleet) varroactl(args ...string) *process { return f.spawn("varroactl", args...) }
func (f *fleet) varroad(args ...string) *process   { return f.spawn("varroad", args...) }

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

func (p *process) read(stream string) string {
	data, err := os.ReadFile(filepath.Join(p.dir, stream))
	p.f.ok(err)
	return string(data)
}

// exits waits for the given status, and checks that the output has each of the words.
func (p *process) exits(status int, words ...string) *process {
	p.f.t.Helper()
	p.f.await(p.exited, p.cmd.String())
	output := p.read("stdout") + p.read("stderr")
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.f.t.Fatalf("%s exited with %d, want %d:\n%s", p.cmd, got, status, output)
	}
	p.f.says(output, words...)
	return p
}

func decode[T any](p *process) (value T) {
	p.f.t.Helper()
	p.f.ok(json.Unmarshal([]byte(p.read("stdout")), &value))
	return value
}

// acquire takes a lock for an hour with varroactl, and returns its token.
func (f *fleet) acquire(name, run string) uint64 {
	f.t.Helper()
	return decode[struct{ Token uint64 }](f.varroactl("locks", "acquire", name, "--run", run, "--ttl", "1h", "-o", "json").exits(0)).Token
}

type clusterStatus struct {
	Leader, ClusterID string
	Paused            bool
	Nodes             []nodeStatus
}

type nodeStatus struct {
	ID, Address, Role, Version, Incarnation, LogStore, Problem string
	Voter, Ready                                               bool
	Term, AppliedIndex, Lag                                    uint64
}

// status runs "cluster status", which fails during an election, until it shows a leader.
func (f *fleet) status() clusterStatus {
	f.t.Helper()
	for {
		f.Leader()
		p := f.varroactl("cluster", "status", "-o", "json")
		if f.await(p.exited, "cluster status"); p.cmd.ProcessState.Success() {
			return decode[clusterStatus](p)
		}
		p.exits(1, "UNAVAILABLE")
		f.ok(f.ctx.Err())
	}
}

func (s clusterStatus) voters() string {
	var ids []string
	for _, n := range s.Nodes {
		if n.Voter {
			ids = append(ids, n.ID)
		}
	}
	return strings.Join(ids, " ")
}

func (s clusterStatus) node(id string) nodeStatus {
	for _, n := range s.Nodes {
		if n.ID == id {
			return n
		}
	}
	return nodeStatus{}
}

// verify checks that the given number of members hold one and the same state.
func (f *fleet) verify(members int) {
	f.t.Helper()
	verdict := decode[struct {
		Consistent bool
		Replicas   []struct{ Hash string }
	}](f.varroactl("cluster", "verify", "-o", "json").exits(0))
	if !verdict.Consistent || len(verdict.Replicas) != members {
		f.t.Fatalf("verify gave %+v, want %d equal hashes", verdict, members)
	}
	for _, replica := range verdict.Replicas {
		if replica.Hash == "" || replica != verdict.Replicas[0] {
			f.t.Fatalf("verify passed with %+v", verdict)
		}
	}
}
