package client

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Freeze lets a lock's holders finish and lets no one new in, until [Client.Thaw] or, unless it is
// zero, until the given time. Waiters keep their places, and see the reason.
func (c *Client) Freeze(ctx context.Context, owner, name, reason string, until time.Time) error {
	var end *timestamppb.Timestamp
	if !until.IsZero() {
		end = timestamppb.New(until)
	}
	_, err := write(ctx, c, func(ctx context.Context, conn *grpc.ClientConn, key *pb.RequestKey) (*pb.FreezeResponse, error) {
		return pb.NewRecorderServiceClient(conn).Freeze(ctx, &pb.FreezeRequest{
			Caller: c.caller, Key: key, Lock: &pb.LockName{Owner: owner, Name: name}, Reason: reason, Until: end,
		})
	})
	return err
}

// Thaw ends a freeze, and reports whether there was one.
func (c *Client) Thaw(ctx context.Context, owner, name string) (thawed bool, err error) {
	response, err := write(ctx, c, func(ctx context.Context, conn *grpc.ClientConn, key *pb.RequestKey) (*pb.ThawResponse, error) {
		return pb.NewRecorderServiceClient(conn).Thaw(ctx, &pb.ThawRequest{Caller: c.caller, Key: key, Lock: &pb.LockName{Owner: owner, Name: name}})
	})
	return response.GetThawed(), err
}

// DropWaiter takes a run's waits out of a lock's queue, and returns how many there were. Their
// acquires fail with [ErrLockLost]. The reason, which may be empty, goes into the audit log.
func (c *Client) DropWaiter(ctx context.Context, owner, name, run, reason string) (dropped int, err error) {
	response, err := write(ctx, c, func(ctx context.Context, conn *grpc.ClientConn, key *pb.RequestKey) (*pb.DropWaiterResponse, error) {
		return pb.NewRecorderServiceClient(conn).DropWaiter(ctx, &pb.DropWaiterRequest{
			Caller: c.caller, Key: key, Lock: &pb.LockName{Owner: owner, Name: name}, Run: run, Reason: reason,
		})
	})
	return int(response.GetDropped()), err
}
