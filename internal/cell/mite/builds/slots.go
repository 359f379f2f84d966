package builds

import (
	"slices"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// buildsPerSlot is how many builds, at work or waiting, a tenant may have for each slot of the cell.
const buildsPerSlot = 4

// slots decides which pending runs may start. It is a count of the cell's triggered builds at one moment.
//
// A build that waits for a run yields its slot, since that run may need it. One that waits for a lock yields its slot
// only to a child, which is a run that some build may be waiting for: the lock's holder may be that child's parent.
//
// A waiting build still costs memory, so each tenant's are bounded, in steps that leave the way open for what they
// wait for. No step holds back a run of another tenant. With N slots:
//
//   - Once N of a tenant's builds wait for runs, only its children start, and the newest first, as the deepest.
//   - Once it has buildsPerSlot × N builds, they start one at a time. That is a depth-first walk of one chain.
//   - No chain is longer than limits.Depth, so that many more builds are enough, and then none starts.
//
// Long chains that pass to and fro between tenants can still get stuck at that limit, since each tenant walks on by
// itself. refuseStuck ends that.
type slots struct {
	limit   int
	cell    usage
	tenants map[string]usage
	// awaited has the runs that builds of this cell wait for.
	awaited map[string]bool
}

// usage counts builds by what they do.
type usage struct{ working, forLocks, forRuns int }

func (u usage) total() int { return u.working + u.forLocks + u.forRuns }

func (u usage) plus(v usage) usage {
	return usage{u.working + v.working, u.forLocks + v.forLocks, u.forRuns + v.forRuns}
}

func newSlots(limit int) *slots {
	return &slots{limit: limit, tenants: map[string]usage{}, awaited: map[string]bool{}}
}

func (r *Runner) countSlots() *slots {
	s := newSlots(r.cfg.MaxBuilds)
	for _, t := range r.tasks.all() {
		runs, forLock := t.waits.current()
		for _, id := range runs {
			s.awaited[id] = true
		}
		switch {
		case t.run.Load().Cause == pb.Cause_CAUSE_RECORDED: // the mite did not start it
		case len(runs) > 0:
			s.count(t.tenant, usage{forRuns: 1})
		case forLock:
			s.count(t.tenant, usage{forLocks: 1})
		default:
			s.count(t.tenant, usage{working: 1})
		}
	}
	return s
}

func (s *slots) count(tenant string, u usage) {
	s.cell, s.tenants[tenant] = s.cell.plus(u), s.tenants[tenant].plus(u)
}

// freeForChild reports whether there is a slot for a child, and free whether there is one for any run.
func (s *slots) freeForChild() bool { return s.cell.working < s.limit }
func (s *slots) free() bool         { return s.cell.working+s.cell.forLocks < s.limit }

func (s *slots) isChild(run *pb.Run) bool {
	// A parent's state is unset if the run's tenant may not read it.
	hasParent := run.Cause == pb.Cause_CAUSE_TRIGGER && run.Upstream != nil
	return s.awaited[run.Id] || hasParent && run.Upstream.State < pb.RunState_RUN_STATE_INTERRUPTED
}

func (s *slots) mostOfTenant() int { return buildsPerSlot*s.limit + limits.Depth }

// stuck returns, for each tenant that has all the builds that it may have and none at work, its newest pending child.
func (s *slots) stuck(runs []*pb.Run) map[string]*pb.Run {
	newest := map[string]*pb.Run{}
	for _, run := range runs {
		u := s.tenants[run.Tenant]
		if u.working == 0 && u.total() >= s.mostOfTenant() && s.isChild(run) && run.Id > newest[run.Tenant].GetId() {
			newest[run.Tenant] = run
		}
	}
	return newest
}

func (s *slots) crowded(tenant string) bool {
	u := s.tenants[tenant]
	return u.forRuns >= s.limit || u.total() >= buildsPerSlot*s.limit
}

// admits reports whether a run may start. seesAll means that the caller has all pending runs, and so the newest.
func (s *slots) admits(run *pb.Run, seesAll bool) bool {
	u := s.tenants[run.Tenant]
	switch {
	case !s.isChild(run):
		return s.free() && !s.crowded(run.Tenant)
	case !s.freeForChild():
		return false
	case u.total() < buildsPerSlot*s.limit:
		return true
	default:
		return seesAll && u.working == 0 && u.total() < s.mostOfTenant()
	}
}

// fill returns the runs to start, and counts them. Each run in the list is a turn of its tenant, which may use it for
// another of its runs. So the order among tenants is that of the list.
func (s *slots) fill(runs []*pb.Run, seesAll bool) (chosen []*pb.Run) {
	left := map[string][]*pb.Run{}
	for _, run := range runs {
		left[run.Tenant] = append(left[run.Tenant], run)
	}
	for _, turn := range runs {
		own := slices.DeleteFunc(left[turn.Tenant], func(run *pb.Run) bool { return !s.admits(run, seesAll) })
		if len(own) > 0 {
			i := s.preferred(own)
			chosen = append(chosen, own[i])
			own = slices.Delete(own, i, i+1)
			s.count(turn.Tenant, usage{working: 1})
		}
		left[turn.Tenant] = own
	}
	return chosen
}

// preferred returns the index of the one to start among some runs of one tenant. Run ids sort by age.
func (s *slots) preferred(runs []*pb.Run) (best int) {
	if !s.crowded(runs[0].Tenant) {
		return max(0, slices.IndexFunc(runs, func(run *pb.Run) bool { return s.awaited[run.Id] }))
	}
	for i, run := range runs {
		if run.Id > runs[best].Id {
			best = i
		}
	}
	return best
}
