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
//
// The error matches [ErrHolderLive] while another client renews one of its holds, or its cell sends
// heartbeats. [Force] overrides that.
func (c *Client) EndRun(ctx context.Context, run string, result pb.RunResult, opts ...ActOption) (*pb.Effect, error) {
	req := &pb.EndRunRequest{Caller: c.caller, Run: run, Result: result, Force: newAct(opts).force}
	response, err := write(ctx, c, services.EndRun, req, &req.Key)
	return response.GetEffect(), err
}

// CancelRun cancels a run, for the tenant that triggered it or owns it, and returns the run as it then stands. One that
// had not started is completed as ABORTED, and never starts. Otherwise its cell stops the build, and the run keeps its
// locks until then: use [Client.AwaitRun] to wait for that. A run that had completed already is left as it was.
//
// The reason may be empty. The error matches [ErrConflict] if no mite follows the run's work, so that none can stop it.
func (c *Client) CancelRun(ctx context.Context, run, reason string) (*pb.Run, error) {
	// A repeat changes nothing, so it is retried as a read is.
	response, err := read(ctx, c, services.CancelRun, &pb.CancelRunRequest{Caller: c.caller, Run: run, Reason: reason})
	return response.GetRun(), err
}

// Heartbeat says that the client's cell and instance are alive. For the next 60 s their holds
// cannot be force-released.
func (c *Client) Heartbeat(ctx context.Context) error {
	_, err := read(ctx, c, services.Heartbeat, &pb.HeartbeatRequest{Caller: c.caller})
	return err
}

// ConfirmGone records that an instance of a cell no longer exists. That frees its holds, drops
// its waits and fences it. The error matches [ErrHolderLive] while the instance sends heartbeats or
// renews a hold. [Force] overrides that.
func (c *Client) ConfirmGone(ctx context.Context, cell, instance string, opts ...ActOption) (*pb.Effect, error) {
	a := newAct(opts)
	req := &pb.ConfirmGoneRequest{Caller: c.caller, Cell: cell, Instance: instance, Force: a.force, KeepHeld: a.keepHeld}
	response, err := write(ctx, c, services.ConfirmGone, req, &req.Key)
	return response.GetEffect(), err
}
