package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

func (f *fleet) awaitLog(n *cluster.Node, words string) {
	cluster.Eventually(f.t, func() error {
		if !strings.Contains(n.Log(), words) {
			return errors.New("the log of " + n.ID + " does not say: " + words)
		}
		return nil
	})
}

// grow starts more nodes, and makes them members.
func (f *fleet) grow(by int) {
	for range by {
		n := f.Add()
		n.Start()
		f.awaitLog(n, "cluster add "+n.ID)
		f.varroactl("cluster", "add", n.ID).exits(0)
	}
}

func TestAWipedFounderRejoinsTheClusterThatGrewFromIt(t *testing.T) {
	f := own(t, 1)
	f.grow(2)
	kept, before := f.record(), f.status().ClusterID
	f.Nodes[0].Wipe()
	f.Nodes[0].Start()
	f.WaitReady()
	if after := decode[clusterStatus](f.varroactl("--endpoints", f.Nodes[0].Endpoint(), "cluster", "status", "-o", "json").exits(0)).ClusterID; after != before {
		t.Fatalf("it founded cluster %s beside %s", after, before)
	}
	kept.check()
}

// The wiped nodes are as many as found a cluster, and know only each other.
func TestWipedFoundersHearOfTheSurvivors(t *testing.T) {
	f := own(t, 3)
	f.grow(2)
	founders := f.Nodes[:3]
	var join []string
	for _, n := range founders {
		join = append(join, n.GossipAddress())
		n.Wipe()
	}
	for _, n := range founders {
		n.Join = join
		n.Start()
	}
	for _, n := range founders {
		f.awaitLog(n, "varroad recover")
	}
}

func TestASecondNodeWithTheSameIDExits(t *testing.T) {
	f := own(t, 3)
	twin := f.Add()
	twin.ID = "n3"
	twin.Start()
	if status := twin.Wait(); status != 1 {
		t.Fatalf("it exited with %d, want 1", status)
	}
	f.says(twin.Log(), "a node named n3 is already running")
}

func TestStatusSaysWhenTheEndpointsAreDifferentClusters(t *testing.T) {
	f, other := own(t, 1), newFleet(t, cluster.Start(t))
	stranger := f.Nodes[0].Endpoint()
	f.varroactl("--endpoints", stranger+","+other.Nodes[0].Endpoint(), "locks", "list", "--request-timeout", "2s").exits(1, "belongs to cluster")
	f.varroactl("--endpoints", stranger+","+other.Nodes[0].Endpoint(), "cluster", "status").exits(1, "belongs to cluster")
	cluster.Eventually(t, func() error {
		listed := f.varroactl("--endpoints", strings.Join(append(other.Endpoints(), stranger), ","), "cluster", "status").exits(0)
		if !strings.Contains(listed.read("stdout"), "it belongs to another cluster") {
			return errors.New("the status leaves the stranger out")
		}
		return nil
	})
}
