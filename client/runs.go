package client

import (
	"context"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// InterruptRun makes a run's holds releasing and drops its waits. It can take no lock afterwards.
// A client with no tenant finds the run in whichever one tenant has it.
func (c *Client) InterruptRun(ctx context.Context, run string) (*pb.Effect, error) {
	req := &pb.InterruptRunRequest{Caller: c.caller, Run: run}
	response, err := write(ctx, c, services.InterruptRun, req, &req.Key)
	return response.GetEffect(), err
}

// EndRun frees a run's holds and drops its waits. It can take no lock afterwards. A client with
// no tenant finds the run in whichever one tenant has it.
func (c *Client) EndRun(ctx context.Context, run string, result pb.RunResult) (*pb.Effect, error) {
	req := &pb.EndRunRequest{Caller: c.caller, Run: run, Result: result}
	response, err := write(ctx, c, services.EndRun, req, &req.Key)
	return response.GetEffect(), err
}

// Heartbeat says that the client's cell and instance are alive. For the next 60 s their holds
// cannot be force-released.
func (c *Client) Heartbeat(ctx context.Context) error {
	_, err := read(ctx, c, services.Heartbeat, &pb.HeartbeatRequest{Caller: c.caller})
	return err
}

// ConfirmGone records that an instance of a cell no longer exists. That frees its holds, drops
// its waits and fences it.
func (c *Client) ConfirmGone(ctx context.Context, cell, instance string) (*pb.Effect, error) {
	req := &pb.ConfirmGoneRequest{Caller: c.caller, Cell: cell, Instance: instance}
	response, err := write(ctx, c, services.ConfirmGone, req, &req.Key)
	return response.GetEffect(), err
}
