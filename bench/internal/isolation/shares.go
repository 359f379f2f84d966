package isolation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// shares are the loads in which one tenant takes all that it can get of something. The quiet tenant then needs some.
func shares() []Load {
	return []Load{
		{Name: "freezes", Size: limits.Freezes, run: allFreezes},
		{Name: "backlog", Size: limits.PendingOfTenant, run: allPendingRuns},
		{Name: "history", Size: limits.HistoryHolds * 11 / 10, run: allHistory},
		{Name: "watches", Size: 1024, run: allWatches},
		{Name: "rest-polls", Size: 512, run: allRESTPolls},
		{Name: "polls", Size: 100_000, run: allPolls},
		{Name: "gateway-polls", Size: 4400, run: allPolls, gateway: true},
	}
}

func allFreezes(s *scene, n int) (string, error) {
	freeze := func(ctx context.Context, a *actor, lock string) error {
		_, err := a.api.Freeze(ctx, &pb.FreezeRequest{
			Caller: a.caller, Key: a.client.NewKey(), Lock: &pb.LockName{Name: lock}, Reason: strings.Repeat("x", limits.Text),
		})
		return err
	}
	var frozen int
	err := s.act(func() (err error) {
		frozen, err = s.grab(n, func(i int) error { return freeze(s.ctx, s.noisy, named("lock", i)) })
		return err
	})
	s.probe("freeze a lock", func(ctx context.Context) error { return freeze(ctx, s.quiet, "frozen") })
	return fmt.Sprintf("froze %d of %d locks", frozen, n), err
}

func (a *actor) trigger(ctx context.Context, owner, job string) (string, error) {
	response, err := a.api.TriggerRun(ctx, &pb.TriggerRunRequest{Caller: a.caller, Key: a.client.NewKey(), Owner: owner, Job: job})
	return response.GetRun().GetId(), err
}

// allPendingRuns triggers jobs that the quiet tenant exports, while it has no cell to run them.
func allPendingRuns(s *scene, n int) (string, error) {
	var pending int
	err := s.act(s.applies(team(quiet, &pb.Export{Job: "images/**", Callers: []string{noisy}})), func() (err error) {
		pending, err = s.grab(n, func(i int) error {
			_, err := s.noisy.trigger(s.ctx, quiet, named("images/job", i))
			return err
		})
		return err
	})
	s.probe("trigger its own job", func(ctx context.Context) error {
		_, err := s.quiet.trigger(ctx, quiet, "hotfix")
		return err
	})
	return fmt.Sprintf("triggered %d of %d jobs of the quiet tenant", pending, n), err
}

// allHistory ends n holds, 16 to a claim.
func allHistory(s *scene, n int) (string, error) {
	const runs = 20
	claims := n / limits.Locks / runs
	if err := inOrder(s.quiet.claim(held, ask("early", "early")), s.quiet.ends("early", 1, 0)); err != nil {
		return "", err
	}
	var steps []step
	for i := range runs {
		steps = append(steps, s.noisy.claims(held, claims, distinct(named("run", i), wide)), s.noisy.ends(named("run", i), claims, 0))
	}
	err := s.act(steps...)
	s.probe("find its earlier hold in the history", func(ctx context.Context) error {
		for _, err := range s.quiet.client.History(ctx, quiet, "early") {
			return err
		}
		return errors.New("it is gone")
	})
	return fmt.Sprintf("added %d holds to the history", runs*claims*limits.Locks), err
}

// watch opens a watch of the actor's own locks, or of the one that is named, and reads the first answer.
func (a *actor) watch(ctx context.Context, name string, after uint64) (pb.RecorderService_WatchClient, error) {
	stream, err := a.api.Watch(ctx, &pb.WatchRequest{Caller: a.caller, Owner: a.Tenant, Name: name, After: after})
	if err == nil {
		_, err = stream.Recv()
	}
	return stream, err
}

// openWatches has the noisy tenant open as many of n watches as it may. The quiet tenant then needs one.
func (s *scene) openWatches(n int, name string) ([]pb.RecorderService_WatchClient, error) {
	after, err := s.noisy.revision()
	if err != nil {
		return nil, err
	}
	streams := make([]pb.RecorderService_WatchClient, n)
	_, err = s.grab(n, func(i int) error {
		stream, err := s.noisy.watch(s.ctx, name, after)
		if err == nil {
			streams[i] = stream
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s.probe("watch its locks", func(ctx context.Context) error {
		_, err := s.quiet.watch(ctx, "", after)
		return err
	})
	return slices.DeleteFunc(streams, func(stream pb.RecorderService_WatchClient) bool { return stream == nil }), nil
}

func allWatches(s *scene, n int) (string, error) {
	const events = 500
	streams, err := s.openWatches(n, "")
	if err != nil {
		return "", err
	}
	did := fmt.Sprintf("opened %d of %d watches, and sent each %d events", len(streams), n, events)
	return did, s.act(s.noisy.claims(held, events, distinct("big")), func() error {
		var readers errgroup.Group
		for _, stream := range streams {
			readers.Go(func() error {
				for seen := 0; seen < events; {
					batch, err := stream.Recv()
					if err != nil {
						return err
					}
					seen += len(batch.Events)
				}
				return nil
			})
		}
		return readers.Wait()
	})
}

// pollEvents asks a node's REST API for the next events of a tenant's locks, and returns the status.
func pollEvents(ctx context.Context, a *actor, node *cluster.Node, after uint64, wait time.Duration) (int, error) {
	settings, err := cluster.LoadTLS(a.Files)
	if err != nil {
		return 0, err
	}
	url := fmt.Sprintf("https://%s/api/v1/locks/events?owner=%s&after=%d&wait=%.0f", node.HTTP(), a.Tenant, after, wait.Seconds())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	response, err := (&http.Transport{TLSClientConfig: settings, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(body)))
	}
	return response.StatusCode, err
}

func allRESTPolls(s *scene, n int) (string, error) {
	node := s.cluster.Nodes()[0]
	after, err := s.noisy.revision()
	if err != nil {
		return "", err
	}
	var polls errgroup.Group
	var answered atomic.Int64
	for range n {
		polls.Go(func() error {
			status, err := pollEvents(s.ctx, s.noisy, node, after, limits.Park)
			if status == http.StatusTooManyRequests {
				return nil
			}
			answered.Add(1)
			return err
		})
		time.Sleep(2 * time.Millisecond) // so that they have arrived when the quiet tenant asks
	}
	s.probe("poll the REST API", func(ctx context.Context) error {
		_, err := pollEvents(ctx, s.quiet, node, after, 0)
		return err
	})
	err = s.act(s.noisy.claim(held, ask("waker", gate)), polls.Wait)
	return wokenPolls(int(answered.Load()), n, err)
}

func wokenPolls(woken, n int, err error) (string, error) {
	if err == nil && woken == 0 {
		err = errors.New("no poll was kept until its answer came")
	}
	return fmt.Sprintf("kept %d of %d long polls, and woke them at once", woken, n), err
}

// allPolls has cells of one tenant, two or more, wait for the end of one run.
func allPolls(s *scene, n int) (string, error) {
	const perConnection = 4000
	run, err := s.noisy.trigger(s.ctx, noisy, "slow")
	if err != nil {
		return "", err
	}
	own, err := s.quiet.trigger(s.ctx, quiet, "slow")
	if err != nil {
		return "", err
	}
	var cell *actor
	polls := make([]grpc.ClientStream, n)
	for i := range polls {
		if i%min(perConnection, n/2) == 0 {
			if cell, err = s.cell(named(noisy, i), noisy); err != nil {
				return "", err
			}
		}
		// As a stream, a unary call needs no goroutine while it waits.
		if polls[i], err = cell.client.Conn().NewStream(s.ctx, &grpc.StreamDesc{}, pb.RecorderService_GetRun_FullMethodName); err == nil {
			err = polls[i].SendMsg(&pb.GetRunRequest{Caller: cell.caller, Run: run, ParkMs: uint32(limits.Park.Milliseconds())})
		}
		if err != nil {
			return "", err
		}
	}
	s.probe("wait for its own run", func(ctx context.Context) error {
		_, err := s.quiet.api.GetRun(ctx, &pb.GetRunRequest{Caller: s.quiet.caller, Run: own, ParkMs: 10})
		return err
	})
	woken := 0
	err = s.act(s.noisy.ends(run, 0, 0), func() error {
		for _, poll := range polls {
			// The others were refused at a limit, or cut off by an election, which the report counts.
			var response pb.GetRunResponse
			if poll.RecvMsg(&response) == nil && response.GetRun().GetState() == pb.RunState_RUN_STATE_COMPLETED {
				woken++
			}
		}
		return nil
	})
	return wokenPolls(woken, n, err)
}
