package builds

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/mite/cell"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// fullPoll is how many runs one poll shows at most.
	fullPoll = 32
	// searchPage is how many of a tenant's runs hiddenRuns reads at one time.
	searchPage = 100
	// stuckAfter is how long a tenant at its limit of builds may stand still, in units of Config.Poll.
	stuckAfter = 600
	// adoptEvery is the time between two lists of the open runs, in units of Config.Poll. Only each
	// interruptedEvery-th takes up those that are interrupted, which may stay so for good.
	adoptEvery, interruptedEvery = 15, 20
)

// takeTriggers gives a task to each run that is sent to the cell, while there is room. What it does
// not take stays with the recorder.
func (r *Runner) takeTriggers(ctx context.Context) {
	trouble := complaint{log: r.log, message: "cannot ask for triggers"}
	for await(ctx, r.adopted) && ctx.Err() == nil {
		changed, pause := r.tasks.changed.Next(), r.cfg.Poll/4
		if r.ready() && r.countSlots().freeForChild() {
			poll := &pb.PollTriggersRequest{Caller: r.cell.Caller("", ""), ParkMs: uint32(cell.Park.Milliseconds())}
			if r.heldBack.Load() {
				poll.ParkMs = 0 // to learn at once if nothing is held back any more
			}
			answer, refused := call(ctx, r.cell.Recorder.PollTriggers, poll)
			trouble.note(ctx, asError(refused))
			if r.take(ctx, answer.GetRuns()) || refused == nil && len(answer.Runs) == 0 {
				continue
			}
			if r.heldBack.Load() {
				pause = r.cfg.Poll
			}
		}
		// The same runs would be shown again at once.
		pace.SleepOrWake(ctx, pause, changed)
	}
}

// take reports whether it got any further.
func (r *Runner) take(ctx context.Context, runs []*pb.Run) (progress bool) {
	candidates, seesAll, s := slices.Clone(runs), len(runs) < fullPoll, r.countSlots()
	hasTask := func(run *pb.Run) bool { return r.tasks.get(run.Id) != nil }
	blocked := func(run *pb.Run) bool { return !s.admits(run, false) && !hasTask(run) }
	if !seesAll && s.freeForChild() && slices.ContainsFunc(runs, blocked) {
		var hidden []*pb.Run
		hidden, seesAll = r.hiddenRuns(ctx, runs)
		candidates, s = append(candidates, hidden...), r.countSlots()
	}
	// The poll may have been parked for seconds, and nothing is claimed that cannot be started.
	if !r.ready() {
		r.heldBack.Store(false)
		return false
	}
	candidates = slices.DeleteFunc(candidates, hasTask)
	chosen := s.fill(candidates, seesAll)
	r.heldBack.Store(len(chosen) < len(candidates))
	for _, run := range chosen {
		progress = r.tasks.add(newTask(run, r.cell.NewKey())) || progress
	}
	if seesAll {
		r.refuseStuck(s, candidates)
	}
	if progress || len(runs) < fullPoll {
		return progress
	}
	// Runs that wait their turn fill the poll, and would hide every other job's. A claim moves them
	// out of sight, and their tasks can repeat it with the same key.
	for _, run := range runs {
		if t := r.tasks.get(run.Id); t != nil && t.claim != nil {
			_, refused := call(ctx, r.cell.Recorder.ClaimRun, r.claimOf(t))
			progress = progress || refused == nil
		}
	}
	return progress
}

// refuseStuck fails a child of each tenant whose builds have done nothing but wait, at their limit, for too long. Its
// parent can then end, which makes room.
func (r *Runner) refuseStuck(s *slots, runs []*pb.Run) {
	since, patience := map[string]time.Time{}, stuckAfter*r.cfg.Poll
	for tenant, run := range s.stuck(runs) {
		if since[tenant] = cmp.Or(r.stuckSince[tenant], time.Now()); time.Since(since[tenant]) < patience {
			continue
		}
		t := newTask(run, r.cell.NewKey())
		t.unwanted = refusal.New(pb.Code_CODE_THROTTLED, "tenant %s has reached its limit of %d builds on cell %s, "+
			"and all of them have waited for %s; raise --max-builds, or shorten the chains of builds",
			tenant, s.mostOfTenant(), r.cell.Name, patience)
		r.tasks.add(t)
		delete(since, tenant)
	}
	r.stuckSince = since
}

// hiddenRuns returns, oldest first, the cell's pending runs that a full poll did not show, and whether those are all.
// Runs that may not start yet would otherwise hide the children that their tenant waits for, and other tenants' runs.
func (r *Runner) hiddenRuns(ctx context.Context, shown []*pb.Run) (hidden []*pb.Run, all bool) {
	began := time.Now()
	if began.Before(r.nextSearch) {
		return nil, false
	}
	// The longer the backlog, the rarer the search.
	defer func() { r.nextSearch = time.Now().Add(4 * time.Since(began)) }()
	byAge := func(a, b *pb.Run) int { return strings.Compare(a.Id, b.Id) }
	oldest := slices.MinFunc(shown, byAge)
	config, _ := r.cell.Config()
	all = true
	for _, slot := range config.GetPlacement().GetPlacement().GetTenants() {
		list := &pb.ListRunsRequest{Caller: r.cell.Caller(slot.Name, ""), Page: &pb.Page{Limit: searchPage}}
		for more := !slot.Standby; more; {
			answer, refused := call(ctx, r.cell.Recorder.ListRuns, list)
			all = all && refused == nil
			list.Page.Cursor = answer.GetNextCursor()
			more = list.Page.Cursor != ""
			for _, run := range answer.GetRuns() {
				more = more && run.Id > oldest.Id
				unclaimed := run.State == pb.RunState_RUN_STATE_PENDING && run.Cell == ""
				atHome := slot.Slots <= 1 || run.WaitingFor.GetCell() == r.cell.Name
				if unclaimed && atHome && !slices.ContainsFunc(shown, func(s *pb.Run) bool { return s.Id == run.Id }) {
					hidden = append(hidden, run)
				}
			}
		}
	}
	slices.SortFunc(hidden, byAge)
	return hidden, all
}

// adoptOpenRuns gives a task to each open run of the cell that has none. Once is not enough: a
// claim that a killed mite had sent may take effect after its successor has looked.
func (r *Runner) adoptOpenRuns(ctx context.Context) {
	trouble := complaint{log: r.log, message: "cannot list the cell's open runs"}
	for round := 0; ctx.Err() == nil; {
		refused := r.adopt(ctx, round%interruptedEvery == 0)
		trouble.note(ctx, asError(refused))
		pause := r.cfg.Poll
		if refused == nil {
			if round++; round == 1 {
				close(r.adopted)
			}
			pause *= adoptEvery
		}
		pace.Sleep(ctx, pause)
	}
}

func (r *Runner) adopt(ctx context.Context, interruptedToo bool) *pb.Refusal {
	// What the list says of these may be out of date by the time that it arrives.
	known, open := r.tasks.ids(), map[string]bool{}
	refused := r.eachOpenRun(ctx, func(run *pb.Run) {
		open[run.Id] = true
		// Without a ref, a recorded run is of a build that reports for itself.
		outsider := run.Cause == pb.Cause_CAUSE_RECORDED && run.Ref == ""
		if !known[run.Id] && !outsider && (interruptedToo || run.State != pb.RunState_RUN_STATE_INTERRUPTED) {
			r.tasks.add(newTask(run, nil))
		}
	})
	for key := range r.unheard.Range {
		if id, _ := key.(string); refused == nil && !open[id] {
			r.unheard.Delete(id)
		}
	}
	return refused
}

func (r *Runner) eachOpenRun(ctx context.Context, visit func(*pb.Run)) *pb.Refusal {
	for cursor := ""; ; {
		answer, refused := call(ctx, r.cell.Recorder.ListCellRuns, &pb.ListCellRunsRequest{Caller: r.cell.Caller("", ""), Page: &pb.Page{Cursor: cursor}})
		for _, run := range answer.GetRuns() {
			visit(run)
		}
		if cursor = answer.GetNextCursor(); cursor == "" {
			return refused
		}
	}
}

func (r *Runner) ready() bool { return r.driver.obstacle() == pb.Obstacle_OBSTACLE_UNSPECIFIED }
