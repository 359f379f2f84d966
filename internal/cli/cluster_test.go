package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestEveryDiskIsLostTwice(t *testing.T) {
	t.Parallel()
	nodes := cluster.New(t, 1).StartAll()
	u := newUser(t, nodes, "wiped")
	kept := map[string]string{}
	u.start("backup save b").wantExit(0)
	loseDisks := func() {
		nodes.Nodes[0].Kill()
		nodes.Nodes[0].Wipe()
		nodes.Nodes[0].Start()
		nodes.WaitReady()
	}
	for range 2 {
		var status struct{ ClusterID string }
		u.check(json.Unmarshal([]byte(u.read(u.start("cluster status -o json").wantExit(0).stdout)), &status))
		good := u.read("b")
		kept["b."+status.ClusterID] = good
		loseDisks()
		if u.start("backup save b").wantExit(1, "CONFLICT", "varroactl cluster init"); u.read("b") != good {
			t.Fatal("an uninitialized cluster displaced the backup")
		}
		u.start("cluster init").wantExit(0)
		u.wantOutput(u.start("backup save b -o json").wantExit(0), `"former": "b.`+status.ClusterID+`"`)
		u.start("backup save b").wantExit(0)
	}
	for name, content := range kept {
		if u.read(name) != content {
			t.Errorf("%s is not the last backup of that cluster", name)
		}
	}

	loseDisks()
	u.wantOutput(u.start("cluster status -o json").wantExit(0, "varroactl cluster init"), `"uninitialized": true`)
	u.start("cluster resume --force").wantExit(1, "varroactl cluster init")
	waiter := u.start("locks run db -- true")
	u.await(waiter.stderr, "varroactl cluster init")
	u.wantClaims("")
	u.wantOutput(u.start("cluster init -o json").wantExit(0), `"initialized": true`)
	waiter.wantExit(0)
	u.wantOutput(u.start("cluster init").wantExit(0), "nothing changed")
}

func TestFormatIsHeldBack(t *testing.T) {
	t.Parallel()
	u := newUser(t, cluster.New(t, 1, "--max-format", "1").StartAll(), "held")
	u.wantOutput(u.start("cluster status").wantExit(0), "format 1, held back by n1 (has --max-format 1)")
	u.start("locks acquire db --run a").wantExit(0)
	u.start("runs interrupt a").wantExit(0)
	u.start("runs end mistyped --result failure").wantExit(1, "NOT_FOUND")
	u.start("locks force-release held/db --run a --holder-tenant held --reason gone").wantExit(0)

	var run struct{ RunID string }
	u.check(json.Unmarshal([]byte(u.read(u.start("runs build job --no-wait -o json").wantExit(0).stdout)), &run))
	u.start("runs cancel", run.RunID).wantExit(1, "UPGRADE_PENDING", "n1", "varroactl cluster status")
	u.wantOutput(u.start("runs get", run.RunID).wantExit(0), "pending")
	u.start("locks run other -- varroactl runs build job --timeout 0.1").wantExit(1, "has not ended")
}

func TestAdviceFitsTheRefusal(t *testing.T) {
	a := new(app)
	for _, c := range []struct {
		cmd           *cobra.Command
		refused       client.Error
		want, without string
	}{
		{a.forceReleaseCommand(), client.Error{Code: client.ErrNotReleasing}, "lease has lapsed", "confirm-gone"},
		{a.forceReleaseCommand(), client.Error{Code: client.ErrHolderLive, Message: "c sent a heartbeat"}, "confirm-gone", "lease"},
		{a.forceReleaseCommand(), client.Error{Code: client.ErrHolderLive, Message: "it was interrupted"}, "", "confirm-gone"},
		{a.forceReleaseCommand(), client.Error{Code: client.ErrUpgradePending}, "--run alone", "confirm-gone"},
		{a.initCommand(), client.Error{Code: client.ErrUpgradePending}, "cluster status", "--run"},
	} {
		if got := a.advice(c.cmd, &c.refused); !strings.Contains(got, c.want) || strings.Contains(got, c.without) {
			t.Errorf("%s after %v advises %q", c.cmd.Name(), &c.refused, got)
		}
	}
}

func TestTheFormatAsAnOlderProgramReportsIt(t *testing.T) {
	for role, want := range map[pb.Role]string{
		pb.Role_ROLE_FOLLOWER: "format 1, held back by n1 (runs an older program), n2 (has --max-format 1).",
		pb.Role_ROLE_OUTSIDER: "format is unknown",
	} {
		status := &pb.StatusResponse{Leader: "n2", Nodes: []*pb.Node{
			{Id: "n1", Role: role, Version: "0.1.0"}, {Id: "n2", Role: pb.Role_ROLE_LEADER, Version: "next", MaxFormat: 1},
		}}
		if got := describeFormat(view.NewCluster(status)); !strings.Contains(got, want) {
			t.Errorf("beside an older %v: %s", role, got)
		}
	}
}
