package metrics_test

import (
	"errors"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func teamWithPool() *pb.Object {
	rules := &pb.LockRules{
		Pools:    []*pb.Pool{{Name: "rigs", Size: 5}},
		Policies: []*pb.LockPolicy{{Locks: []string{"rigs-*"}, WarnAfterMs: 1000}},
	}
	return &pb.Object{Name: "payments", Spec: &pb.Object_Team{Team: &pb.TeamSpec{Locks: rules}}}
}

func membersOfRigs(state string) string {
	return `varroa_pool_members{owner="payments",pool="rigs",state="` + state + `"}`
}

func TestMetricsShowAPoolsUseAndAnOverdueHold(t *testing.T) {
	t.Parallel()
	nodes, ctx := cluster.New(t, 1).StartAll(), t.Context()
	c := nodes.Client(client.Config{Tenant: "payments"})
	_, err := c.Apply(ctx, teamWithPool())
	must(t, err)
	lock, err := c.Acquire(ctx, "rigs", client.FromPool(2))
	must(t, err)
	_, err = c.Reserve(ctx, "rigs-3", time.Hour)
	must(t, err)
	must(t, c.Freeze(ctx, "payments", "*-4", "repair", time.Time{}, client.Pattern()))
	go func() { _, _ = c.Acquire(ctx, "rigs", client.FromPool(5)) }() // waits until the test ends
	const labels = `{owner="payments",pool="rigs"}`
	cluster.Eventually(t, func() error {
		got := await(t, nodes.Nodes[0], samples{
			membersOfRigs("held"): 2, membersOfRigs("reserved"): 1, membersOfRigs("frozen"): 1, membersOfRigs("free"): 1,
			"varroa_pool_waiters" + labels: 1,
		})
		if got["varroa_pool_wait_seconds"+labels] <= 0 || got["varroa_lock_overdue_seconds"] <= 0 {
			return errors.New("no time has passed for the waiter or the hold")
		}
		return nil
	})
	must(t, lock.Release(ctx))
	await(t, nodes.Nodes[0], samples{membersOfRigs("free"): 3, "varroa_lock_overdue_seconds": 0})
}
