package client

import (
	"context"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// WhoAmI returns who the recorder takes this client for, and the permissions that it holds in
// some part of the fleet.
func (c *Client) WhoAmI(ctx context.Context) (*pb.WhoAmIResponse, error) {
	return read(ctx, c, services.WhoAmI, &pb.WhoAmIRequest{Caller: c.caller})
}
