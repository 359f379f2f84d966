package workload

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
)

const (
	pools = 4
	// slowPools is how many of them also have reservations and long holds, which keep their queues from moving fast.
	slowPools = 2
	// takers is how many callers of each pool ask for any members, one turn after another.
	takers = 4
)

// poolUser is an actor on one pool. All but the person who reserves are cells, since with TLS every other client is
// the same user.
type poolUser struct {
	*actor
	pool  int
	guest bool
	// busy has the member that a long hold has just got, for the editor to remove.
	busy *atomic.Uint32
}

func (w *Workload) startPools(ctx context.Context) {
	for pool := 1; pool <= pools; pool++ {
		seat, busy := 0, &atomic.Uint32{}
		newUser := func() *poolUser {
			seat++
			stream := uint64(pool<<32 + seat)
			a := &actor{Workload: w, seat: seat, rand: rand.New(rand.NewPCG(w.cfg.Seed, stream))}
			a.client = w.cells[(pool+seat)%len(w.cells)]
			return &poolUser{actor: a, pool: pool, busy: busy}
		}
		w.actors.Go(func() {
			editor := &poolEditor{poolUser: newUser()}
			if !editor.create() {
				return
			}
			for range takers {
				taker := newUser()
				w.actors.Go(func() { taker.repeat(taker.take) })
			}
			laggard, person, freezer := newUser(), newUser(), newUser()
			person.client, person.guest = w.operators[pool%tenants], true
			if pool <= slowPools {
				w.actors.Go(func() { laggard.repeat(laggard.overstay) })
				w.actors.Go(func() { person.repeat(person.reserve) })
			}
			w.background.Go(func() { freezer.freezePattern(ctx) })
			editor.repeat(editor.change)
		})
	}
}

func (u *poolUser) repeat(turn func()) {
	for !u.draining.Load() && u.ctx.Err() == nil {
		turn()
	}
}

func (u *poolUser) rest(low, high time.Duration) { pace.Sleep(u.ctx, u.between(low, high)) }

func (u *poolUser) anyMember() history.Members { return 1 << u.rand.IntN(history.PoolSize) }

// plan asks for members of the pool, or for one or two by name, whether they are in it or not.
func (u *poolUser) plan() history.Op {
	op := history.Op{Kind: history.TakeMembers, PoolCall: history.PoolCall{Pool: u.pool, Guest: u.guest}}
	if op.FreeOnExpiry = u.chance(40); u.chance(20) {
		op.Priority = u.rand.IntN(3) - 1
	}
	if u.chance(25) {
		if op.Named = u.anyMember(); u.chance(20) {
			op.Named |= u.anyMember()
		}
		return op
	}
	selectors := []history.Selector{history.Any, history.Any, history.Red, history.NotRed, history.GPU, history.NoGPU, history.RedGPU}
	for op.Quantity, op.Selector = 1, selectors[u.rand.IntN(len(selectors))]; op.Quantity < 4 && u.chance(35); {
		op.Quantity++
	}
	return op
}

func (u *poolUser) options(op *history.Op) (name string, opts []client.Option) {
	opts = []client.Option{client.Owner(u.names.pool(u.pool)), client.Priority(op.Priority), client.Note(note(op.ID))}
	if op.MaxHold != 0 {
		opts = append(opts, client.MaxHold(op.MaxHold))
	}
	if op.FreeOnExpiry {
		opts = append(opts, client.FreeOnExpiry())
	}
	if op.Named == 0 {
		return u.names.pool(u.pool), append(opts, client.FromPool(op.Quantity), client.Selector(string(op.Selector)))
	}
	for member := range op.Named.All() {
		if name == "" {
			name = u.names.member(u.pool, member)
		} else {
			opts = append(opts, client.Also("", u.names.member(u.pool, member)))
		}
	}
	return name, opts
}

func (u *poolUser) told(op *history.Op, holds []client.Hold) {
	for _, hold := range holds {
		op.Token = hold.Token
		op.Got |= u.names.members(u.pool, hold.Name)
	}
}

// use acquires, and if that succeeds, runs work and releases.
func (u *poolUser) use(plan history.Op, timeout, lease time.Duration, work func(*tenure)) {
	t, began := &tenure{}, time.Now()
	t.op = u.do(u.ctx, timeout, plan, func(ctx context.Context, op *history.Op) (err error) {
		name, opts := u.options(op)
		t.lock, err = u.client.Acquire(ctx, name, append(opts, client.TTL(lease))...)
		return err
	})
	if t.lock == nil {
		return
	}
	u.told(t.op, t.lock.Holds())
	u.believes(t)
	work(t)
	u.believes(t)
	t.op.LetGo, t.op.ClockJumped = u.log.Now(), u.clockJumped(began, t.lock.Limit())
	u.do(u.ctx, forever, history.Op{Kind: history.ReleaseMembers}, func(ctx context.Context, _ *history.Op) error {
		_ = t.lock.Release(ctx) // with time left, an error says only that the hold had been lost
		return ctx.Err()
	})
}

// clockJumped reports whether a hold that was asked for at some time may have met a wrong clock. The leader follows
// the nodes' clocks only once a second, and not while it is cut off. So its own stays wrong for a while after a fault,
// and the hold's limit then shows that.
func (u *poolUser) clockJumped(asked, limit time.Time) bool {
	if !limit.IsZero() && time.Until(limit).Abs() > 30*time.Minute {
		asked = asked.Add(-time.Minute)
	}
	return u.cfg.ClockJumped != nil && u.cfg.ClockJumped(asked)
}

func (u *poolUser) take() {
	timeout := forever
	if u.chance(3) {
		timeout = u.between(100*time.Microsecond, 5*time.Millisecond)
	} else if u.chance(70) {
		timeout = u.between(20*time.Millisecond, 400*time.Millisecond)
	}
	u.use(u.plan(), timeout, u.between(time.Second, 2*time.Second), func(t *tenure) {
		u.work(t, u.between(0, 30*time.Millisecond))
	})
	u.rest(0, 20*time.Millisecond)
}

// overstay works for longer than its own maxHold allows, or the policy's.
func (u *poolUser) overstay() {
	plan := history.Op{Kind: history.TakeMembers, PoolCall: history.PoolCall{Pool: u.pool}}
	if u.chance(30) {
		plan.Named = 1 << history.CappedMember
	} else {
		plan.Quantity, plan.MaxHold = 1, u.between(time.Second, history.PolicyMaxHold).Truncate(time.Millisecond)
	}
	u.use(plan, forever, time.Second, func(t *tenure) {
		u.busy.Store(uint32(t.op.Got))
		u.work(t, 2*history.PolicyMaxHold)
		t.op.Overstayed = u.ctx.Err() == nil
	})
	u.rest(500*time.Millisecond, 2*time.Second)
}

// reserve keeps a member for a moment, and takes it as a guest. The reservation ends while that hold goes on.
func (u *poolUser) reserve() {
	const length = history.PolicyMaxHold
	plan := history.Op{Kind: history.TakeMembers, PoolCall: history.PoolCall{Pool: u.pool, Reserves: true, Quantity: 1}}
	if u.chance(50) {
		plan.Named, plan.Quantity = u.anyMember(), 0
	}
	var kept client.Reservation
	op := u.do(u.ctx, forever, plan, func(ctx context.Context, op *history.Op) (err error) {
		name, opts := u.options(op)
		kept, err = u.client.Reserve(ctx, name, length, append(opts, client.TTL(time.Second))...)
		return err
	})
	if u.told(op, kept.Locks); op.Outcome != history.OK {
		return
	}
	// Always in the end, since a clock that has jumped may put the end an hour away.
	unreserve := func() {
		u.do(u.ctx, forever, history.Op{Kind: history.Unreserve}, func(ctx context.Context, _ *history.Op) error {
			_, err := u.client.Unreserve(ctx, kept.Locks[0].Owner, kept.Locks[0].Name, reason)
			return err
		})
	}
	guest := history.Op{Kind: history.TakeMembers, PoolCall: history.PoolCall{Pool: u.pool, Guest: true, Named: op.Got}}
	if u.chance(40) {
		u.use(u.plan(), 200*time.Millisecond, time.Second, func(*tenure) {})
	}
	u.rest(0, 200*time.Millisecond)
	u.use(guest, length, time.Second, func(t *tenure) {
		if u.chance(30) {
			u.work(t, length)
		} else {
			unreserve()
		}
		u.work(t, 100*time.Millisecond)
	})
	unreserve()
	u.rest(200*time.Millisecond, time.Second)
}

// freezePattern goes on thawing after the actors have stopped, in case a copy of a freeze arrives late.
func (u *poolUser) freezePattern(ctx context.Context) {
	owner, pattern := u.names.pool(u.pool), u.names.pattern(u.pool)
	for pace.Sleep(ctx, u.between(300*time.Millisecond, 1500*time.Millisecond)) {
		if !u.draining.Load() {
			u.record(ctx, history.Op{Kind: history.FreezePattern}, func(ctx context.Context, _ *history.Op) error {
				return u.admin.Freeze(ctx, owner, pattern, reason, time.Time{}, client.Pattern())
			})
			pace.Sleep(ctx, u.between(20*time.Millisecond, 250*time.Millisecond))
		}
		u.record(ctx, history.Op{Kind: history.ThawPattern}, func(ctx context.Context, _ *history.Op) error {
			_, err := u.admin.Thaw(ctx, owner, pattern, client.Pattern())
			return err
		})
	}
}
