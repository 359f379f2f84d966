package isolation

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// cancels are the loads of runs that are cancelled or waited for.
func cancels() []Load {
	return []Load{
		{Name: "cancel-flood", Size: 20_000, run: triggerAndCancel, flood: true},
		{Name: "cancel-polls", Size: 10_000, run: pollCancels},
		{Name: "awaiting", Size: 5000, run: awaitedRuns},
	}
}

// cancel gives the longest reason, and expects the run to be left in a state.
func (a *actor) cancel(id string, want pb.RunState) error {
	run, err := a.client.CancelRun(a.ctx, id, strings.Repeat("x", limits.Note))
	if err == nil && (run.State != want || run.Cancellation == nil) {
		return fmt.Errorf("a cancel left run %s %v, with the cancellation %v", id, run.State, run.Cancellation)
	}
	return err
}

func triggerAndCancel(s *scene, n int) (string, error) {
	if err := s.apply(team(vendor, &pb.Export{Job: "*", Callers: []string{noisy}})); err != nil {
		return "", err
	}
	return fmt.Sprintf("triggered and cancelled %d runs", n), s.act(func() error {
		return s.each(n, func(i int) error {
			run, err := s.noisy.trigger(s.ctx, vendor, named("job", i%callsAtOnce))
			if err != nil {
				return err
			}
			return s.noisy.cancel(run, pb.RunState_RUN_STATE_COMPLETED)
		})
	})
}

// pollCancels has a cell that never stops a build. Some of its polls follow the cancels. The others have a cursor
// beyond all of them, so each cancel wakes them for nothing.
func pollCancels(s *scene, n int) (string, error) {
	const followers, idlers = 16, 1000
	cell, err := s.cell(noisy, noisy)
	if err != nil {
		return "", err
	}
	runs := make([]string, n)
	if err := s.each(n, func(i int) error {
		response, err := cell.api.RecordRun(s.ctx, &pb.RecordRunRequest{
			Caller: &pb.Caller{Tenant: noisy, Cell: cell.Cell, Instance: cell.Instance, Job: "job"},
			Key:    cell.client.NewKey(), Ref: named("build", i),
		})
		runs[i] = response.GetRun().GetId()
		return err
	}); err != nil {
		return "", err
	}
	idling, enough := context.WithCancel(s.ctx)
	defer enough()
	var idle errgroup.Group
	for range idlers {
		idle.Go(func() error {
			err := cell.followCancels(idling, base64.RawURLEncoding.EncodeToString([]byte{0xff}), 1)
			if idling.Err() != nil {
				return nil
			}
			return errors.Join(errors.New("a poll beyond all cancels did not go on waiting"), err)
		})
	}
	err = s.act(func() error {
		calls, ctx := errgroup.WithContext(s.ctx)
		for range followers {
			calls.Go(func() error { return cell.followCancels(ctx, "", n) })
		}
		calls.Go(func() error {
			return s.each(n, func(i int) error { return s.noisy.cancel(runs[i], pb.RunState_RUN_STATE_RUNNING) })
		})
		return calls.Wait()
	})
	enough()
	did := fmt.Sprintf("cancelled %d builds of a cell, for %d polls that got each and %d that got none", n, followers, idlers)
	return did, errors.Join(err, idle.Wait())
}

// followCancels polls until it has been shown n runs.
func (a *actor) followCancels(ctx context.Context, cursor string, n int) error {
	seen := 0
	for seen < n {
		response, err := a.api.PollCancels(ctx, &pb.PollCancelsRequest{
			Caller: &pb.Caller{Cell: a.Cell, Instance: a.Instance}, Cursor: cursor, ParkMs: uint32(limits.Park.Milliseconds()),
		})
		if err != nil {
			return err
		}
		seen, cursor = seen+len(response.Runs), response.Cursor
	}
	return expect("cancelled runs shown", seen, n, nil)
}

// nest takes n holds with the longest names, each inside all before it. It returns the innermost first.
func (a *actor) nest(run string, n int) (holds []*pb.Hold, err error) {
	for i := range n {
		req := ask(run, fmt.Sprintf("%0*d", limits.Name, i), func(req *pb.AcquireRequest) { req.Within = holds })
		hold, err := a.acquire(held, 1, func(int) *pb.AcquireRequest { return req })
		if err != nil {
			return nil, err
		}
		holds = slices.Concat(hold, holds)
	}
	return holds, nil
}

// awaitedRuns has one build wait for n others, under as many holds as a trigger can name. Someone waits for one of
// those holds, so each wait of the awaited runs is searched for a deadlock.
func awaitedRuns(s *scene, n int) (string, error) {
	parent, err := s.noisy.record("parent")
	if err != nil {
		return "", err
	}
	holds, err := s.noisy.nest(parent, limits.Nesting)
	if err != nil {
		return "", err
	}
	innermost := holds[0].Lock.Name
	if err := inOrder(s.noisy.claim(waiting, ask("other", innermost)), s.noisy.claim(held, ask("holder", gate))); err != nil {
		return "", err
	}
	runs, code := make([]string, n), ""
	trigger := func(i int) error {
		response, err := s.noisy.api.TriggerRun(s.ctx, &pb.TriggerRunRequest{
			Caller: s.noisy.caller, Key: s.noisy.client.NewKey(), Job: named("job", i), Upstream: parent,
			Awaiting: &pb.Awaiting{Within: holds, AllHolds: true},
		})
		runs[i] = response.GetRun().GetId()
		return err
	}
	err = s.act(
		func() error { return s.each(n, trigger) },
		s.noisy.claims(waiting, n, func(i int) *pb.AcquireRequest { return ask(runs[i], gate) }),
		s.closesCycle(func(i int) *pb.AcquireRequest { return ask(runs[i%n], innermost) }, &code),
	)
	return fmt.Sprintf("waited for %d runs under %d holds; each queued for a lock, and %d tries for one of those got %s",
		n, len(holds), cycleTries, code), err
}
