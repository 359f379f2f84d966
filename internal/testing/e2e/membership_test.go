package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestStatusVerifyAndTransfer(t *testing.T) {
	f := own(t, 3)
	f.acquire("deploy", "holder")
	f.verify(3)
	next := f.follower()
	f.varroactl("cluster", "transfer", next.ID).exits(0, next.ID)
	f.WaitReady()
	status := f.status()
	if status.Leader != next.ID || status.Paused || status.voters() != "n1 n2 n3" {
		t.Fatalf("the status is %+v, want %s to lead three voters", status, next.ID)
	}
	for _, n := range f.Nodes {
		got, role := status.node(n.ID), map[bool]string{true: "leader", false: "follower"}[n == next]
		if got.Role != role || got.Address != n.Endpoint() || got.Term != status.Nodes[0].Term || got.Term < 2 ||
			got.AppliedIndex == 0 || got.AppliedIndex+got.Lag != status.Nodes[0].AppliedIndex+status.Nodes[0].Lag || got.Version == "" {
			t.Errorf("%s is %+v among %+v", n.ID, got, status)
		}
	}
	f.varroactl("cluster", "transfer", "n9").exits(1, "NOT_FOUND", "n9")

	down := f.follower()
	down.Kill()
	if got := f.status().node(down.ID); got.Role != "unreachable" || got.Ready || got.Problem == "" {
		t.Errorf("a dead node shows as %+v", got)
	}
	f.varroactl("cluster", "verify").exits(1, "no hash came from "+down.ID)
	f.varroactl("cluster", "transfer", down.ID).exits(1, "up and caught up")
	f.ExpectLock(f.tenant, "deploy", "held holder")
}

func (f *fleet) expectVoters(want string) {
	f.t.Helper()
	// A follower may answer, and learns of a change a moment after the leader.
	cluster.Eventually(f.t, func() error {
		if got := f.status().voters(); got != want {
			return fmt.Errorf("the voters are %q, want %q", got, want)
		}
		return nil
	})
}

func TestThreeNodesToFiveAndBackUnderLoad(t *testing.T) {
	f := own(t, 3)
	kept := f.record()
	newcomers := []*cluster.Node{f.Add(), f.Add()}
	busy := newFleet(t, f.Cluster)
	work := busy.contend()
	f.varroactl("cluster", "add", "n4").exits(1, "NOT_FOUND", "--join")
	for _, n := range newcomers {
		n.Start()
		f.Await(func(status *pb.StatusResponse) error {
			for _, node := range status.Nodes {
				if node.Id == n.ID && node.Role == pb.Role_ROLE_OUTSIDER && knows(f, f.Leader(), n) {
					return nil
				}
			}
			return fmt.Errorf("%s is not waiting outside: %v", n.ID, status)
		})
		f.varroactl("cluster", "add", n.ID).exits(0)
		work.advance()
	}
	f.expectVoters("n1 n2 n3 n4 n5")
	f.verify(5)

	f.varroactl("cluster", "transfer", "n1").exits(0)
	for _, n := range f.Nodes[:2] {
		f.varroactl("cluster", "remove", n.ID).exits(0)
		work.advance()
		f.expectHealth(n, false)
		n.Stop()
	}
	f.expectVoters("n3 n4 n5")
	f.verify(3)
	// The newcomers alone now have a quorum, and all the data.
	f.Nodes[2].Kill()
	work.advance()
	work.stop()
	kept.check()
	if added, removed := f.audit("cluster.node_added", "n4"), f.audit("cluster.node_removed", "n1"); len(added) != 1 || len(removed) != 1 {
		t.Errorf("the audit log has %v and %v, want one row each", added, removed)
	}
}

// knows reports whether gossip has told one node of another.
func knows(f *fleet, n, other *cluster.Node) bool {
	via := f.plain(n)
	defer via.conn.Close()
	status, _ := pb.NewClusterServiceClient(via.conn).Status(f.ctx, &pb.StatusRequest{})
	return strings.Contains(status.String(), other.Endpoint())
}

func TestARemovalThatWouldLoseTheQuorumIsRefused(t *testing.T) {
	f := own(t, 3)
	down := f.Nodes[2]
	down.Kill()
	f.Leader()
	for _, id := range []string{"n1", "n2"} {
		f.varroactl("cluster", "remove", id).exits(1, "quorum")
	}
	f.expectVoters("n1 n2 n3")
	f.varroactl("cluster", "remove", down.ID).exits(0)
	f.expectVoters("n1 n2")

	// An empty node fills the vacancy, under any name.
	f.Add().Start()
	f.WaitReady()
	f.expectVoters("n1 n2 n4")
	f.verify(3)
}

func TestAWipedNodeComesBackAndVotes(t *testing.T) {
	onBothLogStores(t, func(t *testing.T, store string) {
		f := own(t, 3, "--log-store", store)
		kept, wiped := f.record(), f.Leader()
		before := f.status().node(wiped.ID)
		wiped.Wipe()
		began := time.Now()
		wiped.Start()
		f.WaitReady()
		t.Logf("%s votes again %s after its start", wiped.ID, time.Since(began).Round(time.Millisecond))
		f.expectVoters("n1 n2 n3")
		if after := f.status().node(wiped.ID); after.Incarnation == before.Incarnation {
			t.Fatal("the wiped node passes for the one whose votes it has forgotten")
		}
		f.verify(3)
		f.Others(wiped)[0].Kill()
		f.Leader()
		kept.check()
		f.above(f.nextToken(f.client()), kept.token)
	})
}

// The two empty nodes must neither found a cluster of their own nor outvote the one with the data.
func TestTwoWipedNodesGrantNothing(t *testing.T) {
	f := own(t, 3)
	f.acquire("deploy", "holder")
	for _, n := range f.Nodes[:2] {
		n.Wipe()
	}
	for _, n := range f.Nodes[:2] {
		n.Start()
	}
	impatient := f.Client(client.Config{Tenant: f.tenant, CallTimeout: 10 * time.Second})
	_, err := impatient.Acquire(f.ctx, "deploy", client.MaxWait(3*time.Second))
	f.refused(err, client.ErrUnavailable)
}

func TestANodeOfAnotherCluster(t *testing.T) {
	f := own(t, 3)
	other := newFleet(t, cluster.New(t, 1))
	other.startAll()
	other.acquire("foreign", "foreign")
	other.Nodes[0].Stop()
	kept := f.record()

	// It has the name and the address of a member, as after a mix-up of volumes.
	impostor := f.Nodes[0]
	impostor.Stop()
	home := impostor.Dir
	impostor.Dir = other.Nodes[0].Dir
	impostor.Start()
	cluster.Eventually(t, func() error {
		if !strings.Contains(impostor.Log()+f.Nodes[1].Log(), "another cluster") {
			return errors.New("no log names the cause")
		}
		return nil
	})
	f.expectHealth(impostor, true) // as the leader of its own cluster
	members := f.Nodes[1].Endpoint() + "," + f.Nodes[2].Endpoint()
	f.varroactl("--endpoints", members, "locks", "acquire", "fresh", "--run", "fresh").exits(0)
	status := decode[clusterStatus](f.varroactl("--endpoints", members, "cluster", "status", "-o", "json").exits(0))
	if got := status.node(impostor.ID); got.Ready || got.Problem == "" {
		t.Errorf("the members see it as %+v", got)
	}
	f.varroactl("--endpoints", members, "runs", "end", "fresh", "--result", "SUCCESS").exits(0)

	impostor.Stop()
	impostor.Dir = home
	impostor.Start()
	f.WaitReady()
	kept.check()
	f.ExpectLock(other.tenant, "")
	f.verify(3)
	other.startAll()
	other.ExpectLock("", "", "held foreign")
}

func TestAClientIgnoresANodeOfAnotherCluster(t *testing.T) {
	f := own(t, 3)
	f.acquire("deploy", "holder")
	c := f.client()
	f.nextToken(c)
	// The foreign node leads a later term than this cluster's, which makes it look like news.
	other := newFleet(t, cluster.New(t, 1, "--election-timeout", "50ms"))
	for ahead := false; !ahead; other.Nodes[0].Stop() {
		other.startAll()
		ahead = other.status().Nodes[0].Term > f.status().Nodes[0].Term+1
	}
	reused := f.follower()
	reused.Stop()
	reused.ID, reused.Dir = other.Nodes[0].ID, other.Nodes[0].Dir
	reused.Start()
	f.expectHealth(reused, true)
	// The client dials a lost endpoint again within a second.
	for end := time.Now().Add(2 * time.Second); time.Now().Before(end); {
		_, err := c.TryAcquire(f.ctx, "deploy")
		f.refused(err, client.ErrTimeout, "holder")
	}
}
