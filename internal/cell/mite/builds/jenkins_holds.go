package builds

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Jenkins can pause a build's script, and so the watchdog that renews its holds, while its processes go on. So the
// mite renews them too, for as long as Jenkins says that the build is building.
//
// It does not keep a wait alive, nor a grant that the build has yet to hear of. A paused build would then be given
// a lock that it cannot use, and keep everyone else from it. But it does go on with a hold whose release has failed,
// because a lapse would not free that lock, and would interrupt a sound run.

const (
	// renewEvery is the time between two rounds of renewals, in units of Config.Poll.
	renewEvery = 10
	// maxBuildHolds bounds the holds that are kept for one build. One that was released goes in the next round.
	maxBuildHolds = 10_000
)

// buildHolds are the holds of one build.
type buildHolds struct {
	// building is set by each look that finds the build building, and pays for one round of renewals.
	building atomic.Bool
	// complete is false while the build may have holds that were granted before this task began.
	complete atomic.Bool

	mu sync.Mutex
	// byToken has any one lock of each hold.
	byToken map[uint64]*pb.LockName
}

func (h *buildHolds) add(token uint64, lock *pb.LockName) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byToken == nil {
		h.byToken = map[uint64]*pb.LockName{}
	}
	if len(h.byToken) < maxBuildHolds {
		h.byToken[token] = lock
	}
}

func (h *buildHolds) drop(token uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.byToken, token)
}

func (h *buildHolds) list(run string) (holds []*pb.Hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for token, lock := range h.byToken {
		holds = append(holds, &pb.Hold{Lock: lock, Run: run, Token: token})
	}
	return holds
}

// Granted tells the runner of a hold that a build is being given.
func (r *Runner) Granted(hold *pb.Hold) {
	if t := r.tasks.get(hold.Run); t != nil && r.cfg.Driver == Jenkins {
		t.holds.add(hold.Token, hold.Lock)
	}
}

// keepHolds renews holds until ctx ends, with one call for up to 1,000 of a tenant.
func (d *jenkinsDriver) keepHolds(ctx context.Context) {
	trouble := complaint{log: d.log, message: "cannot renew the holds of builds"}
	pace.Every(ctx, renewEvery*d.cfg.Poll, func() {
		building := map[string]map[string]*task{}
		for id := range d.tasks.ids() {
			if t := d.tasks.get(id); t != nil && t.holds.building.Swap(false) {
				if building[t.tenant] == nil {
					building[t.tenant] = map[string]*task{}
				}
				building[t.tenant][id] = t
			}
		}
		var problem atomic.Pointer[pb.Refusal]
		var tenants sync.WaitGroup
		for tenant, tasks := range building {
			tenants.Go(func() {
				problem.CompareAndSwap(nil, d.recoverHolds(ctx, tenant, tasks))
				problem.CompareAndSwap(nil, d.renewHolds(ctx, tenant, tasks))
			})
		}
		tenants.Wait()
		trouble.note(ctx, asError(problem.Load()))
	})
}

// recoverHolds asks the recorder for the holds of the builds that an earlier mite followed. That searches all the
// fleet's locks, so it is done once.
func (d *jenkinsDriver) recoverHolds(ctx context.Context, tenant string, tasks map[string]*task) *pb.Refusal {
	inherited := maps.Clone(tasks)
	maps.DeleteFunc(inherited, func(_ string, t *task) bool { return t.holds.complete.Load() })
	for cursor := ""; len(inherited) > 0; {
		request := &pb.ListLocksRequest{Caller: d.cell.Caller(tenant, ""), Page: &pb.Page{Cursor: cursor}}
		answer, refused := call(ctx, d.cell.Recorder.ListLocks, request)
		if refused != nil {
			return refused
		}
		for _, entry := range answer.Entries {
			ours := entry.Tenant == tenant && entry.Cell == d.cell.Name && entry.Instance == d.cell.Instance
			if t := inherited[entry.Run]; t != nil && ours && entry.State == pb.LockState_LOCK_STATE_HELD {
				t.holds.add(entry.Token, entry.Lock)
			}
		}
		if cursor = answer.NextCursor; cursor == "" {
			break
		}
	}
	for _, t := range inherited {
		t.holds.complete.Store(true)
	}
	return nil
}

func (d *jenkinsDriver) renewHolds(ctx context.Context, tenant string, tasks map[string]*task) *pb.Refusal {
	var holds []*pb.Hold
	for id, t := range tasks {
		holds = append(holds, t.holds.list(id)...)
	}
	for batch := range slices.Chunk(holds, limits.Page) {
		answer, refused := call(ctx, d.cell.Recorder.Renew, &pb.RenewRequest{Caller: d.cell.Caller(tenant, ""), Holds: batch})
		if refused != nil {
			return refused
		}
		for i, renewal := range answer.Renewals {
			hold, why := batch[i], renewal.Refusal
			if why.GetCode() != pb.Code_CODE_LOCK_LOST && why.GetEnding() != pb.Ending_ENDING_MAX_HOLD {
				continue
			}
			// To stop the block is left to its watchdog, which may have begun to: a stop from here could be a
			// second interrupt.
			tasks[hold.Run].holds.drop(hold.Token)
			if why.Ending != pb.Ending_ENDING_UNSPECIFIED { // or it was most likely released
				d.log.Info("no longer renewing a hold", "run", hold.Run, "lock", hold.Lock.Name, "why", why.Message)
			}
		}
	}
	return nil
}
