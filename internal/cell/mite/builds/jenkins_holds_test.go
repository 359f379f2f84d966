package builds

import (
	"context"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi/testjenkins"
	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// renewals counts what the mite asks of the recorder. Counts stand in for leases, which a busy machine would let lapse.
type renewals struct {
	pb.RecorderServiceClient
	mu sync.Mutex
	// asked and renewed are by token.
	asked, renewed map[uint64]int
	lists, largest int
}

func (f *fixture) countRenewals() *renewals {
	r := &renewals{asked: map[uint64]int{}, renewed: map[uint64]int{}}
	f.recorder = func(c pb.RecorderServiceClient) pb.RecorderServiceClient { r.RecorderServiceClient = c; return r }
	return r
}

func (r *renewals) Renew(ctx context.Context, in *pb.RenewRequest, _ ...grpc.CallOption) (*pb.RenewResponse, error) {
	answer, err := r.RecorderServiceClient.Renew(ctx, in)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.largest = max(r.largest, len(in.Holds))
	for i, renewal := range answer.GetRenewals() {
		if r.asked[in.Holds[i].Token]++; renewal.Refusal == nil {
			r.renewed[in.Holds[i].Token]++
		}
	}
	return answer, err
}

func (r *renewals) ListLocks(ctx context.Context, in *pb.ListLocksRequest, _ ...grpc.CallOption) (*pb.ListLocksResponse, error) {
	r.mu.Lock()
	if in.Page.Cursor == "" {
		r.lists++
	}
	r.mu.Unlock()
	in.Page.Limit = 1
	return r.RecorderServiceClient.ListLocks(ctx, in)
}

func (r *renewals) of(hold *pb.Hold) (asked, renewed int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.asked[hold.Token], r.renewed[hold.Token]
}

// goOn waits until a hold has been renewed this many more times.
func (r *renewals) goOn(f *fixture, hold *pb.Hold, more int) {
	f.Helper()
	_, before := r.of(hold)
	f.until("renewals", func() bool { _, renewed := r.of(hold); return renewed >= before+more })
}

// end requires that a hold is left alone while another, which shows that rounds go by, is renewed.
func (r *renewals) end(f *fixture, hold, witness *pb.Hold) {
	f.Helper()
	r.goOn(f, witness, 3) // for what was under way
	before, _ := r.of(hold)
	r.goOn(f, witness, 3)
	if after, _ := r.of(hold); after != before {
		f.Fatalf("the mite goes on renewing %v", hold)
	}
}

// acquire takes a lock for a run, and the mite learns nothing of that.
func (f *fixture) acquire(run, name string, terms *pb.Terms) *pb.Hold {
	f.Helper()
	c, lock := f.cell("a"), &pb.LockName{Owner: f.name, Name: name}
	answer, err := c.Recorder.Acquire(f.Context(), &pb.AcquireRequest{
		Caller: c.Caller(f.name, "plain"), Key: c.NewKey(), Lock: lock, Run: run, TtlMs: 600_000,
		Terms: terms, WantsOffer: true,
	})
	f.must(err)
	return &pb.Hold{Lock: lock, Run: run, Token: answer.Token}
}

// grant takes a lock as the mite's API does.
func (f *fixture) grant(run, name string, terms *pb.Terms) *pb.Hold {
	f.Helper()
	hold := f.acquire(run, name, terms)
	f.runner.Granted(hold)
	return hold
}

func TestTheNextMiteRenewsTheHoldsOfAPausedBuild(t *testing.T) {
	f := quickJenkins(t)
	stop := f.start("a")
	id := f.building("plain")
	first, second, others := f.acquire(id, "a", nil), f.acquire(id, "c", nil), f.acquire("no-build", "b", nil)
	f.ci.Pause(f.plain, 1)
	stop()
	counted := f.countRenewals()
	stop = f.start("a")
	counted.goOn(f.fixture, first, 2)
	counted.goOn(f.fixture, second, 2)
	stop()
	if asked, _ := counted.of(others); asked != 0 || counted.lists != 1 || counted.largest != 2 {
		t.Fatalf("the mite has asked for %+v", counted)
	}
}

func TestWhenTheMiteStopsRenewing(t *testing.T) {
	for name, c := range map[string]struct {
		terms *pb.Terms
		then  func(cellOfJenkins, *pb.Hold)
	}{
		"Jenkins does not show the build": {nil, func(f cellOfJenkins, _ *pb.Hold) {
			f.ci.SetFaults(testjenkins.Faults{Failing: f.plain})
		}},
		"the script has ended": {nil, func(f cellOfJenkins, _ *pb.Hold) {
			f.ci.Edit(f.plain, 1, func(b *testjenkins.Build) { b.Building = false })
		}},
		"the hold is released": {nil, func(f cellOfJenkins, hold *pb.Hold) {
			c := f.cell("a")
			_, err := c.Recorder.Release(f.Context(), &pb.ReleaseRequest{Caller: c.Caller(f.name, ""), Key: c.NewKey(), Hold: hold})
			f.must(err)
		}},
		"the hold is lost": {nil, func(f cellOfJenkins, hold *pb.Hold) {
			c := f.cell("a")
			request := &pb.InterruptRunRequest{Caller: c.Caller(f.name, ""), Key: c.NewKey(), Run: hold.Run}
			_, err := c.Recorder.InterruptRun(f.Context(), request)
			f.must(err)
		}},
		"its lease is its last": {&pb.Terms{MaxHoldMs: 300_000}, func(cellOfJenkins, *pb.Hold) {}},
	} {
		t.Run(name, func(t *testing.T) {
			f := quickJenkins(t)
			counted := f.countRenewals()
			f.start("a")
			hold, witness := f.grant(f.building("plain"), "a", c.terms), f.grant(f.building("tagged"), "b", nil)
			f.until("a first renew", func() bool { asked, _ := counted.of(hold); return asked > 0 })
			c.then(f, hold)
			counted.end(f.fixture, hold, witness)
			if f.build(f.plain, 1).Stops != 0 {
				t.Fatal("the mite has stopped the build")
			}
		})
	}
}

func TestRenewalsGoOnAfterAnOutageAndACancel(t *testing.T) {
	f := quickJenkins(t)
	counted := f.countRenewals()
	f.start("a")
	id := f.building("plain")
	hold := f.grant(id, "a", nil)
	// A wait that turns into a grant while the build is paused is such a hold.
	unheard := f.acquire(id, "b", nil)
	f.ci.SetFaults(testjenkins.Faults{Starting: true})
	f.logged("cannot follow a build")
	f.ci.SetFaults(testjenkins.Faults{})
	f.cancelRun(id)
	f.interrupted(f.plain, 1)
	counted.goOn(f.fixture, hold, 2)
	if asked, _ := counted.of(unheard); asked != 0 {
		t.Fatal("the mite has renewed a grant that the build never heard of")
	}
}

func TestRenewsAreBatched(t *testing.T) {
	f := jenkinsFixture(t)
	counted := f.countRenewals()
	stop := f.start("a")
	id := f.building("plain")
	f.ci.SetFaults(testjenkins.Faults{Failing: f.plain})
	f.logged("cannot follow a build")
	hold := f.grant(id, "a", nil)
	// The recorder answers for each hold, whether or not that exists.
	const many = limits.Page * 5 / 2
	for i := range uint64(many) {
		f.runner.Granted(&pb.Hold{Lock: hold.Lock, Run: id, Token: hold.Token + 1 + i})
	}
	f.ci.SetFaults(testjenkins.Faults{})
	counted.goOn(f.fixture, hold, 2)
	stop()
	if len(counted.asked) != many+1 || counted.largest != limits.Page || counted.lists != 0 {
		t.Fatalf("%d holds, up to %d in a call, and %d lists", len(counted.asked), counted.largest, counted.lists)
	}
}
