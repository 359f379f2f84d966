package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// These go by plain gRPC, because the client would refuse most of them before the server could.
func TestEachLimitAdmitsItsValueAndRefusesTheNext(t *testing.T) {
	f := shared(t)
	via := f.plain(f.follower())
	// Two-byte characters show that the limits count bytes.
	text := func(bytes int) string { return strings.Repeat("é", bytes/2) + strings.Repeat("x", bytes%2) }
	acquire := func(set func(*pb.AcquireRequest, int)) func(int) error {
		return func(n int) error {
			req := f.request(cluster.Unique("lock"), f.tenant)
			set(req, n)
			_, err := via.Acquire(f.ctx, req)
			return err
		}
	}
	apply := func(build func(int) []*pb.Object) func(int) error {
		return func(n int) error {
			_, err := via.Apply(f.ctx, &pb.ApplyRequest{Key: newKey(), Objects: build(n)})
			return err
		}
	}
	lease := acquire(func(r *pb.AcquireRequest, n int) { r.TtlMs = uint32(n) })
	for _, tc := range []struct {
		name       string
		last, next int
		word       string
		call       func(int) error
	}{
		{"lock name", 253, 254, "253", acquire(func(r *pb.AcquireRequest, n int) { r.Lock.Name = text(n) })},
		{"run id", 253, 254, "253", acquire(func(r *pb.AcquireRequest, n int) { r.Run = text(n) })},
		{"request id", 253, 254, "253", acquire(func(r *pb.AcquireRequest, n int) { r.Key.Id = text(n) })},
		{"tenant", 253, 254, "253", acquire(func(r *pb.AcquireRequest, n int) { r.Caller.Tenant = text(n) })},
		{"calling job", 1024, 1025, "1024", acquire(func(r *pb.AcquireRequest, n int) { r.Caller.Job = text(n) })},
		{"shortest lease", 1000, 999, "1s", lease},
		{"longest lease", 86_400_000, 86_400_001, "24h", lease},
		{"checked job", 1024, 1025, "1024", func(n int) error {
			_, err := via.CheckGrant(f.ctx, &pb.CheckGrantRequest{Caller: f.caller(), Target: &pb.CheckGrantRequest_Job{Job: text(n)}})
			return err
		}},
		{"page", 1000, 1001, "1000", func(n int) error {
			_, err := via.ListLocks(f.ctx, &pb.ListLocksRequest{Owner: f.tenant, Page: &pb.Page{Limit: uint32(n)}})
			return err
		}},
		{"glob", 1024, 1025, "1024", apply(func(n int) []*pb.Object {
			object := team(f.tenant, "guest")
			object.GetTeam().Exports[1].Job = text(n)
			return []*pb.Object{object}
		})},
		{"object", 256 << 10, 256<<10 + 1, "256 KiB", apply(func(n int) []*pb.Object { return []*pb.Object{teamOfSize(f.tenant, n)} })},
		{"slots", 16, 17, "16", apply(func(n int) []*pb.Object {
			return []*pb.Object{placement(f.tenant, "", &pb.TenantSlot{Name: f.tenant, Slots: uint32(n)})}
		})},
		{"standbys", 8, 9, "8", apply(func(n int) (cells []*pb.Object) {
			for i := range n {
				cells = append(cells, placement(fmt.Sprint(f.tenant, "-", i), "", &pb.TenantSlot{Name: f.tenant + "-spare", Standby: true}))
			}
			return cells
		})},
		{"generation", 5, 4, "generation", apply(func(n int) []*pb.Object {
			object := placement(f.tenant+"-aging", "")
			object.GetPlacement().Generation = uint64(n)
			return []*pb.Object{object}
		})},
	} {
		t.Run(tc.name, func(t *testing.T) {
			g, code := newFleet(t, f.For(t)), client.ErrInvalidArgument
			if tc.name == "lock name" {
				code = client.ErrInvalidName
			}
			g.ok(tc.call(tc.last))
			g.detail(tc.call(tc.next), code, tc.word)
		})
	}
}

// teamOfSize returns a valid Team whose encoding has exactly this many bytes.
func teamOfSize(name string, size int) *pb.Object {
	object := team(name)
	spec := object.GetTeam()
	for i := range (size - 500) / 1009 {
		spec.Exports = append(spec.Exports, &pb.Export{Job: fmt.Sprintf("%01000d", i), Callers: []string{"g"}})
	}
	// The last two globs take up the rest. From 128 bytes on, their lengths encode in two bytes.
	for range 2 {
		spec.Exports = append(spec.Exports, &pb.Export{Job: strings.Repeat("x", 128), Callers: []string{"g"}})
	}
	missing, last := size-proto.Size(object), spec.Exports[len(spec.Exports)-2:]
	last[0].Job += strings.Repeat("y", missing/2)
	last[1].Job += strings.Repeat("z", missing-missing/2)
	return object
}

func TestAnApplyOfEightMiB(t *testing.T) {
	f := own(t, 3)
	var objects []*pb.Object
	for i := range 32 {
		objects = append(objects, teamOfSize(fmt.Sprintf("team-%02d", i), 256<<10))
	}
	c := f.Client(client.Config{Endpoints: []string{f.follower().Endpoint()}})
	_, err := c.Apply(f.ctx, append(slices.Clone(objects), team("straw"))...)
	f.refused(err, client.ErrInvalidArgument, "8 MiB")
	_, err = c.Object(f.ctx, pb.Kind_KIND_TEAM, "team-00")
	f.refused(err, client.ErrNotFound)

	_, err = c.Apply(f.ctx, objects...)
	f.ok(err)
	listed := 0
	for object, err := range c.Objects(f.ctx, pb.Kind_KIND_TEAM) {
		if f.ok(err); !proto.Equal(object.GetTeam(), objects[listed].GetTeam()) {
			t.Fatalf("%s came back changed", object.Name)
		}
		listed++
	}
	if listed != len(objects) {
		t.Fatalf("%d objects are listed, want %d", listed, len(objects))
	}
}

// throttled checks that an acquire is THROTTLED, with a delay and the limit's value.
func (f *fleet) throttled(via plain, req *pb.AcquireRequest, words ...string) {
	f.t.Helper()
	_, err := via.Acquire(f.ctx, req)
	if r := f.detail(err, client.ErrThrottled, words...); r.RetryAfterMs == 0 {
		f.t.Fatalf("%v has no retry delay", r)
	}
}

func TestDefaultQuotas(t *testing.T) {
	f := own(t, 1)
	via := f.plain(f.Nodes[0])
	const onOneLock = 1 + 10_000
	f.flood(via, onOneLock, func(int) *pb.AcquireRequest { return f.request("crowded", "run") })
	f.throttled(via, f.request("crowded", "run"), "10000")
	rows := decode[struct{ Locks []struct{ Position int } }](f.varroactl("locks", "list", "-o", "json").exits(0)).Locks
	if len(rows) != onOneLock {
		t.Fatalf("varroactl lists %d rows, want %d", len(rows), onOneLock)
	}
	for i, row := range rows {
		if row.Position != i {
			t.Fatalf("row %d has the position %d", i, row.Position)
		}
	}
	f.flood(via, 200_000-onOneLock, func(i int) *pb.AcquireRequest {
		name := fmt.Sprintf("%06d", i)
		return f.request(name, name)
	})
	f.throttled(via, f.request("free", "run"), "200000")
	f.hold(f.as("neighbour"), "free", "run")
}

func TestQuotaFlags(t *testing.T) {
	f := own(t, 1, "--max-waiters", "1", "--max-claims", "3")
	via, c := f.plain(f.Nodes[0]), f.client()
	holder, waiter := f.request("a", "holder"), f.request("a", "waiter")
	token := f.held(via, holder)
	f.waiting(via, waiter, 1)
	f.throttled(via, f.request("a", "excess"), "1 waiter")
	f.held(via, f.request("b", "third"))
	excess := f.request("c", "excess")
	f.throttled(via, excess, "3 holds and waits")
	f.waiting(via, waiter, 1)
	_, err := c.Acquire(f.ctx, "c", client.MaxWait(time.Second))
	f.refused(err, client.ErrTimeout, "THROTTLED")
	f.hold(f.as("neighbour"), "c", "run")

	// A refusal is not remembered.
	f.release(via, releaseOf(holder, token), true)
	f.held(via, excess)
}

func TestTenantRate(t *testing.T) {
	f := own(t, 1, "--tenant-rate", "2")
	c := f.client()
	var held []*client.Lock
	var err error
	cluster.Eventually(t, func() error {
		var lock *client.Lock
		if lock, err = c.TryAcquire(f.ctx, cluster.Unique("lock")); err == nil {
			held = append(held, lock)
			return errors.New("no acquire was throttled")
		}
		return nil
	})
	f.refused(err, client.ErrThrottled, f.tenant, "2 acquires a second")
	f.hold(f.as("neighbour"), "lock", "run")
	for _, lock := range held {
		f.ok(lock.Release(f.ctx))
	}
	// Acquire waits the delay out.
	f.nextToken(c)
}
