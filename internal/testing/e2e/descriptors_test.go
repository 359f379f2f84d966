package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// bulkyTeam has about 200 KiB of names that do not compress.
func bulkyTeam(name string) *pb.Object {
	spec := &pb.TeamSpec{}
	for range 200 {
		var glob strings.Builder
		for range 38 {
			glob.WriteString(rand.Text())
		}
		spec.Exports = append(spec.Exports, &pb.Export{Job: glob.String(), Callers: []string{"guest"}})
	}
	return &pb.Object{Name: name, Spec: &pb.Object_Team{Team: spec}}
}

func TestIdleConnectionsLeaveTheLogItsDescriptors(t *testing.T) {
	t.Parallel()
	f := newFleet(t, cluster.New(t, 1, "--log-store", "wal"))
	n := f.Nodes[0]
	n.OpenFiles = 256
	f.startAll()
	c := f.client()
	before := f.nextToken(c)

	var idle []net.Conn
	for _, address := range []string{n.Endpoint(), n.HTTPAddress(), n.RaftAddress()} {
		for range n.OpenFiles {
			conn, err := net.Dial("tcp", address)
			f.ok(err)
			defer conn.Close()
			idle = append(idle, conn)
		}
	}
	// One past the limit is closed, and not left to wait.
	refused := idle[n.OpenFiles-1]
	f.ok(refused.SetDeadline(time.Now().Add(patience)))
	if _, err := refused.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("a connection past the limit gave %v", err)
	}
	f.awaitLog(n, "refusing connections")

	for segments := []string(nil); len(segments) < 2; {
		var teams []*pb.Object
		for i := range 10 {
			teams = append(teams, bulkyTeam(fmt.Sprint("bulky-", i)))
		}
		_, err := c.Apply(f.ctx, teams...)
		f.ok(err)
		segments, err = filepath.Glob(filepath.Join(n.Dir, "wal", "*.wal"))
		f.ok(err)
	}
	f.above(f.nextToken(c), before)

	for _, conn := range idle {
		f.ok(conn.Close())
	}
	f.above(f.nextToken(f.client()), before)
}
