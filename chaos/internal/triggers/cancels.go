package triggers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/chaos/internal/job"
	"github.com/varroa-fleet/recorder/chaos/internal/ledger"
	"github.com/varroa-fleet/recorder/chaos/internal/workload"
	"github.com/varroa-fleet/recorder/internal/pace"
)

const (
	cancellers = 3
	// aimLimit bounds the wait for a run to reach the stage that a cancel is meant for. So a cell that is down gets
	// cancels too.
	aimLimit = 2 * time.Second
	// deafWithin is how long a build that must be killed may take. None begins later than that before the end.
	deafWithin = 12 * time.Second
)

// scene is one turn of a canceller: a build with a lock of its own.
type scene struct {
	*actor
	mark, caller, owner string
	plan                job.Plan
}

// story is one way for a turn to go. It reports false if it missed the case that it is for.
type story func(*scene, context.Context) bool

// cancelInTurn tells each story in turn. One that misses its case is told again, up to a point, so that a short run or
// a slow machine still gets to every case.
func (a *actor) cancelInTurn(ctx context.Context) {
	const tries = 4
	stories := []story{
		whileHolding(ledger.Lingers), (*scene).whileUnclaimed, (*scene).awaitChild,
		whileHolding(ledger.LeavesChild), (*scene).whileClaimed, (*scene).onceFinished,
		whileHolding(ledger.Obeys, ledger.Deaf), (*scene).whileClaimed, (*scene).atAnyTime,
	}
	next, missed := a.id%cancellers*len(stories)/cancellers, 0
	for turn := 0; pace.Sleep(ctx, time.Duration(a.random.IntN(300))*time.Millisecond); turn++ {
		mark := fmt.Sprintf("c%d-%d", a.id, turn)
		s := &scene{actor: a, mark: mark, caller: pick(a, tenants...), owner: pick(a, tenants...), plan: job.Plan{
			Owner: lockOwner, Lock: mark, Manner: pick(a, ledger.Obeys, ledger.Lingers, ledger.LeavesChild),
			// Until the format has risen, nothing could stop it.
			Endless: a.cfg.Guarded(),
		}}
		if missed++; stories[next%len(stories)](s, ctx) || missed == tries {
			next, missed = next+1, 0
		}
	}
}

func (s *scene) whileUnclaimed(ctx context.Context) bool {
	return s.cancel(ctx, s.start(ctx)) == ledger.Unclaimed
}

// whileClaimed races with the report by which the mite gets leave to start the build.
func (s *scene) whileClaimed(ctx context.Context) bool {
	id := s.start(ctx)
	aim(ctx, time.Millisecond, func(ctx context.Context) bool {
		run, err := s.admin.GetRun(ctx, id)
		return err == nil && run.Cell != ""
	})
	return s.cancel(ctx, id) == ledger.Claimed
}

// whileHolding cancels a build that has its lock. Another build, perhaps of another cell, waits for that.
func whileHolding(manners ...ledger.Manner) story {
	return func(s *scene, ctx context.Context) bool {
		s.plan.Manner, s.plan.Work = pick(s.actor, manners...), 500*time.Millisecond
		if s.plan.Manner == ledger.Deaf && time.Since(s.began)+deafWithin > s.cfg.Duration {
			s.plan.Manner = ledger.Obeys
		}
		id := s.start(ctx)
		held := s.awaitChange(ctx, id, ledger.Granted)
		if held {
			rival := *s
			rival.mark, rival.owner = s.mark+"-rival", pick(s.actor, tenants...)
			rival.plan = job.Plan{Owner: s.plan.Owner, Lock: s.plan.Lock, Manner: ledger.Obeys}
			s.awaitChange(ctx, rival.start(ctx), ledger.Waits)
		}
		return s.cancel(ctx, id) == ledger.Started && held
	}
}

// atAnyTime may meet a build as it starts, asks for its lock, or ends by itself.
func (s *scene) atAnyTime(ctx context.Context) bool {
	s.plan.Endless, s.plan.Work = false, time.Duration(s.random.IntN(200))*time.Millisecond
	id := s.start(ctx)
	pace.Sleep(ctx, time.Duration(s.random.IntN(400))*time.Millisecond)
	s.cancel(ctx, id)
	return true
}

func (s *scene) onceFinished(ctx context.Context) bool {
	s.plan.Endless = false
	id := s.start(ctx)
	s.follow(ctx, s.owner, id)
	return s.cancel(ctx, id) == ledger.Finished
}

// awaitChild has a build wait, under its lock, for one that wants the same lock. No one cancels either.
func (s *scene) awaitChild(ctx context.Context) bool {
	if !s.cfg.Upgraded() {
		return true
	}
	s.plan.Endless, s.plan.Manner = false, ledger.Obeys
	s.plan.Awaits = ledger.Job{Tenant: pick(s.actor, tenants...), Name: finiteJob}
	s.record(ledger.Trigger{Job: s.plan.Awaits, Grant: ledger.Always, Mark: job.AwaitedMark(s.mark), Outcome: history.Unknown})
	id := s.start(ctx)
	return s.follow(ctx, s.owner, id).Result == ledger.Success
}

// start triggers the build until there is an answer. It returns the run, or "" if there is none.
func (s *scene) start(ctx context.Context) string {
	t := ledger.Trigger{Job: ledger.Job{Tenant: s.owner, Name: finiteJob}, Grant: ledger.Always, Key: s.mark, Mark: s.mark}
	if s.plan.Endless {
		t.Job.Name = endlessJob
	}
	for t.Outcome == history.Unknown && ctx.Err() == nil {
		t = s.send(ctx, s.caller, t, s.plan.Parameters(s.mark))
	}
	return t.Run
}

// cancel calls until there is an answer, sometimes once more, and then waits for the run's end. It returns the stage
// at which the first answer found the run, or "".
func (s *scene) cancel(ctx context.Context, id string) (stage ledger.Stage) {
	var call ledger.Cancel
	for id != "" && call.Outcome == history.Unknown && ctx.Err() == nil {
		call = s.cancelAs(ctx, pick(s.actor, s.caller, s.owner), id, s.limit())
	}
	if call.Outcome == history.OK {
		stage = call.Stage()
	}
	if stage != "" && s.oneIn(3) {
		s.cancelAs(ctx, pick(s.actor, s.caller, s.owner), id, callLimit)
	}
	// For as long as it takes, so that builds which the release's mite cannot stop never fill its slots.
	s.follow(ctx, s.owner, id)
	return stage
}

// cancelAs makes one call, by any of a tenant's clients.
func (a *actor) cancelAs(ctx context.Context, tenant, id string, limit time.Duration) ledger.Cancel {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	reason := fmt.Sprintf("(%d)", a.reasons.Add(1))
	call := ledger.Cancel{Run: id, Cancellation: ledger.Cancellation{By: tenant, Reason: reason}, Early: !a.cfg.Guarded()}
	began := time.Since(a.began)
	run, err := pick(a, a.clients[tenant]...).CancelRun(ctx, id, reason)
	if call.Outcome = workload.Outcome(err); err == nil {
		call.Answer = a.sight(run, began)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ledger.Cancels = append(a.ledger.Cancels, call)
	return call
}

// cancelForgotten cancels the endless builds whose turns were cut short. It leaves alone those whose cancel was
// acknowledged, since a second call could make up for the loss of the first.
func (a *actor) cancelForgotten(ctx context.Context, runs []ledger.Run) {
	for _, run := range runs {
		acknowledged := func(call ledger.Cancel) bool { return call.Run == run.ID && call.Outcome == history.OK }
		if run.Job.Name == endlessJob && run.State < ledger.Interrupted && !slices.ContainsFunc(a.ledger.Cancels, acknowledged) {
			a.cancelAs(ctx, run.Job.Tenant, run.ID, callLimit)
		}
	}
}

// awaitChange reports whether the journal shows a change of a run's claim in time.
func (s *scene) awaitChange(ctx context.Context, id string, change ledger.Change) bool {
	return aim(ctx, 10*time.Millisecond, func(context.Context) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.lastChange[id] == change
	})
}

func aim(ctx context.Context, every time.Duration, reached func(context.Context) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, aimLimit)
	defer cancel()
	for !reached(ctx) {
		if !pace.Sleep(ctx, every) {
			return false
		}
	}
	return true
}
