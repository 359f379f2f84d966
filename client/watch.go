package client

import (
	"context"
	"iter"
	"time"

	"google.golang.org/grpc"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// LockFilter narrows a list or a watch. An empty field matches all.
type LockFilter struct {
	Owner string
	Name  string
}

// Locks yields freezes, holds and waits, by lock. Each page, of up to 1,000, is read at one moment.
func (c *Client) Locks(ctx context.Context, filter LockFilter) iter.Seq2[*pb.LockEntry, error] {
	return c.locks(ctx, filter, func(uint64) {})
}

// LocksAt returns what [Client.Locks] yields, and the revision from which [Client.Watch] misses
// nothing. If the list took several pages, its later ones may already show some of those events.
func (c *Client) LocksAt(ctx context.Context, filter LockFilter) (entries []*pb.LockEntry, revision uint64, err error) {
	first := true
	for entry, err := range c.locks(ctx, filter, func(page uint64) {
		if first {
			revision, first = page, false
		}
	}) {
		if err != nil {
			return nil, 0, err
		}
		entries = append(entries, entry)
	}
	return entries, revision, nil
}

func (c *Client) locks(
	ctx context.Context, filter LockFilter, onPage func(revision uint64),
) iter.Seq2[*pb.LockEntry, error] {
	return pages(func(page *pb.Page) ([]*pb.LockEntry, string, error) {
		req := &pb.ListLocksRequest{Caller: c.caller, Page: page, Owner: filter.Owner, Name: filter.Name}
		response, err := read(ctx, c, services.ListLocks, req)
		onPage(response.GetRevision())
		return response.GetEntries(), response.GetNextCursor(), err
	})
}

// History yields the ends of a lock's holds, newest first. An empty owner or name matches all.
// [Client.HistoryCoverage] tells how far back it is complete.
func (c *Client) History(ctx context.Context, owner, name string) iter.Seq2[*pb.LockEvent, error] {
	return pages(func(page *pb.Page) ([]*pb.LockEvent, string, error) {
		req := &pb.ListHistoryRequest{Caller: c.caller, Page: page, Owner: owner, Name: name}
		response, err := read(ctx, c, services.ListHistory, req)
		return response.GetEvents(), response.GetNextCursor(), err
	})
}

// Coverage says how far back the history is complete.
type Coverage struct {
	// No matching hold that ended after CompleteSince has been discarded. It is zero if the recorder is
	// too old to say.
	CompleteSince time.Time
	// Cut means that newer holds have pushed out some that were less than 30 days old.
	Cut bool
}

// HistoryCoverage returns the coverage of [Client.History] for the same arguments. Call it after the
// loop, since holds may be pushed out meanwhile.
func (c *Client) HistoryCoverage(ctx context.Context, owner, name string) (Coverage, error) {
	req := &pb.ListHistoryRequest{Caller: c.caller, Page: &pb.Page{Limit: 1}, Owner: owner, Name: name}
	response, err := read(ctx, c, services.ListHistory, req)
	if response.GetCompleteSince() == nil {
		return Coverage{}, err
	}
	return Coverage{CompleteSince: response.CompleteSince.AsTime(), Cut: response.Cut}, nil
}

// Watch yields the changes of locks after a revision, in order, with no gap or repeat. It waits out
// elections and outages. It ends with an error: that of ctx, or one that matches [ErrTooSlow] if
// the loop falls 200,000 events behind. The event of a new value has its text if the filter names one lock.
func (c *Client) Watch(ctx context.Context, filter LockFilter, after uint64) iter.Seq2[*pb.LockEvent, error] {
	return func(yield func(*pb.LockEvent, error) bool) {
		w := &watch{client: c, filter: filter, after: after, yield: yield}
		if err := c.retryUntilDone(ctx, w.follow); err != nil {
			yield(nil, err)
		}
	}
}

type watch struct {
	client  *Client
	filter  LockFilter
	after   uint64
	cluster string
	yield   func(*pb.LockEvent, error) bool
}

// follow reads one stream to its end. It returns nil only when the caller's loop has stopped.
func (w *watch) follow(ctx context.Context, via *route) *pb.Refusal {
	_, r := invoke(ctx, via, func(ctx context.Context, conn *grpc.ClientConn) (struct{}, error) {
		stream, err := pb.NewRecorderServiceClient(conn).Watch(ctx, &pb.WatchRequest{
			Caller: w.client.caller, Owner: w.filter.Owner, Name: w.filter.Name, After: w.after, ClusterId: w.cluster,
		})
		for err == nil {
			var response *pb.WatchResponse
			if response, err = stream.Recv(); err != nil {
				break
			}
			for _, event := range response.Events {
				if !w.yield(event, nil) {
					return struct{}{}, nil
				}
			}
			w.after, w.cluster = response.Revision, response.ClusterId
		}
		return struct{}{}, err
	})
	return r
}
