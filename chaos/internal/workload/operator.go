package workload

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const reason = "chaos"

// onRun interrupts or ends a run, or confirms its instance gone.
func (a *actor) onRun(c *client.Client, kind history.Kind, run int) *history.Op {
	return a.insist(history.Op{Kind: kind, Run: run}, a.runCall(c))
}

// runCall never forces.
func (a *actor) runCall(c *client.Client) callFunc {
	return func(ctx context.Context, op *history.Op) (err error) {
		switch name := a.names.run(op.Run); op.Kind {
		case history.Interrupt:
			_, err = c.InterruptRun(ctx, name)
		case history.EndRun:
			_, err = c.EndRun(ctx, name, pb.RunResult_RUN_RESULT_ABORTED)
		case history.KeepHeld:
			_, err = c.ConfirmGone(ctx, a.names.cell(), name, client.KeepHeld())
		default:
			_, err = c.ConfirmGone(ctx, a.names.cell(), name)
		}
		return err
	}
}

// force forces a run off a lock. claim is 0 unless the actor knows it to be the run's.
func (a *actor) force(l history.Lock, run int, claim history.ID) {
	owner, name := a.names.lock(a.group, l)
	a.once(history.Op{Kind: history.Force, Lock: l, Run: run, Claim: claim}, func(ctx context.Context, op *history.Op) (err error) {
		op.Token, err = a.admin.ForceRelease(ctx, owner, name, a.names.run(run), reason)
		return err
	})
}

// meddle lists a lock, and does to another actor what an operator might.
func (a *actor) meddle() {
	l := a.anyLock()
	owner, name := a.names.lock(a.group, l)
	var entries []*pb.LockEntry
	a.once(history.Op{Kind: history.List, Lock: l}, func(ctx context.Context, op *history.Op) (err error) {
		entries, _, err = a.admin.LocksAt(ctx, client.LockFilter{Owner: owner, Name: name})
		for _, entry := range entries {
			op.Rows = append(op.Rows, rowOf(entry))
		}
		return err
	})
	if len(entries) == 0 {
		return
	}
	entry := entries[a.rand.IntN(len(entries))]
	run, c := a.names.number("run", entry.Run), a.operators[a.names.number("tenant", entry.Tenant)]
	switch n := a.rand.IntN(100); {
	case run == 0: // a freeze
	case entry.State == pb.LockState_LOCK_STATE_RELEASING:
		a.force(l, run, 0)
	case n < 8:
		a.onRun(c, history.Interrupt, run)
		a.force(l, run, 0)
	case n < 20:
		a.onRun(c, history.EndRun, run)
	case n < 45 && entry.State == pb.LockState_LOCK_STATE_WAITING:
		a.once(history.Op{Kind: history.DropWaiter, Lock: l, Run: run}, func(ctx context.Context, _ *history.Op) error {
			_, err := a.admin.DropWaiter(ctx, owner, name, entry.Run, reason)
			return err
		})
	}
}

// freeze freezes a lock for a moment, in which waiters gather. It may then do something to them.
func (a *actor) freeze(l history.Lock, then ...func()) {
	owner, name := a.names.lock(a.group, l)
	length := a.between(10*time.Millisecond, 200*time.Millisecond)
	a.once(history.Op{Kind: history.Freeze, Lock: l, Timed: a.chance(30)}, func(ctx context.Context, op *history.Op) error {
		var until time.Time
		if op.Timed {
			until = time.Now().Add(length / 2)
		}
		return a.admin.Freeze(ctx, owner, name, reason, until)
	})
	pace.Sleep(a.ctx, length)
	for _, do := range then {
		do()
	}
	a.insist(history.Op{Kind: history.Thaw, Lock: l}, a.thaw)
}

func (w *Workload) thaw(ctx context.Context, op *history.Op) (err error) {
	owner, name := w.names.lock(op.Group, op.Lock)
	op.Changed, err = w.admin.Thaw(ctx, owner, name)
	return err
}

// sweepFreezes ends the freezes that had timed out, and then took effect after their thaw.
func (w *Workload) sweepFreezes(ctx context.Context) {
	for before := map[string]bool{}; pace.Sleep(ctx, time.Second); {
		entries, _, _ := w.admin.LocksAt(ctx, client.LockFilter{}) // none if it fails; the next sweep will do
		frozen := map[string]bool{}
		for _, entry := range entries {
			group, l := w.names.place(entry.Lock.Name)
			if group == 0 || entry.State != pb.LockState_LOCK_STATE_FROZEN {
				continue
			}
			if frozen[entry.Lock.Name] = true; before[entry.Lock.Name] {
				w.record(ctx, history.Op{Kind: history.Thaw, Actor: actorsPerLane, Group: group, Lock: l}, w.thaw)
			}
		}
		before = frozen
	}
}

// revoke takes the gated lock's export away for a moment.
func (a *actor) revoke() {
	a.setExport(false)
	a.checkGrant()
	pace.Sleep(a.ctx, a.between(0, 100*time.Millisecond))
	a.setExport(true)
}

// revokeUnderWaiters freezes the gated lock, and revokes it once it has several waiters to drop. It brings its own,
// since the lane's other actors seldom come in time on a slow cluster.
func (a *actor) revokeUnderWaiters() {
	const waiters = 3
	var queued, done sync.WaitGroup
	defer done.Wait()
	a.freeze(history.Gated, func() {
		for range waiters {
			waiter := *a
			waiter.rand, waiter.patient = rand.New(rand.NewPCG(a.rand.Uint64(), 0)), true
			queued.Add(1)
			done.Go(func() { waiter.queueAtGate(sync.OnceFunc(queued.Done)) })
		}
		queued.Wait()
		a.revoke()
	})
}

// queueAtGate calls arrived once it waits for the gated lock, or has had another answer.
func (a *actor) queueAtGate(arrived func()) {
	plan := history.Op{Kind: history.Acquire, Locks: history.SetOf(history.Gated), Run: int(a.lastRun.Add(1))}
	t := a.acquire(a.ctx, a.client, plan, client.OnWait(func(client.Wait) { arrived() }))
	if arrived(); t != nil {
		a.letGo(t)
	}
}

func (a *actor) setExport(exported bool) {
	owner, name := a.names.lock(a.group, history.Gated)
	kind, team := history.Revoke, a.names.team(owner)
	if exported {
		kind, team = history.Export, a.names.team(owner, name)
	}
	a.insist(history.Op{Kind: kind}, func(ctx context.Context, _ *history.Op) error {
		_, err := a.admin.Apply(ctx, team)
		return err
	})
}

func (a *actor) checkGrant() {
	owner, name := a.names.lock(a.group, history.Gated)
	a.once(history.Op{Kind: history.CheckGrant}, func(ctx context.Context, _ *history.Op) error {
		return a.client.CheckGrant(ctx, client.Grant{Owner: owner, Lock: name})
	})
}
