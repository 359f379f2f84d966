package workload

import (
	"context"
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
)

// maxDepth bounds nesting.
const maxDepth = 3

// tenure is a lock that an actor was given.
type tenure struct {
	op   *history.Op
	lock *client.Lock
	// scope lists the claims that an acquire inside this one runs in.
	scope []history.ID
	// first is a lock of the claim, and hold names the claim on it.
	first history.Lock
	hold  client.Hold
}

// plan chooses what to ask for.
func (a *actor) plan(outer *tenure) history.Op {
	op := history.Op{Kind: history.Acquire, Locks: history.SetOf(a.anyLock())}
	for a.chance(20) {
		op.Locks |= history.SetOf(a.anyLock())
	}
	switch n := a.rand.IntN(100); {
	case n < 25:
		op.Mode = history.Shared
	case n < 45:
		op.Mode = 2
	case n < 48:
		op.Mode = 1
	}
	if a.chance(25) {
		op.Priority = a.rand.IntN(4) - 1
	}
	op.Try, op.FreeOnExpiry = a.chance(20), a.chance(40)
	if outer != nil {
		op.Run, op.Within = outer.op.Run, outer.scope
	} else {
		op.Run = int(a.lastRun.Add(1))
	}
	return op
}

func (a *actor) options(op *history.Op) (name string, opts []client.Option) {
	opts = []client.Option{client.TTL(a.between(time.Second, 2*time.Second)), client.Priority(op.Priority), client.Note(note(op.ID))}
	locks := slices.Collect(op.Locks.All())
	a.rand.Shuffle(len(locks), func(i, j int) { locks[i], locks[j] = locks[j], locks[i] })
	for _, l := range locks[1:] {
		opts = append(opts, client.Also(a.names.lock(op.Group, l)))
	}
	if op.Mode == history.Shared {
		opts = append(opts, client.Shared())
	} else if op.Mode != history.Exclusive {
		opts = append(opts, client.Limit(int(op.Mode)))
	}
	if op.FreeOnExpiry {
		opts = append(opts, client.FreeOnExpiry())
	}
	if len(op.Within) == 0 { // an inner acquire must inherit its run
		opts = append(opts, client.Run(a.names.run(op.Run)))
	}
	owner, name := a.names.lock(op.Group, locks[0])
	return name, append(opts, client.Owner(owner))
}

// acquire returns nil unless the locks were granted.
func (a *actor) acquire(ctx context.Context, c *client.Client, plan history.Op, extra ...client.Option) *tenure {
	timeout := forever
	switch {
	case a.patient:
	case a.chance(3):
		timeout = a.between(100*time.Microsecond, 5*time.Millisecond)
	case plan.Try || a.chance(60):
		timeout = a.between(20*time.Millisecond, 800*time.Millisecond)
	}
	t := &tenure{scope: plan.Within}
	t.op = a.do(ctx, timeout, plan, func(ctx context.Context, op *history.Op) (err error) {
		take := c.Acquire
		if op.Try {
			take = c.TryAcquire
		}
		name, opts := a.options(op)
		t.lock, err = take(ctx, name, append(opts, extra...)...)
		return err
	})
	if t.lock == nil {
		return nil
	}
	t.op.Token = t.lock.Token()
	for _, hold := range t.lock.Holds() {
		if hold.Token == t.op.Token && !t.lock.Reentered() {
			_, t.first = a.names.place(hold.Name)
			t.hold = hold
			t.op.Taken |= history.SetOf(t.first)
		}
	}
	if t.op.Holds() {
		t.scope = append(slices.Clip(t.scope), t.op.ID)
	}
	a.believes(t)
	return t
}

// believes reports whether the holder would go on with its work, and notes it.
func (a *actor) believes(t *tenure) bool {
	now := a.log.Now() // read first, so that a pause here cannot stretch the belief
	alive := t.lock.Context().Err() == nil
	if alive {
		t.op.Believed = now
	}
	t.op.Leased = max(t.op.Leased, a.log.At(t.lock.ValidUntil()))
	return alive
}

// work holds on for d, or until the lock is lost.
func (a *actor) work(t *tenure, d time.Duration) {
	const glance = 20 * time.Millisecond
	for ; d > 0 && a.believes(t); d -= glance {
		pace.Sleep(a.ctx, min(d, glance))
	}
}

// hold takes locks, uses them and lets go of them.
func (a *actor) hold(ctx context.Context, outer *tenure, extra ...client.Option) {
	t := a.acquire(ctx, a.client, a.plan(outer), extra...)
	if t == nil {
		return
	}
	if outer == nil {
		a.endTooEarly(t)
	}
	for t.op.Holds() && a.chance(55) {
		a.ask(t)
		a.believes(t)
	}
	writes := 20
	if a.cfg.Chores {
		writes = 7 // under a small budget each waits behind its tenant's acquires, and keeps the lock meanwhile
	}
	for t.op.Holds() && a.chance(writes) {
		a.setValue(a.client, t)
		a.believes(t)
	}
	if a.chance(1) {
		a.work(t, a.between(500*time.Millisecond, 1500*time.Millisecond)) // long enough to need renews
	} else {
		a.work(t, a.between(0, 5*time.Millisecond))
	}
	if len(t.scope) < maxDepth && a.chance(30) {
		if a.chance(50) {
			a.hold(t.lock.Context(), t)
		} else {
			a.hold(a.ctx, t, client.Within(t.lock.Scope()...))
		}
	}
	a.believes(t)
	if !t.op.Holds() {
		_ = t.lock.Release(a.ctx) // frees nothing, as the outer hold's later answers must show
		return
	}
	a.letGo(t)
}

// letGo ends a hold in one of the ways there are. Release always follows, late or not.
func (a *actor) letGo(t *tenure) {
	first := true
	ending := 3
	if len(t.scope) > 1 {
		ending = 15 // it then has several holds to reach
	}
	switch n := a.rand.IntN(100); {
	case n < 10:
		a.releaseHold(t)
		first = false
	case n < 10+ending:
		a.insist(history.Op{Kind: history.EndRun, Run: t.op.Run, Claim: t.op.ID}, a.runCall(a.client))
		a.askLate(t)
	case n < 10+2*ending:
		a.force(t.first, t.op.Run, t.op.ID)
		a.onRun(a.client, history.Interrupt, t.op.Run)
		a.askLate(t)
		a.force(t.first, t.op.Run, t.op.ID)
	}
	if first {
		a.believes(t)
	}
	a.insist(history.Op{Kind: history.Release, Claim: t.op.ID}, func(ctx context.Context, op *history.Op) error {
		// With time left, an error says only that the lock had been lost.
		err := t.lock.Release(ctx)
		op.Changed, first = first && err == nil, false
		if deadline, _ := ctx.Deadline(); err != nil && (ctx.Err() != nil || time.Until(deadline) <= 0) {
			return context.DeadlineExceeded
		}
		return nil
	})
	if a.chance(8) {
		a.releaseHold(t)
	} else if a.chance(15) {
		a.askLate(t)
	}
}

// askLate is ask for a holder that has lost its lock, and may also write as if it had not.
func (a *actor) askLate(t *tenure) {
	if a.chance(50) {
		a.setValue(a.client, t)
	}
	a.ask(t)
}

// ask renews or validates a hold, whatever has become of it.
func (a *actor) ask(t *tenure) {
	op := history.Op{Kind: history.Renew, Claim: t.op.ID, Lock: t.first}
	switch n := a.rand.IntN(100); {
	case n < 40:
		op.Kind = history.Validate
		a.once(op, func(ctx context.Context, _ *history.Op) error {
			return a.client.Validate(ctx, t.hold.Owner, t.hold.Name, t.hold.Token)
		})
	case n < 60 && t.lock.Context().Err() == nil:
		a.once(op, func(ctx context.Context, _ *history.Op) error {
			if t.lock.Renew(ctx) != nil {
				return context.Canceled // the client's own verdict, perhaps, and not the recorder's
			}
			return nil
		})
	default:
		a.once(op, func(ctx context.Context, op *history.Op) error {
			lease, err := a.client.RenewHold(ctx, t.hold)
			if err == nil {
				t.op.Leased = max(t.op.Leased, op.Call+lease-lease/100)
			}
			return err
		})
	}
}

func (a *actor) releaseHold(t *tenure) {
	a.insist(history.Op{Kind: history.ReleaseHold, Claim: t.op.ID}, func(ctx context.Context, op *history.Op) (err error) {
		op.Changed, err = a.client.ReleaseHold(ctx, t.hold)
		return err
	})
}

// acquireAndDie takes locks through a client that is then closed, and so stops renewing. It returns
// the run, which the caller must see to: even a failed acquire may have left a hold.
func (a *actor) acquireAndDie(asCell bool) (run int, t *tenure) {
	plan, cfg := a.plan(nil), a.clientConfig(a.via)
	if plan.Try = false; asCell {
		cfg.Cell, cfg.Instance, cfg.TLS = a.names.cell(), a.names.run(plan.Run), a.cellTLS
	}
	c, err := client.New(cfg)
	if err != nil {
		a.cfg.Logger.Error("cannot make a short-lived client", "error", err)
		return plan.Run, nil
	}
	defer func() { _ = c.Close() }()
	if t = a.acquire(a.ctx, c, plan); t != nil && a.chance(60) {
		a.acquire(t.lock.Context(), c, a.plan(t)) // so that one end has several claims to free
	}
	if t != nil && a.chance(50) {
		a.setValue(c, t) // so that a lapse has a leader to depose
	}
	if t != nil && asCell {
		a.confirmTooEarly(t)
	}
	return plan.Run, t
}

// goSilent lets a lease lapse.
func (a *actor) goSilent() {
	run, t := a.acquireAndDie(false)
	if t != nil {
		pace.Sleep(a.ctx, t.op.Leased-a.log.Now()+a.between(50*time.Millisecond, 300*time.Millisecond))
		a.askLate(t)
		if a.chance(50) {
			a.force(t.first, run, t.op.ID)
		}
		if a.chance(50) {
			a.releaseHold(t)
		}
	}
	a.onSilentRun(a.client, history.EndRun, run)
}

// loseInstance has a cell's pod vanish with its locks.
func (a *actor) loseInstance() {
	run, t := a.acquireAndDie(true)
	a.onSilentRun(a.admin, history.ConfirmGone, run)
	if t != nil {
		a.releaseHold(t)
	}
}
