package e2e

import (
	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// records is one of each thing that a cluster must not lose.
type records struct {
	f              *fleet
	holder, waiter *pb.AcquireRequest
	token          uint64
	locks          []*pb.LockEntry
	forced         []*pb.AuditEntry
}

func (f *fleet) record() *records {
	f.t.Helper()
	r := &records{f: f, holder: f.request("deploy", "holder"), waiter: f.request("deploy", "second")}
	c, via := f.client(), f.plain(f.Leader())
	f.apply(team(f.tenant, "guest"))
	for _, run := range []string{"forced", "stuck"} {
		f.held(via, f.request(run, run))
		_, err := c.InterruptRun(f.ctx, run)
		f.ok(err)
	}
	_, err := c.ForceRelease(f.ctx, f.tenant, "forced", "forced", "its pod is gone")
	f.ok(err)
	r.forced = f.audit("fleetlock.force_released", f.tenant+"/forced")
	r.token = f.held(via, r.holder)
	f.waiting(via, f.request("deploy", "first"), 1)
	f.waiting(via, r.waiter, 2)
	r.locks = f.ExpectLock(f.tenant, "", "held holder", "waiting first", "waiting second", "releasing stuck")
	return r
}

func (r *records) check() {
	f := r.f
	f.t.Helper()
	f.sameRows(f.Locks(f.tenant, ""), r.locks)
	forced := f.audit("fleetlock.force_released", f.tenant+"/forced")
	if len(forced) != 1 || !proto.Equal(forced[0], r.forced[0]) || forced[0].Reason != "its pod is gone" {
		f.t.Fatalf("the audit log has %v, want %v", forced, r.forced)
	}
	f.ok(f.as("guest").CheckGrant(f.ctx, client.Grant{Owner: f.tenant, Lock: "deploy"}))
	via := f.plain(f.Leader())
	if token := f.held(via, r.holder); token != r.token {
		f.t.Fatalf("the holder's retry got the token %d, want %d", token, r.token)
	}
	f.waiting(via, r.waiter, 2)
}

func (f *fleet) sameRows(got, want []*pb.LockEntry) {
	f.t.Helper()
	if !proto.Equal(&pb.ListLocksResponse{Entries: got}, &pb.ListLocksResponse{Entries: want}) {
		f.t.Fatalf("the locks are\n%v\nwant\n%v", got, want)
	}
}
