package ops

import (
	"context"
	"time"

	"github.com/varroa-fleet/recorder/internal/ops/view"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// PoolQuery selects pools.
type PoolQuery struct {
	Owner string `json:"owner,omitempty" jsonschema:"only pools that this tenant owns"`
	Name  string `json:"name,omitempty" jsonschema:"only pools with this bare name"`
	Page
}

// PoolList is a page of pools, by owner and name.
type PoolList struct {
	Pools []view.Pool `json:"pools"`
	More
}

func (l PoolList) rows() ([]view.Pool, More) { return l.Pools, l.More }

// ListPools lists pools, with the state of each member.
func (o Ops) ListPools(ctx context.Context, q PoolQuery) (list PoolList, err error) {
	fetch := func(page *pb.Page) ([]*pb.PoolStatus, string, error) {
		request := &pb.ListPoolsRequest{Caller: o.caller, Page: page, Owner: q.Owner, Name: q.Name}
		response, err := o.recorder.ListPools(ctx, request)
		return response.GetPools(), response.GetNextCursor(), err
	}
	list.Pools, list.More, err = fill(q.Page, func(p *pb.PoolStatus) view.Pool { return view.NewPool(p, time.Now()) }, fetch)
	return list, err
}

// HasPool reports whether an owner is known to have a pool of that name. It is for remarks on slips, so whatever the
// caller cannot read counts as none.
func (o Ops) HasPool(ctx context.Context, owner, name string) bool {
	page, _ := o.recorder.ListPools(ctx,
		&pb.ListPoolsRequest{Caller: o.caller, Page: &pb.Page{Limit: 1}, Owner: owner, Name: name})
	return len(page.GetPools()) > 0
}
