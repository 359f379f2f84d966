package access_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestOnlyATenantSpendsItsRateAndStrangersStayOutOfTheLog(t *testing.T) {
	t.Parallel()
	const throttled = pb.Code_CODE_THROTTLED
	c := cluster.NewSecure(t, 1, "--tenant-rate=1").StartAll()
	as := func(who cluster.Credentials, tenant string) peer {
		return dial(t, c, c.Nodes[0], who, &pb.Caller{Tenant: tenant, Job: "job"})
	}
	admin := as(c.PKI.Admin(), "")
	admin.apply(binding("dev", "developer", "dana", "payments"), binding("other", "admin", "eve", "search"), placement("search-0", "search"))
	user, cell := as(c.PKI.User("eve"), "payments"), as(c.PKI.Cell("search-0"), "payments")
	index := func() uint64 {
		response := &pb.DescribeNodeResponse{}
		admin.expect(ok, &pb.DescribeNodeRequest{}, response)
		return response.Node.AppliedIndex
	}
	acquire := func(name string) *pb.AcquireRequest {
		return &pb.AcquireRequest{Key: &pb.RequestKey{Id: name}, Lock: &pb.LockName{Name: name}, Run: name, TtlMs: 3_600_000}
	}

	const tries = 50
	before := index()
	for range tries {
		user.expect(denied, acquire("x"), nil)
		cell.expect(fenced, acquire("x"), nil)
		user.expect(denied, &pb.WithdrawRequest{Run: "x", RequestId: "x"}, nil)
		cell.expect(denied, &pb.ReleaseRequest{Hold: &pb.Hold{Lock: &pb.LockName{Name: "x"}, Run: "x", Token: 1}}, nil)
		user.expect(denied, &pb.ApplyRequest{Objects: []*pb.Object{binding("mine", "admin", "eve")}}, nil)
	}
	// A leader may write a few entries of its own.
	if grown := index() - before; grown >= tries/2 {
		t.Errorf("the log grew by %d entries", grown)
	}
	user.expect(denied, &pb.TriggerRunRequest{Job: "job"}, nil)
	cell.expect(fenced, &pb.TriggerRunRequest{Job: "job"}, nil)

	dana, granted := as(c.PKI.User("dana"), "payments"), &pb.AcquireResponse{}
	dana.expect(ok, acquire("x"), granted)
	n := 0
	cluster.Eventually(t, func() error {
		n++
		if r := dana.call(acquire(fmt.Sprint(n)), nil); r.GetCode() != throttled || r.RetryAfterMs == 0 {
			return fmt.Errorf("an acquire past the rate gave %v", r)
		}
		return nil
	})
	as(c.PKI.User("eve"), "search").expect(ok, acquire("x"), nil)
	hold, renewed, released := &pb.Hold{Lock: &pb.LockName{Name: "x"}, Run: "x", Token: granted.Token}, &pb.RenewResponse{}, &pb.ReleaseResponse{}
	dana.expect(ok, acquire("x"), nil)
	dana.expect(ok, &pb.RenewRequest{Holds: []*pb.Hold{hold}}, renewed)
	dana.expect(ok, &pb.ReleaseRequest{Hold: hold}, released)
	if r := renewalRefusal(renewed); r != nil || !released.Released {
		t.Errorf("the renew gave %v, and the release %v", r, released)
	}

	for i := range 65 {
		cell.caller.Instance = fmt.Sprint(i)
		if r := cell.call(&pb.HeartbeatRequest{}, nil); (r.GetCode() == throttled) != (i == 64) {
			t.Errorf("the heartbeat of instance %d gave %v", i, r)
		}
	}

	// The other writes reach the log, but only so many of those that are denied there.
	cluster.Eventually(t, func() error {
		var sent sync.WaitGroup
		for range tries {
			sent.Go(func() { _ = user.send(&pb.ThawRequest{Lock: &pb.LockName{Name: "x"}}, &pb.ThawResponse{}) })
		}
		sent.Wait()
		if r := user.call(&pb.ThawRequest{Lock: &pb.LockName{Name: "x"}}, nil); r.GetCode() != throttled {
			return fmt.Errorf("one more denied write gave %v", r)
		}
		return nil
	})
}
