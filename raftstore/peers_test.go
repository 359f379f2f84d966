package raftstore

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
)

// greeted is the node n1@new, as its peers package sees it.
type greeted struct {
	cluster  string
	failJoin error
}

func (g *greeted) identity() Identity                { return Identity{ID: "n1@new", Cluster: g.cluster} }
func (g *greeted) raftAddress(NodeID) (string, bool) { return "", false }
func (g *greeted) serveProbes(net.Conn)              {}

func (g *greeted) joinCluster(cluster string, _ []string) error {
	if g.failJoin == nil {
		g.cluster = cluster
	}
	return g.failJoin
}

// greet sends a line over a pipe, and returns the answer.
func greet(t *testing.T, host *greeted, line string) string {
	ours, theirs := net.Pipe()
	go func() {
		_, _ = (&peers{host: host}).answer(theirs)
		_ = theirs.Close()
	}()
	go func() { _, _ = io.WriteString(ours, line+"\n") }()
	answer, err := io.ReadAll(ours)
	must(t, err)
	return string(answer)
}

func TestGreeting(t *testing.T) {
	for _, c := range []struct{ before, line, answer, after string }{
		{"c1", "varroa/1 raft c1 n2@x n1@new", "ok\n", "c1"},
		{"c1", "varroa/1 probe c1 n2@x n1@new", "ok\n", "c1"},
		{"c1", "varroa/1 raft c2 n2@x n1@new", "no n1@new belongs to another cluster", "c1"},
		{"c1", "varroa/1 probe c2 n2@x n1@new", "no n1@new belongs to another cluster", "c1"},
		{"c1", "varroa/1 raft c1 n2@x n3@y", "no this address now belongs to n1@new", "c1"},
		{"", "varroa/1 raft c1 n2@x n1@wiped", "no this address now belongs to n1@new", ""},
		{"", "varroa/1 raft c1 n2@x n1@new", "ok\n", "c1"},
		{"", "varroa/1 probe c1 n2@x n1@new", "ok\n", ""},
		{"", "varroa/2 raft c1 n2@x n1@new", "no this is the Raft port", ""},
		{"", "varroa/1 other c1 n2@x n1@new", "no this is the Raft port", ""},
		{"", "varroa/1 raft  n2@x n1@new", "no this is the Raft port", ""},
		{"", "GET / HTTP/1.1\r", "no this is the Raft port", ""},
	} {
		host := &greeted{cluster: c.before}
		if answer := greet(t, host, c.line); !strings.HasPrefix(answer, c.answer) || host.cluster != c.after {
			t.Errorf("%+v: answered %q, and is now in cluster %q", c, answer, host.cluster)
		}
	}
	if answer := greet(t, &greeted{failJoin: errors.New("disk full")}, "varroa/1 raft c1 n2@x n1@new"); answer != "no disk full\n" {
		t.Errorf("a node that could not record its cluster answered %q", answer)
	}
}

func FuzzGreeting(f *testing.F) {
	for _, line := range []string{"varroa/1 raft c1 n2@x n1@new\nrest", "varroa/1 probe c2 a b\n", "\n", "no end", strings.Repeat("x", 600) + "\n"} {
		f.Add(line, true)
		f.Add(line, false)
	}
	f.Fuzz(func(t *testing.T, input string, member bool) {
		reader := strings.NewReader(input)
		line, err := readLine(reader)
		want, rest, ended := strings.Cut(input, "\n")
		if taken := len(input) - reader.Len(); taken > maxGreeting || (err == nil) != (ended && len(want) < maxGreeting) {
			t.Fatalf("readLine took %d bytes, and gave %v", taken, err)
		}
		if err != nil {
			return
		}
		if line != want || reader.Len() != len(rest) {
			t.Fatalf("readLine gave %q, and left %d bytes", line, reader.Len())
		}
		host := &greeted{}
		if member {
			host.cluster = "c1"
		}
		before := host.cluster
		_, err = (&peers{host: host}).check(line)
		if words := strings.Fields(line); err == nil && (words[4] != "n1@new" || member && words[2] != "c1") {
			t.Errorf("%q was let in", line)
		}
		if (err != nil || member) && host.cluster != before {
			t.Errorf("%q moved the node to cluster %q", line, host.cluster)
		}
	})
}
