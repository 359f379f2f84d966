package ops

import (
	"context"

	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// GetCluster describes the recorder's nodes.
func (o Ops) GetCluster(ctx context.Context, _ None) (view.Cluster, *pb.Refusal) {
	status, err := o.cluster.Status(ctx, &pb.StatusRequest{Caller: o.caller})
	if err != nil {
		return view.Cluster{}, refusal.From(err)
	}
	return view.NewCluster(status), nil
}

// Audit is a page of the audit log, newest first.
type Audit struct {
	Entries []view.AuditEntry `json:"entries"`
	More
}

// ListAudit reads the audit log.
func (o Ops) ListAudit(ctx context.Context, q Page) (list Audit, r *pb.Refusal) {
	list.Entries, list.More, r = fill(q, view.NewAuditEntry, func(page *pb.Page) ([]*pb.AuditEntry, string, error) {
		response, err := o.recorder.ListAudit(ctx, &pb.ListAuditRequest{Caller: o.caller, Page: page, NewestFirst: true})
		return response.GetEntries(), response.GetNextCursor(), err
	})
	return list, r
}
