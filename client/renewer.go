package client

import (
	"container/heap"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	unscheduled = -1
	// renewTimeout bounds one background renew. A hold that it leaves unconfirmed is due again
	// after renewRetry, so this is also how soon a renew that was dropped is sent again.
	renewTimeout = time.Second
	renewRetry   = 50 * time.Millisecond
)

// renewer renews a client's holds a third of the way through their leases, many to a call.
type renewer struct {
	client  *Client
	wake    chan struct{}
	running sync.WaitGroup

	mu       sync.Mutex
	schedule schedule
	wakeAt   time.Time
}

func newRenewer(c *Client) *renewer {
	r := &renewer{client: c, wake: make(chan struct{}, 1)}
	r.running.Go(r.run)
	return r
}

// add schedules a hold's next renew for its renewAt.
func (r *renewer) add(l *Lock) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.ctx.Err() != nil {
		return
	}
	heap.Push(&r.schedule, l)
	if l.renewAt.Before(r.wakeAt) {
		r.wakeAt = l.renewAt
		select {
		case r.wake <- struct{}{}:
		default:
		}
	}
}

func (r *renewer) remove(l *Lock) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.heapIndex != unscheduled {
		heap.Remove(&r.schedule, l.heapIndex)
	}
}

// close ends every hold's context. The client must be shut, and its acquires done.
func (r *renewer) close() {
	r.running.Wait()
	r.mu.Lock()
	held := slices.Clone(r.schedule)
	r.mu.Unlock()
	for _, l := range held {
		l.stop(ErrClosed)
	}
}

func (r *renewer) run() {
	for ctx := r.client.open; ctx.Err() == nil; {
		due, wakeAt := r.takeDue(time.Now())
		for batch := range slices.Chunk(due, limits.Page) {
			r.running.Go(func() { r.renewBatch(batch) })
		}
		pace.SleepOrWake(ctx, time.Until(wakeAt), r.wake)
	}
}

// takeDue returns the holds to renew now, and when to look again. Once one is due, those that
// nearly are go with it, and so stay in its batch from then on.
func (r *renewer) takeDue(now time.Time) (due []*Lock, wakeAt time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.schedule) > 0 {
		next := r.schedule[0]
		early := time.Duration(0)
		if len(due) > 0 {
			early = next.ttl / 10
		}
		if next.renewAt.After(now.Add(early)) {
			break
		}
		heap.Pop(&r.schedule)
		due = append(due, next)
	}
	r.wakeAt = now.Add(limits.MaxLease)
	if len(r.schedule) > 0 {
		r.wakeAt = r.schedule[0].renewAt
	}
	return due, r.wakeAt
}

func (r *renewer) renewBatch(locks []*Lock) {
	holds := make([]*pb.Hold, len(locks))
	timeout := attemptTimeout
	for i, l := range locks {
		holds[i] = l.hold
		timeout = min(timeout, max(renewTimeout, l.ttl/10))
	}
	ctx, cancel := context.WithTimeout(r.client.open, timeout)
	defer cancel()
	var sent time.Time
	var renewals []*pb.Renewal
	failed := r.client.retry(ctx, func(ctx context.Context, via *route) (refused *pb.Refusal) {
		sent = time.Now()
		renewals, refused = r.client.renew(ctx, via, holds)
		return refused
	})
	for i, l := range locks {
		refused := retryingDenial(failed)
		if refused == nil {
			refused = renewals[i].Refusal
		}
		l.renewed(sent, refused)
		// While l is out of the schedule, nothing else reads renewAt.
		l.renewAt = sent.Add(l.ttl / 3)
		if refused != nil && refused.Ending != pb.Ending_ENDING_MAX_HOLD {
			l.renewAt = time.Now().Add(renewRetry)
		}
		r.add(l)
	}
}

// renew makes one try. On success it returns one renewal for each hold.
func (c *Client) renew(ctx context.Context, via *route, holds []*pb.Hold) ([]*pb.Renewal, *pb.Refusal) {
	reply, r := via.exchange(ctx, &pb.Call{Request: &pb.Call_Renew{Renew: &pb.RenewRequest{Caller: c.caller, Holds: holds}}})
	renewals := reply.GetRenew().GetRenewals()
	if r == nil && len(renewals) != len(holds) {
		r = refusal.New(pb.Code_CODE_INTERNAL, "%s answered %d of %d renews", via.address, len(renewals), len(holds))
	}
	return renewals, r
}

// schedule is a heap of holds, by renewAt.
type schedule []*Lock

func (s *schedule) Len() int           { return len(*s) }
func (s *schedule) Less(i, j int) bool { return (*s)[i].renewAt.Before((*s)[j].renewAt) }

func (s *schedule) Swap(i, j int) {
	h := *s
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (s *schedule) Push(x any) {
	l, _ := x.(*Lock)
	l.heapIndex = len(*s)
	*s = append(*s, l)
}

func (s *schedule) Pop() any {
	h, last := *s, len(*s)-1
	l := h[last]
	h[last], l.heapIndex = nil, unscheduled
	*s = h[:last]
	return l
}
