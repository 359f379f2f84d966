package triggers

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/chaos/internal/ledger"
	"github.com/varroa-fleet/recorder/chaos/internal/workload"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	callLimit = 10 * time.Second
	// watchLimit is how long an actor follows a run. It also bounds the backlog of a cell that is down.
	watchLimit = 3 * time.Second
)

// actor makes one trigger after another.
type actor struct {
	*Workload
	id     int
	random *rand.Rand
}

func (w *Workload) newActor(id int) *actor {
	return &actor{Workload: w, id: id, random: rand.New(rand.NewPCG(w.cfg.Seed, 1<<32+uint64(id)))}
}

func pick[T any](a *actor, from ...T) T { return from[a.random.IntN(len(from))] }

func (a *actor) oneIn(n int) bool { return a.random.IntN(n) == 0 }

func (a *actor) run(ctx context.Context) {
	for turn := 0; pace.Sleep(ctx, time.Duration(a.random.IntN(1000))*time.Millisecond); turn++ {
		a.turn(ctx, fmt.Sprintf("t%d-%d", a.id, turn))
	}
}

func (a *actor) turn(ctx context.Context, mark string) {
	caller, grant := pick(a, tenants...), pick(a, ledger.Always, ledger.Always, ledger.Sometimes, ledger.Sometimes, ledger.Never)
	t := ledger.Trigger{Job: ledger.Job{Tenant: pick(a, tenants...), Name: string(grant)}, Grant: grant, Mark: mark}
	if t.Job.Tenant == caller {
		t.Grant = ledger.Always
	}
	if !a.oneIn(3) {
		t.Key = mark
	}
	nap := pick(a, "0", "0.1", "0.3", "0.8")
	result := pick(a, ledger.Success, ledger.Success, ledger.Success, ledger.Unstable, ledger.Failure)
	send := func(t ledger.Trigger) ledger.Trigger {
		return a.send(ctx, caller, t, map[string]string{"mark": t.Mark, "nap": nap, "result": string(result)})
	}
	answer := send(t)
	for t.Key != "" && answer.Outcome == history.Unknown && ctx.Err() == nil && !a.oneIn(5) {
		answer = send(t)
	}
	if answer.Outcome != history.OK {
		return
	}
	if a.oneIn(8) && a.cfg.Guarded() {
		a.abandon(ctx, caller, t.Job.Tenant, answer.Run)
	}
	watching, cancel := context.WithTimeout(ctx, watchLimit)
	defer cancel()
	a.follow(watching, t.Job.Tenant, answer.Run)
	if t.Key != "" && a.oneIn(2) {
		if t.Clashes = a.oneIn(4); t.Clashes {
			t.Mark += "-other"
		}
		send(t)
	}
}

// limit is that of one call. Some give up at once, so that outcomes are unknown even without a fault.
func (a *actor) limit() time.Duration {
	if a.oneIn(6) {
		return time.Duration(a.random.IntN(5000)) * time.Microsecond
	}
	return callLimit
}

// send makes one call, by any of the tenant's clients.
func (a *actor) send(ctx context.Context, caller string, t ledger.Trigger, parameters map[string]string) ledger.Trigger {
	ctx, cancel := context.WithTimeout(ctx, a.limit())
	defer cancel()
	t.Early = !a.cfg.Guarded()
	call := time.Since(a.began)
	run, err := pick(a, a.clients[caller]...).Trigger(ctx, client.Trigger{Owner: t.Job.Tenant, Job: t.Job.Name, Key: t.Key, Parameters: parameters})
	if t.Outcome, t.Run = workload.Outcome(err), run.GetId(); err == nil {
		a.sight(run, call)
	}
	a.record(t)
	return t
}

func (w *Workload) record(t ledger.Trigger) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ledger.Triggers = append(w.ledger.Triggers, t)
}

// abandon has the caller cancel a run, or its owner end it, without a look at whether its build has begun.
func (a *actor) abandon(ctx context.Context, caller, owner, id string) {
	pace.Sleep(ctx, pick(a, 0, 0, 50*time.Millisecond))
	if a.oneIn(2) {
		a.cancelAs(ctx, caller, id, callLimit)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	_, err := pick(a, a.clients[owner]...).EndRun(ctx, id, pb.RunResult_RUN_RESULT_NOT_BUILT)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ledger.Acts = append(a.ledger.Acts, ledger.Act{Run: id, Outcome: workload.Outcome(err)})
}

// follow reads a run from one node after another, until it or ctx has ended. It returns the last answer.
func (a *actor) follow(ctx context.Context, owner, id string) (last ledger.Run) {
	for id != "" && last.State < ledger.Interrupted && pace.Sleep(ctx, poll) {
		call := time.Since(a.began)
		if run, err := pick(a, a.clients[owner]...).GetRun(ctx, id); err == nil {
			last = a.sight(run, call)
		}
	}
	return last
}

func (w *Workload) sight(run *pb.Run, call history.Time) ledger.Run {
	s := ledger.Sighting{Run: w.runOf(run), Call: call, Return: time.Since(w.began)}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ledger.Sightings = append(w.ledger.Sightings, s)
	return s.Run
}

var states = map[pb.RunState]ledger.State{
	pb.RunState_RUN_STATE_PENDING:     ledger.Pending,
	pb.RunState_RUN_STATE_QUEUED:      ledger.Queued,
	pb.RunState_RUN_STATE_RUNNING:     ledger.Running,
	pb.RunState_RUN_STATE_INTERRUPTED: ledger.Interrupted,
	pb.RunState_RUN_STATE_COMPLETED:   ledger.Completed,
}

func (w *Workload) runOf(run *pb.Run) ledger.Run {
	r := ledger.Run{
		ID: run.Id, Job: ledger.Job{Tenant: run.Tenant, Name: run.Job}, Number: run.BuildNumber,
		State: states[run.State], Reason: run.Reason, Claimed: run.Cell != "", Begun: run.Started != nil,
		Cancellation: ledger.Cancellation{By: run.Cancellation.GetBy().GetTenant(), Reason: run.Cancellation.GetReason()},
	}
	r.Alive = r.State >= ledger.Interrupted && w.lives.Alive(run.Id)
	if run.Cause == pb.Cause_CAUSE_UPSTREAM {
		r.Producer = run.Upstream.GetId()
	} else {
		r.Parent = run.Upstream.GetId()
	}
	if run.Result != pb.RunResult_RUN_RESULT_UNSPECIFIED {
		r.Result = ledger.Result(strings.TrimPrefix(run.Result.String(), "RUN_RESULT_"))
	}
	for _, p := range run.Parameters {
		if p.Name == "mark" {
			r.Mark = p.Value
		}
	}
	return r
}
