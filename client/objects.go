package client

import (
	"context"
	"iter"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Apply creates or replaces the objects, all of them or none, and says what it did to each.
func (c *Client) Apply(ctx context.Context, objects ...*pb.Object) ([]pb.Change, error) {
	response, err := write(ctx, c, func(ctx context.Context, conn *grpc.ClientConn, key *pb.RequestKey) (*pb.ApplyResponse, error) {
		return pb.NewRecorderServiceClient(conn).Apply(ctx, &pb.ApplyRequest{Caller: c.caller, Key: key, Objects: objects})
	})
	return response.GetChanges(), err
}

// Delete removes an object. The error matches [ErrNotFound] if there is none.
func (c *Client) Delete(ctx context.Context, kind pb.Kind, name string) error {
	_, err := write(ctx, c, func(ctx context.Context, conn *grpc.ClientConn, key *pb.RequestKey) (*pb.DeleteObjectResponse, error) {
		return pb.NewRecorderServiceClient(conn).DeleteObject(ctx, &pb.DeleteObjectRequest{Caller: c.caller, Key: key, Kind: kind, Name: name})
	})
	return err
}

// Object returns one object. The error matches [ErrNotFound] if there is none.
func (c *Client) Object(ctx context.Context, kind pb.Kind, name string) (*pb.Object, error) {
	if r := limits.CheckLine("name", name, limits.Name); r != nil {
		return nil, newError(r)
	}
	for object, err := range c.objects(ctx, kind, name) {
		return object, err
	}
	return nil, newError(refusal.New(pb.Code_CODE_INTERNAL, "the recorder answered with no object"))
}

// Objects yields the objects of one kind, by name.
func (c *Client) Objects(ctx context.Context, kind pb.Kind) iter.Seq2[*pb.Object, error] {
	return c.objects(ctx, kind, "")
}

func (c *Client) objects(ctx context.Context, kind pb.Kind, name string) iter.Seq2[*pb.Object, error] {
	return pages(func(page *pb.Page) ([]*pb.Object, string, error) {
		response, err := read(ctx, c, func(ctx context.Context, conn *grpc.ClientConn) (*pb.ListObjectsResponse, error) {
			return pb.NewRecorderServiceClient(conn).ListObjects(ctx, &pb.ListObjectsRequest{Caller: c.caller, Page: page, Kind: kind, Name: name})
		})
		return response.GetObjects(), response.GetNextCursor(), err
	})
}

// Audit yields the audit log, oldest first.
func (c *Client) Audit(ctx context.Context) iter.Seq2[*pb.AuditEntry, error] {
	return pages(func(page *pb.Page) ([]*pb.AuditEntry, string, error) {
		response, err := read(ctx, c, func(ctx context.Context, conn *grpc.ClientConn) (*pb.ListAuditResponse, error) {
			return pb.NewRecorderServiceClient(conn).ListAudit(ctx, &pb.ListAuditRequest{Caller: c.caller, Page: page})
		})
		return response.GetEntries(), response.GetNextCursor(), err
	})
}
