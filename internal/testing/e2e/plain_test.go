package e2e

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// plain talks to one node as a program in another language would: a stock gRPC client, the
// standard codec, and no retries.
type plain struct {
	pb.RecorderServiceClient
	conn *grpc.ClientConn
}

func (f *fleet) plain(n *cluster.Node) plain {
	f.t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+n.Endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	f.ok(err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return plain{pb.NewRecorderServiceClient(conn), conn}
}

func newKey() *pb.RequestKey { return &pb.RequestKey{Id: cluster.Unique("request")} }

func (f *fleet) caller() *pb.Caller { return &pb.Caller{Tenant: f.tenant} }

// request asks for a lock with a lease of an hour, so that no lapse can hide a fault.
func (f *fleet) request(name, run string) *pb.AcquireRequest {
	return &pb.AcquireRequest{Caller: f.caller(), Key: newKey(), Lock: &pb.LockName{Name: name}, Run: run, TtlMs: uint32(time.Hour.Milliseconds())}
}

func releaseOf(req *pb.AcquireRequest, token uint64) *pb.ReleaseRequest {
	return &pb.ReleaseRequest{Caller: req.Caller, Key: newKey(), Hold: &pb.Hold{Lock: req.Lock, Run: req.Run, Token: token}}
}

// held sends an acquire, and returns the token that it must get.
func (f *fleet) held(via plain, req *pb.AcquireRequest) uint64 {
	f.t.Helper()
	answer, err := via.Acquire(f.ctx, req)
	if err != nil || answer.State != pb.LockState_LOCK_STATE_HELD || answer.Token == 0 {
		f.t.Fatalf("run %s got %v and %v, want the lock", req.Run, answer, err)
	}
	return answer.Token
}

// waiting sends an acquire that must be in the queue at the given place.
func (f *fleet) waiting(via plain, req *pb.AcquireRequest, position uint32) {
	f.t.Helper()
	answer, err := via.Acquire(f.ctx, req)
	if err != nil || answer.State != pb.LockState_LOCK_STATE_WAITING || answer.Position != position || answer.Token != 0 {
		f.t.Fatalf("run %s got %v and %v, want place %d in the queue", req.Run, answer, err, position)
	}
}

// release sends a release, and checks whether it freed anything.
func (f *fleet) release(via plain, req *pb.ReleaseRequest, want bool) {
	f.t.Helper()
	answer, err := via.Release(f.ctx, req)
	if err != nil || answer.Released != want {
		f.t.Fatalf("the release of run %s got %v and %v, want released=%t", req.Hold.Run, answer, err, want)
	}
}

// detail returns the typed detail of a gRPC error, and checks its code and words.
func (f *fleet) detail(err error, code client.Code, words ...string) *pb.Refusal {
	f.t.Helper()
	for _, detail := range status.Convert(err).Details() {
		if r, ok := detail.(*pb.Refusal); ok && strings.TrimPrefix(r.Code.String(), "CODE_") == string(code) {
			f.says(r.Message, words...)
			return r
		}
	}
	f.t.Fatalf("got %v, want the typed detail %s", err, code)
	return nil
}

// flood sends count acquires in batches. None may be refused.
func (f *fleet) flood(via plain, count int, request func(i int) *pb.AcquireRequest) {
	f.t.Helper()
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	stream, err := via.Session(ctx)
	f.ok(err)
	for sent := 0; sent < count; {
		batch := &pb.SessionRequest{}
		for ; sent < count && len(batch.Calls) < 1000; sent++ {
			batch.Calls = append(batch.Calls, &pb.Call{Id: uint64(sent), Request: &pb.Call_Acquire{Acquire: request(sent)}})
		}
		for len(batch.Calls) > 0 {
			batch.Calls = f.exchange(stream, batch)
			f.ok(ctx.Err())
		}
	}
}

// exchange returns the calls that met an election, and must be sent again.
func (f *fleet) exchange(stream pb.RecorderService_SessionClient, batch *pb.SessionRequest) (again []*pb.Call) {
	f.t.Helper()
	f.ok(stream.Send(batch))
	open := map[uint64]*pb.Call{}
	for _, call := range batch.Calls {
		open[call.Id] = call
	}
	for len(open) > 0 {
		frame, err := stream.Recv()
		f.ok(err)
		for _, reply := range frame.Replies {
			if r := reply.GetRefusal(); r.GetCode() == pb.Code_CODE_UNAVAILABLE {
				again = append(again, open[reply.Id])
			} else if r != nil {
				f.t.Fatalf("acquire %d was refused: %v", reply.Id, r)
			}
			delete(open, reply.Id)
		}
	}
	return again
}
