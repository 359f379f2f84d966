package client

import (
	"context"

	"google.golang.org/grpc"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// WhoAmI returns who the recorder takes this client for, and the permissions that it holds in
// some part of the fleet.
func (c *Client) WhoAmI(ctx context.Context) (*pb.WhoAmIResponse, error) {
	return read(ctx, c, func(ctx context.Context, conn *grpc.ClientConn) (*pb.WhoAmIResponse, error) {
		return pb.NewRecorderServiceClient(conn).WhoAmI(ctx, &pb.WhoAmIRequest{Caller: c.caller})
	})
}
