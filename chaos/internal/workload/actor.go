package workload

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
)

// groupTurns is how many turns a group serves, which keeps each of Porcupine's searches short.
const groupTurns = 150

// lane hands out groups. An actor that is held up stays in the old one while the others move on.
type lane struct {
	mu           sync.Mutex
	group, turns int
}

// actor makes one call at a time.
type actor struct {
	*Workload
	seat int
	lane *lane
	rand *rand.Rand
	// patient means that its acquires have no timeout.
	patient bool

	// These last for a turn.
	group, via int
	client     *client.Client
}

func (a *actor) run() {
	for !a.draining.Load() && a.ctx.Err() == nil {
		a.via = a.rand.IntN(len(a.clients))
		a.client = a.clients[a.via]
		if a.joinGroup() {
			a.setExport(true)
		}
		switch n := a.rand.IntN(1000); {
		case n < 8:
			a.goSilent()
		case n < 14:
			a.loseInstance()
		case n < 27:
			a.freeze(a.anyLock())
		case n < 37:
			a.revokeUnderWaiters()
		case n < 42:
			a.revoke()
		case n < 50:
			a.applyStaleFile()
		case n < 140:
			a.checkGrant()
		case n < 300:
			a.meddle()
		case n < 380:
			a.readValue(a.anyLock())
		default:
			a.hold(a.ctx, nil)
		}
	}
}

// joinGroup reports whether the actor is the first in a new group.
func (a *actor) joinGroup() (first bool) {
	a.lane.mu.Lock()
	defer a.lane.mu.Unlock()
	if first = a.lane.turns%groupTurns == 0; first {
		a.lane.group = int(a.lastGroup.Add(1))
	}
	a.lane.turns++
	a.group = a.lane.group
	return first
}

func (a *actor) chance(percent int) bool { return a.rand.IntN(100) < percent }

func (a *actor) between(low, high time.Duration) time.Duration {
	return low + time.Duration(a.rand.Int64N(int64(high-low)))
}

func (a *actor) anyLock() history.Lock { return history.Lock(a.rand.IntN(history.GroupSize)) }

type callFunc = func(context.Context, *history.Op) error

// do makes a call once the pace allows. The timeout counts from then.
func (a *actor) do(ctx context.Context, timeout time.Duration, op history.Op, call callFunc) *history.Op {
	// A release goes at once, so that hand-overs race with what the holder last saw.
	release := op.Kind == history.Release || op.Kind == history.ReleaseMembers
	if delay := a.limiter.Reserve().Delay(); delay > 0 && !release {
		pace.Sleep(a.ctx, delay)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// A lock's context outlives its parent, and a nested wait must still end with the workload.
	defer context.AfterFunc(a.ctx, cancel)()
	op.Actor, op.Group = a.seat, a.group
	inTime := a.ctx.Err() == nil
	recorded := a.record(ctx, op, call)
	if inTime && a.ctx.Err() != nil && recorded.Outcome == history.Unknown {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.stuck = append(a.stuck, recorded.ID)
	}
	return recorded
}

// once makes a call that may go unanswered. Some get so little time that they do even with no fault.
func (a *actor) once(op history.Op, call callFunc) *history.Op {
	timeout := a.between(time.Second, 4*time.Second)
	if a.chance(3) {
		timeout = a.between(100*time.Microsecond, 5*time.Millisecond)
	}
	return a.do(a.ctx, timeout, op, call)
}

// insist repeats a call until it is answered, which closes what the first try left unknown.
func (a *actor) insist(op history.Op, call callFunc) *history.Op {
	recorded := a.once(op, call)
	for recorded.Outcome == history.Unknown && a.ctx.Err() == nil {
		recorded = a.do(a.ctx, forever, op, call)
	}
	return recorded
}
