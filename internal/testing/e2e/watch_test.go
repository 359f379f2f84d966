package e2e

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// watched is a watch from the first revision, which ends with the grant of the lock "last".
type watched struct {
	events []*pb.LockEvent
	err    error
	done   chan struct{}
}

func (f *fleet) watch(c *client.Client) *watched {
	w := &watched{done: make(chan struct{})}
	go func() {
		defer close(w.done)
		for event, err := range c.Watch(f.ctx, client.LockFilter{}, 0) {
			if w.err = err; err != nil {
				return
			}
			if w.events = append(w.events, event); event.Entry.Lock.Name == "last" {
				return
			}
		}
	}()
	return w
}

func TestWatchHasNoGapOrRepeatAcrossElections(t *testing.T) {
	f := own(t, 3, "--snapshot-bytes", "32KiB")
	leader := f.Leader()
	watches := []*watched{
		f.watch(f.client()),
		f.watch(f.Client(client.Config{Endpoints: []string{leader.Endpoint()}})),
		f.watch(f.Client(client.Config{Endpoints: []string{f.Others(leader)[0].Endpoint()}})),
	}
	work := f.contend()
	leader.Kill()
	work.advance()
	leader.Start()
	f.WaitReady()
	leader = f.Leader()
	leader.Pause()
	work.advance()
	leader.Signal(syscall.SIGCONT)
	work.advance()
	work.stop()
	f.acquire("last", "last")

	late := f.watch(f.client())
	for _, w := range append([]*watched{late}, watches...) {
		f.await(w.done, "the watch to reach the last event")
		f.ok(w.err)
		if !slices.EqualFunc(w.events, late.events, func(a, b *pb.LockEvent) bool { return proto.Equal(a, b) }) {
			t.Fatalf("one watch has %d events and another %d, or they differ", len(w.events), len(late.events))
		}
	}
	grants, rounds := int64(0), int64(1)
	for i, event := range late.events {
		if event.Revision != uint64(i+1) {
			t.Fatalf("event %d has the revision %d", i+1, event.Revision)
		}
		if event.Kind == pb.EventKind_EVENT_KIND_GRANTED {
			grants++
		}
	}
	for _, worker := range work.rounds {
		rounds += worker.Load()
	}
	if grants != rounds {
		t.Fatalf("the watch saw %d grants, and the holders %d", grants, rounds)
	}
}

func TestAWatchDoesNotCrossARestore(t *testing.T) {
	f := own(t, 1)
	n, file, c := f.Nodes[0], f.backup(), f.client()
	f.acquire("deploy", "holder")
	var last error
	for _, last = range c.Watch(f.ctx, client.LockFilter{}, 0) {
		if last == nil {
			n.Stop()
			f.varroad("restore", file, "--data-dir", n.Dir, "--id", n.ID, "--force").exits(0)
			n.Start()
		}
	}
	f.refused(last, client.ErrTooSlow, "restored")
}

func TestASlowWatchIsDropped(t *testing.T) {
	f := own(t, 1)
	// Sixteen events for each acquire.
	f.flood(f.plain(f.Nodes[0]), 200_000/16+1, func(i int) *pb.AcquireRequest {
		req := f.request(fmt.Sprintf("%05d", i), "run")
		for j := range 15 {
			req.Also = append(req.Also, &pb.LockName{Name: fmt.Sprintf("%05d-%02d", i, j)})
		}
		return req
	})
	first := func(after uint64) error {
		for _, err := range f.client().Watch(f.ctx, client.LockFilter{}, after) {
			return err
		}
		return context.Canceled
	}
	f.refused(first(15), client.ErrTooSlow, "200000")
	f.ok(first(16))
}

func TestNestingAndFreezesOutliveTheLeader(t *testing.T) {
	f := own(t, 3)
	c := f.client()
	left, right := f.hold(c, "left", "run-1"), f.hold(c, "right", "run-2")
	nested := f.queue(left.Context(), c, "right", "run-1")
	until := time.Now().Add(2 * time.Second)
	f.ok(c.Freeze(f.ctx, f.tenant, "cold", "lunch", until))
	f.Leader().Kill()
	f.Leader()

	_, err := c.Acquire(right.Context(), "left", client.MaxWait(patience))
	f.refused(err, client.ErrDeadlock, "/left", "/right")
	req := f.request("left", "run-2")
	req.Within = []*pb.Hold{{Lock: &pb.LockName{Name: "right"}, Run: "run-2", Token: right.Token()}}
	_, err = f.plain(f.Leader()).Acquire(f.ctx, req)
	f.detail(err, client.ErrDeadlock)
	f.ok(right.Release(f.ctx))
	nested.granted()

	_, err = c.Acquire(f.ctx, "cold", client.MaxWait(patience))
	if f.ok(err); time.Now().Before(until) {
		t.Fatal("the election ended the freeze")
	}
}

// Such a revision comes from a list that was read before a restore.
func TestAWatchFromARevisionThatDoesNotExistIsRefused(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			f := shared(t)
			node := f.Leader()
			if role == "follower" {
				node = f.follower()
			}
			ctx, cancel := context.WithTimeout(f.ctx, 20*time.Second)
			defer cancel()
			var last error
			for _, last = range f.Client(client.Config{Endpoints: []string{node.Endpoint()}}).Watch(ctx, client.LockFilter{}, 1<<40) {
				break
			}
			f.refused(last, client.ErrTooSlow)
		})
	}
}
