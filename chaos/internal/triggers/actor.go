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
	a.watch(ctx, t.Job.Tenant, answer.Run)
	if t.Key != "" && a.oneIn(2) {
		if t.Clashes = a.oneIn(4); t.Clashes {
			t.Mark += "-other"
		}
		send(t)
	}
}

// send makes one call, by any of the tenant's clients. Some give up at once, so that outcomes are
// unknown even without a fault.
func (a *actor) send(ctx context.Context, caller string, t ledger.Trigger, parameters map[string]string) ledger.Trigger {
	limit := callLimit
	if a.oneIn(6) {
		limit = time.Duration(a.random.IntN(5000)) * time.Microsecond
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	call := time.Since(a.began)
	run, err := pick(a, a.clients[caller]...).Trigger(ctx, client.Trigger{Owner: t.Job.Tenant, Job: t.Job.Name, Key: t.Key, Parameters: parameters})
	if t.Outcome, t.Run = workload.Outcome(err), run.GetId(); err == nil {
		a.sight(run, call)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ledger.Triggers = append(a.ledger.Triggers, t)
	return t
}

// abandon has the caller cancel a run, or its owner end it, without a look at whether its build has begun.
func (a *actor) abandon(ctx context.Context, caller, owner, id string) {
	pace.Sleep(ctx, pick(a, 0, 0, 50*time.Millisecond))
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	act := ledger.Act{Kind: pick(a, ledger.Cancel, ledger.End), Run: id}
	var effect *pb.Effect
	var err error
	if act.Kind == ledger.Cancel {
		var run *pb.Run
		if run, err = pick(a, a.clients[caller]...).CancelRun(ctx, id, ""); run.GetCancellation() == nil || run.Ended == nil {
			effect = &pb.Effect{EarlierResult: pb.RunResult_RUN_RESULT_ABORTED} // it had started
		}
	} else {
		effect, err = pick(a, a.clients[owner]...).EndRun(ctx, id, pb.RunResult_RUN_RESULT_NOT_BUILT)
	}
	act.Outcome, act.Late = workload.Outcome(err), effect.GetEarlierResult() != pb.RunResult_RUN_RESULT_UNSPECIFIED
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ledger.Acts = append(a.ledger.Acts, act)
}

// watch reads a run from one node after another, until it has ended.
func (a *actor) watch(ctx context.Context, owner, id string) {
	ctx, cancel := context.WithTimeout(ctx, watchLimit)
	defer cancel()
	for ended := false; !ended && pace.Sleep(ctx, poll); {
		call := time.Since(a.began)
		if run, err := pick(a, a.clients[owner]...).GetRun(ctx, id); err == nil {
			a.sight(run, call)
			ended = runOf(run).State >= ledger.Interrupted
		}
	}
}

func (w *Workload) sight(run *pb.Run, call history.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ledger.Sightings = append(w.ledger.Sightings, ledger.Sighting{Run: runOf(run), Call: call, Return: time.Since(w.began)})
}

var states = map[pb.RunState]ledger.State{
	pb.RunState_RUN_STATE_PENDING:     ledger.Pending,
	pb.RunState_RUN_STATE_QUEUED:      ledger.Queued,
	pb.RunState_RUN_STATE_RUNNING:     ledger.Running,
	pb.RunState_RUN_STATE_INTERRUPTED: ledger.Interrupted,
	pb.RunState_RUN_STATE_COMPLETED:   ledger.Completed,
}

func runOf(run *pb.Run) ledger.Run {
	r := ledger.Run{
		ID: run.Id, Job: ledger.Job{Tenant: run.Tenant, Name: run.Job}, Number: run.BuildNumber,
		State: states[run.State], Reason: run.Reason, Producer: run.Upstream.GetId(),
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
