package isolation

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/internal/cli/load"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// valueShare is the part of a tenant's default storage that its values may take.
const valueShare = limits.TenantStorage / 16

// values are the loads that write and read the values of locks.
func values() []Load {
	return []Load{
		{Name: "value-flood", Size: 3000, run: largeWrites, flood: true},
		{Name: "value-share", Size: valueShare / limits.Value * 11 / 10, run: allValues},
		{Name: "observers", Size: 1024, run: manyObservers},
	}
}

// largest returns a value of the largest size, which starts with a number.
func largest(i int) string {
	start := named("value", i) + " "
	return start + strings.Repeat("x", limits.Value-len(start))
}

// setValue repeats a write that is throttled, so that only a full share refuses it for good.
func (a *actor) setValue(ctx context.Context, hold *pb.Hold, text string) error {
	req := &pb.SetValueRequest{Caller: a.caller, Key: a.client.NewKey(), Lock: hold.Lock, Token: hold.Token, Value: text}
	for {
		_, err := a.api.SetValue(ctx, req)
		if refusal.From(err).GetCode() != pb.Code_CODE_THROTTLED || load.Sleep(ctx, retryPause) != nil {
			return err
		}
	}
}

func largeWrites(s *scene, n int) (string, error) {
	holds, err := s.noisy.acquire(held, callsAtOnce, distinct("big"))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("wrote %d values of %d KiB", n, limits.Value>>10), s.act(func() error {
		return s.each(n, func(i int) error { return s.noisy.setValue(s.ctx, holds[i%len(holds)], largest(i)) })
	})
}

// allValues leaves the largest value on n locks, or on as many as its share has room for, and lists them.
func allValues(s *scene, n int) (string, error) {
	holds, err := s.noisy.acquire(held, n, distinct("big"))
	if err != nil {
		return "", err
	}
	own, err := s.quiet.acquire(held, 1, distinct("own"))
	if err != nil {
		return "", err
	}
	var stored int
	err = s.act(func() (err error) {
		stored, err = s.grab(n, func(i int) error { return s.noisy.setValue(s.ctx, holds[i], largest(i)) })
		return err
	}, func() error {
		return s.each(callsAtOnce, func(int) error { return s.noisy.listsValues(stored) })
	})
	s.probe("set a value", func(ctx context.Context) error { return s.quiet.setValue(ctx, own[0], largest(0)) })
	return fmt.Sprintf("stored %d of %d values of %d KiB, and made %d lists of them at once",
		stored, n, limits.Value>>10, callsAtOnce), err
}

// listsValues lists the values of the actor's own locks. There must be n.
func (a *actor) listsValues(n int) error {
	req := &pb.ListValuesRequest{Caller: a.caller, Owner: a.Tenant, Page: &pb.Page{}}
	for seen := 0; ; {
		list, err := a.api.ListValues(a.ctx, req)
		seen, req.Page.Cursor = seen+len(list.GetValues()), list.GetNextCursor()
		if req.Page.Cursor == "" {
			return expect("values listed", seen, n, err)
		}
	}
}

// manyObservers has n watches follow one lock, whose value changes as fast as it can be written. There are no more
// changes than are kept for a slow watch, so each must get them all.
func manyObservers(s *scene, n int) (string, error) {
	const changes = limits.WrittenValues / limits.Value * 3 / 4
	holds, err := s.noisy.acquire(held, 1, distinct("big"))
	if err != nil {
		return "", err
	}
	streams, err := s.openWatches(n, holds[0].Lock.Name)
	if err != nil {
		return "", err
	}
	did := fmt.Sprintf("opened %d of %d watches of one lock, and sent each %d values of %d KiB",
		len(streams), n, changes, limits.Value>>10)
	return did, s.act(func() error {
		var all errgroup.Group
		for _, stream := range streams {
			all.Go(func() error { return readValues(stream, changes) })
		}
		for i := range changes {
			if err := s.noisy.setValue(s.ctx, holds[0], largest(i)); err != nil {
				return err // the readers end with the scene
			}
		}
		return all.Wait()
	})
}

// readValues expects the first n of the largest values, in order.
func readValues(stream pb.RecorderService_WatchClient, n int) error {
	for seen := 0; seen < n; {
		batch, err := stream.Recv()
		if err != nil {
			return err
		}
		for _, event := range batch.Events {
			if text := event.GetValue(); len(text) != limits.Value || !strings.HasPrefix(text, named("value", seen)+" ") {
				return fmt.Errorf("a watch got %d bytes, %.20q, in place of value %d", len(text), text, seen)
			}
			seen++
		}
	}
	return nil
}
