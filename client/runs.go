package client

import (
	"context"

	"google.golang.org/grpc"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// InterruptRun makes a run's holds releasing and drops its waits. It can take no lock afterwards.
// A client with no tenant finds the run in whichever one tenant has it.
func (c *Client) InterruptRun(ctx context.Context, run string) (*pb.Effect, error) {
	response, err := write(ctx, c, func(ctx context.Context, conn *grpc.ClientConn, key *pb.RequestKey) (*pb.InterruptRunResponse, error) {
		return pb.NewRecorderServiceClient(conn).InterruptRun(ctx, &pb.InterruptRunRequest{Caller: c.caller, Key: key, Run: run})
	})
	return response.GetEffect(), err
}

// EndRun frees a run's holds and drops its waits. It can take no lock afterwards. A client with
// no tenant finds the run in whichever one tenant has it.
func (c *Client) EndRun(ctx context.Context, run string, result pb.RunResult) (*pb.Effect, error) {
	response, err := write(ctx, c, func(ctx context.Context, conn *grpc.ClientConn, key *pb.RequestKey) (*pb.EndRunResponse, error) {
		return pb.NewRecorderServiceClient(conn).EndRun(ctx, &pb.EndRunRequest{Caller: c.caller, Key: key, Run: run, Result: result})
	})
	return response.GetEffect(), err
}

// Heartbeat says that the client's cell and instance are alive. For the next 60 s their holds
// cannot be force-released.
func (c *Client) Heartbeat(ctx context.Context) error {
	_, err := read(ctx, c, func(ctx context.Context, conn *grpc.ClientConn) (*pb.HeartbeatResponse, error) {
		return pb.NewRecorderServiceClient(conn).Heartbeat(ctx, &pb.HeartbeatRequest{Caller: c.caller})
	})
	return err
}

// ConfirmGone records that an instance of a cell no longer exists. That frees its holds, drops
// its waits and fences it.
func (c *Client) ConfirmGone(ctx context.Context, cell, instance string) (*pb.Effect, error) {
	response, err := write(ctx, c, func(ctx context.Context, conn *grpc.ClientConn, key *pb.RequestKey) (*pb.ConfirmGoneResponse, error) {
		return pb.NewRecorderServiceClient(conn).ConfirmGone(ctx, &pb.ConfirmGoneRequest{Caller: c.caller, Key: key, Cell: cell, Instance: instance})
	})
	return response.GetEffect(), err
}
