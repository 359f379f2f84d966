package isolation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/cli/load"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/protocol/wire"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	held      = pb.LockState_LOCK_STATE_HELD
	waiting   = pb.LockState_LOCK_STATE_WAITING
	releasing = pb.LockState_LOCK_STATE_RELEASING

	// Acquires are sent in frames, with half as many in flight as the leader queues.
	frameCalls   = 500
	framesAtOnce = 8
	retryPause   = 20 * time.Millisecond
)

// access is what a user or a cell needs in order to call.
type access struct {
	Endpoints              []string
	Files                  certs.Files
	Tenant, Cell, Instance string
}

func (a access) connect(timeout time.Duration) (*client.Client, error) {
	settings, err := cluster.LoadTLS(a.Files)
	if err != nil {
		return nil, err
	}
	return client.New(client.Config{
		Endpoints: a.Endpoints, Tenant: a.Tenant, Cell: a.Cell, Instance: a.Instance, TLS: settings, CallTimeout: timeout,
	})
}

// actor is a connected user or cell. It sends acquires as they are, so that a hold or a wait stays in the cluster
// and costs this process nothing.
type actor struct {
	access
	ctx    context.Context
	client *client.Client
	api    pb.RecorderServiceClient
	caller *pb.Caller
}

// ask returns an acquire of one lock, with a lease that outlasts the load.
func ask(run, lock string, options ...func(*pb.AcquireRequest)) *pb.AcquireRequest {
	req := &pb.AcquireRequest{Run: run, Lock: &pb.LockName{Name: lock}, TtlMs: uint32(limits.MaxLease.Milliseconds())}
	for _, apply := range options {
		apply(req)
	}
	return req
}

func shared(req *pb.AcquireRequest) { req.Shared = true }

// wide makes an acquire take as many locks as one may.
func wide(req *pb.AcquireRequest) {
	for i := 1; i < limits.Locks; i++ {
		req.Also = append(req.Also, &pb.LockName{Name: named(req.Lock.Name, i)})
	}
}

func ownedBy(tenant string) func(*pb.AcquireRequest) {
	return func(req *pb.AcquireRequest) { req.Lock.Owner = tenant }
}

func priority(n int) func(*pb.AcquireRequest) {
	return func(req *pb.AcquireRequest) { req.Priority = int32(n) }
}

func within(hold *pb.Hold) func(*pb.AcquireRequest) {
	return func(req *pb.AcquireRequest) { req.Within = []*pb.Hold{hold} }
}

// claims is the step that leaves n holds or waits.
func (a *actor) claims(want pb.LockState, n int, request func(i int) *pb.AcquireRequest) step {
	return func() error {
		_, err := a.acquire(want, n, request)
		return err
	}
}

// claim is the step that leaves one.
func (a *actor) claim(want pb.LockState, req *pb.AcquireRequest) step {
	return a.claims(want, 1, func(int) *pb.AcquireRequest { return req })
}

// acquire sends n acquires, each of which must come to the wanted state. It repeats those that are refused for now.
func (a *actor) acquire(want pb.LockState, n int, request func(i int) *pb.AcquireRequest) ([]*pb.Hold, error) {
	holds := make([]*pb.Hold, n)
	frames, ctx := errgroup.WithContext(a.ctx)
	frames.SetLimit(framesAtOnce)
	for first := 0; first < n && ctx.Err() == nil; first += frameCalls {
		frames.Go(func() error {
			var calls []*pb.Call
			for i := first; i < min(first+frameCalls, n); i++ {
				req := request(i)
				req.Caller, req.Key = a.caller, a.client.NewKey()
				call := wire.AcquireCall(req)
				call.Id = uint64(i)
				calls = append(calls, call)
				holds[i] = &pb.Hold{Lock: req.Lock, Run: req.Run}
			}
			return a.sendFrame(ctx, calls, func(reply *pb.Reply) error {
				if reply.GetAcquire().GetState() != want {
					return fmt.Errorf("an acquire of %s got %v, and not %v", holds[reply.Id].Lock.Name, reply, want)
				}
				holds[reply.Id].Token = reply.GetAcquire().Token
				return nil
			})
		})
	}
	if err := frames.Wait(); err != nil {
		return nil, err
	}
	return holds, a.ctx.Err()
}

// sendFrame sends calls until each has had a final reply.
func (a *actor) sendFrame(ctx context.Context, calls []*pb.Call, final func(*pb.Reply) error) error {
	for {
		replies, last := a.exchange(ctx, calls)
		done, pause := map[uint64]bool{}, retryPause
		for _, reply := range replies {
			if r := reply.GetRefusal(); r.GetCode() == pb.Code_CODE_THROTTLED || r.GetCode() == pb.Code_CODE_UNAVAILABLE {
				last, pause = refusal.Err(r), max(pause, time.Duration(r.RetryAfterMs)*time.Millisecond)
				continue
			}
			if err := final(reply); err != nil {
				return err
			}
			done[reply.Id] = true
		}
		if calls = slices.DeleteFunc(calls, func(call *pb.Call) bool { return done[call.Id] }); len(calls) == 0 {
			return nil
		}
		if load.Sleep(ctx, pause) != nil {
			return fmt.Errorf("%d acquires are left: %w", len(calls), last)
		}
	}
}

// exchange returns the replies that one session gave before it ended.
func (a *actor) exchange(ctx context.Context, calls []*pb.Call) (replies []*pb.Reply, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	session, err := a.api.Session(ctx)
	if err == nil {
		err = session.Send(&pb.SessionRequest{Calls: calls})
	}
	for err == nil && len(replies) < len(calls) {
		var frame *pb.SessionResponse
		frame, err = session.Recv()
		replies = append(replies, frame.GetReplies()...)
	}
	return replies, err
}

// try sends one acquire, once.
func (a *actor) try(ctx context.Context, req *pb.AcquireRequest) error {
	req.Caller, req.Key = a.caller, a.client.NewKey()
	_, err := a.api.Acquire(ctx, req)
	return err
}

// renew renews holds in one call, and expects each to be renewed.
func (a *actor) renew(ctx context.Context, holds []*pb.Hold) error {
	response, err := a.api.Renew(ctx, &pb.RenewRequest{Caller: a.caller, Holds: holds})
	renewed := slices.DeleteFunc(response.GetRenewals(), func(r *pb.Renewal) bool { return r.Refusal != nil })
	return expect("holds renewed", len(renewed), len(holds), err)
}

// ends is the step that ends a run, which must have so many holds and waits.
func (a *actor) ends(run string, holds, waits int) step {
	return func() error {
		effect, err := a.client.EndRun(a.ctx, run, pb.RunResult_RUN_RESULT_ABORTED)
		return expectEffect(effect, holds, waits, err)
	}
}

func expectEffect(effect *pb.Effect, holds, waits int, err error) error {
	return expect("waits dropped", effect.GetWaits(), waits, expect("holds ended", effect.GetHolds(), holds, err))
}

// sees is the step that waits until every entry of the actor's own locks is in one state. There must be n.
func (a *actor) sees(want pb.LockState, n int) step {
	return func() error {
		seen, err := a.await(want)
		return expect("entries that are "+want.String(), seen, n, err)
	}
}

// await is sees for any number of entries, which it returns.
func (a *actor) await(want pb.LockState) (int, error) {
	for seen, page := 0, (&pb.Page{}); ; {
		list, err := a.api.ListLocks(a.ctx, &pb.ListLocksRequest{Caller: a.caller, Owner: a.Tenant, Page: page})
		switch {
		case err != nil:
			return 0, fmt.Errorf("wait until all locks are %v: %w", want, err)
		case slices.ContainsFunc(list.Entries, func(e *pb.LockEntry) bool { return e.State != want }):
			_ = load.Sleep(a.ctx, retryPause) // the next list then fails
		case list.NextCursor == "":
			return seen + len(list.Entries), nil
		default:
			seen, page.Cursor = seen+len(list.Entries), list.NextCursor
		}
	}
}

// revision returns that of the newest event of any lock.
func (a *actor) revision() (uint64, error) {
	_, revision, err := a.client.LocksAt(a.ctx, client.LockFilter{Owner: a.Tenant, Name: "none"})
	return revision, err
}

// record records a running build of a job.
func (a *actor) record(job string, parameters ...*pb.Parameter) (string, error) {
	caller := &pb.Caller{Tenant: a.Tenant, Cell: a.Cell, Instance: a.Instance, Job: job}
	response, err := a.api.RecordRun(a.ctx, &pb.RecordRunRequest{Caller: caller, Key: a.client.NewKey(), Parameters: parameters})
	return response.GetRun().GetId(), err
}

// complete reports that a build has succeeded.
func (a *actor) complete(run string, artifacts ...*pb.Artifact) error {
	response, err := a.api.ReportRun(a.ctx, &pb.ReportRunRequest{
		Caller: a.caller, Run: run, State: pb.RunState_RUN_STATE_COMPLETED, Result: pb.RunResult_RUN_RESULT_SUCCESS,
		Artifacts: artifacts,
	})
	if result := response.GetRun().GetResult(); err == nil && result != pb.RunResult_RUN_RESULT_SUCCESS {
		return fmt.Errorf("run %s has the result %v", run, result)
	}
	return err
}
