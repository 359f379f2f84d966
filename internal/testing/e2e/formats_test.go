package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// The released program itself is in make test-upgrade. Here --max-format stands in for it.
func TestTheFormatRisesOnlyWhenEveryMemberReadsIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, cluster.New(t, 3))
	older, holdBack := f.Nodes[2], []string{"--max-format", "1"}
	older.Flags = holdBack
	f.startAll()
	c := f.client()
	run, err := c.Trigger(f.ctx, client.Trigger{Job: "release"})
	f.ok(err)
	pending := func(says string) {
		cluster.Eventually(t, func() error {
			_, err := c.CancelRun(f.ctx, run.Id, "")
			if f.refused(err, client.ErrUpgradePending); !strings.Contains(err.Error(), says) {
				return err
			}
			return nil
		})
	}
	pending("n3 reads only format 1")
	older.Stop()
	pending("n3 does not answer")

	older.Flags = nil
	older.Start()
	f.awaitStatus(older, func(status *pb.StatusResponse) bool { return status.Format == 2 })
	cluster.Eventually(t, func() error {
		_, err := c.CancelRun(f.ctx, run.Id, "")
		return err
	})
	if rows := f.audit("cluster.format_raised", "2"); len(rows) != 1 {
		t.Errorf("the audit log has %v, want one row", rows)
	}
	f.verify(3)

	older.Stop()
	identity, err := os.ReadFile(filepath.Join(older.Dir, "node.json"))
	f.ok(err)
	f.says(string(identity), `"format": 2`)
	older.Flags = holdBack
	if older.Start(); older.Wait() != 1 {
		t.Error("a node ran with a --max-format below its cluster's")
	}
	f.says(older.Log(), "cannot be lowered")

	older.Wipe()
	older.Start()
	f.awaitStatus(f.Nodes[0], func(status *pb.StatusResponse) bool {
		return slices.ContainsFunc(status.Nodes, func(n *pb.Node) bool {
			return n.Role == pb.Role_ROLE_OUTSIDER && strings.Contains(n.Problem, "reads only format 1")
		})
	})
	f.varroactl("cluster", "add", "n3").exits(1, "reads only format 1")
}

func TestAStrictMethodRefusesAFieldThatItDoesNotKnow(t *testing.T) {
	f := shared(t)
	via, req := f.plain(f.follower()), &pb.ListLocksRequest{Caller: f.caller()}
	const strict = "/varroa.recorder.v1.RecorderService/StrictListLocks"
	f.ok(via.conn.Invoke(f.ctx, strict, req, &pb.ListLocksResponse{}))
	req.Caller.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	f.detail(via.conn.Invoke(f.ctx, strict, req, &pb.ListLocksResponse{}), client.ErrUpgradePending, "Caller")
	_, err := via.ListLocks(f.ctx, req)
	f.ok(err)
}
