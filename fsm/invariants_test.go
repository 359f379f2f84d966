package fsm

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/journal"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/format"
)

// digest hashes every row but the budget, without the flush that a dump takes.
func (r *replica) digest() uint64 {
	h := fnv.New64a()
	for name, table := range r.store.Tables() {
		for key, row := range table.Scan("", "") {
			if counters, ok := row.(*stored.Counters); ok {
				counters = proto.CloneOf(counters)
				counters.Budget, row = 0, counters
			}
			data, _ := row.MarshalVT()
			h.Write(append([]byte(name+key), data...))
		}
	}
	return h.Sum64()
}

// checked applies a command, and then checks all that must hold after any command.
func (r *replica) checked(index uint64, cmd *stored.Command) Result {
	r.t.Helper()
	before, token, revision := r.digest(), r.tx.Counters.Token, r.tx.Counters.Revision
	runs, receipts := r.allRuns(), r.tx.Counters.Receipts
	result := r.applyAt(index, cmd)[0]
	check := func(ok bool, problem string, subject ...any) {
		if !ok {
			r.t.Fatalf("after %v\n%s: %q", cmd, problem, fmt.Sprint(subject...))
		}
	}
	// A trigger that lacks the export leaves a receipt, and no run.
	noted := cmd.GetTriggerRun() != nil && r.tx.Counters.Receipts == receipts+1 && len(r.allRuns()) == len(runs)
	check(result.Refusal == nil || (r.digest() == before || noted) && len(r.heard) == 0, "a refused command changed the state", result.Refusal)
	check(r.tx.Counters.Token >= token, "the counter went back")
	views := r.checkTables(check)
	r.checkRuns(check, runs)
	r.checkShares(check)
	r.checkAccessTables(check)

	r.checkValues(check, r.eventsAfter(revision), views)

	records := slices.DeleteFunc(r.eventsAfter(revision), func(e journal.Record) bool {
		// An extension, and the end of a wait that its pool has granted, are no changes of a claim's state.
		return e.Kind >= journal.Frozen || stored.Ending(e.Ending) == stored.Ending_ENDING_ASSIGNED || result.Standing.Reentered
	})
	for _, e := range r.heard {
		kind := map[stored.ClaimState]journal.Kind{waiting: journal.Queued, held: journal.Granted, releasing: journal.Releasing}[e.Claim.State]
		if e.Ended {
			kind = journal.Ended
		}
		for _, lock := range e.Claim.Locks {
			check(len(records) > 0, "the journal lacks an event of", e.Key)
			got := records[0]
			records = records[1:]
			check(got.Kind == kind && got.Owner == lock.Owner && got.Name == lock.Name && got.Run == e.Claim.Run && uint64(got.Token) == e.Claim.Token, "the journal has another event", got)
			if view := views[keyOfLock(lock)]; kind == journal.Granted {
				check(!view.frozen && !r.tx.Counters.Paused, "a barred lock was granted", e.Key)
				check(len(view.queue) == 0 || view.reservation.Claim != nil || byPlace(keyedClaim{Key: e.Key, Claim: e.Claim}, view.queue[0]) < 0, "a grant passed a waiter", e.Key)
			}
		}
		if kind == journal.Granted {
			token++
			check(e.Claim.Token == token, "a grant did not take the next token", e.Key)
		}
	}
	check(len(records) == 0, "the journal has too many events", records)
	return result
}

// lockView is a lock as the claims alone describe it.
type lockView struct {
	holders, queue []keyedClaim
	reservation    keyedClaim
	frozen         bool
}

func byPlace(a, b keyedClaim) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Arrival, b.Arrival))
}

func fits(c keyedClaim, holders []keyedClaim) bool {
	alike := !slices.ContainsFunc(holders, func(h keyedClaim) bool { return h.Shared != c.Shared || h.Limit != c.Limit })
	return len(holders) == 0 || alike && (c.Shared || len(holders) < int(c.Limit))
}

func keysOf[R state.Row](table state.Table[R]) (keys []string) {
	for key := range table.Scan("", "") {
		keys = append(keys, key)
	}
	return keys
}

type checker func(ok bool, problem string, subject ...any)

// checkTables rebuilds every index and count from the claims.
func (r *replica) checkTables(check checker) map[lockKey]lockView {
	views, usage, tokens := map[lockKey]lockView{}, map[string]uint32{}, map[uint64]bool{}
	var nested, byInstance, thaws []string
	var nestedWaits, freezes uint32
	for key, row := range r.lockRows.Scan("", "") {
		if row.Freeze != nil {
			views[lockKey(key)] = lockView{frozen: true}
			if freezes++; row.Freeze.Until != 0 {
				thaws = append(thaws, state.Number(uint64(row.Freeze.Until))+key)
			}
		}
	}
	for key, claim := range r.view.Locks.Claims("") {
		c, run := keyedClaim{Key: key, Claim: claim}, r.runRows.Get(claim.Run+sep+claim.Caller.Tenant)
		check((c.Token == 0) == (c.State == waiting) && c.Token <= r.tx.Counters.Token && (c.Token == 0 || !tokens[c.Token]), "a claim has a wrong token", key)
		check(run.GetState() < runInterrupted || run.State == stored.RunState_RUN_STATE_INTERRUPTED && c.State == releasing, "a claim outlives its run", key)
		check(r.objects.CheckNotGone(c.Caller) == nil || c.Token != 0 && r.Format() >= format.Second, "a claim outlives its instance", key)
		tokens[c.Token] = true
		usage[c.Caller.Tenant]++
		if c.Caller.Instance != "" {
			byInstance = append(byInstance, c.Caller.Cell+sep+c.Caller.Instance+sep+string(key))
		}
		if locks.Reserves(claim) && c.Token != 0 {
			thaws = append(thaws, state.Number(uint64(max(c.Until, 0)))+string(key))
		}
		if c.State == waiting && len(c.Parents) > 0 {
			nestedWaits++
			for _, parent := range c.Parents {
				nested = append(nested, parent+sep+string(key))
			}
		}
		for _, lock := range c.Locks {
			view := views[keyOfLock(lock)]
			switch {
			case c.State == waiting:
				check(c.Pool != "" || r.objects.ExportsLock(lock, c.Caller.Tenant), "a waiter has no export", key)
				view.queue = append(view.queue, c)
			case locks.Reserves(claim):
				check(view.reservation.Claim == nil && r.objects.ExportsLock(lock, c.Caller.Tenant), "a reservation conflicts", key)
				view.reservation = c
			default:
				check(fits(c, view.holders), "holders conflict", key)
				view.holders = append(view.holders, c)
			}
			slices.SortFunc(view.queue, byPlace)
			views[keyOfLock(lock)] = view
		}
	}
	same := func(got, want []string) bool { slices.Sort(want); return slices.Equal(got, want) }
	check(same(keysOf(r.nested), nested) && r.tx.Counters.NestedWaits == nestedWaits, "the index of nested waits is off", nested)
	check(same(keysOf(r.thaws), thaws) && r.tx.Counters.Freezes == freezes, "the index of freezes is off", thaws)
	check(same(keysOf(r.byInstance), byInstance), "the index of instances is off", byInstance)
	check(same(keysOf(r.usage), slices.Collect(maps.Keys(usage))), "the tenants in use are off", usage)
	for tenant, claims := range usage {
		check(r.usage.Get(tenant).Count == claims, "a tenant's count is off", tenant)
	}
	places := 0
	for name, view := range views {
		r.checkLock(check, name, views)
		places += len(view.queue)
	}
	check(len(keysOf(r.lockRows)) == len(views) && len(keysOf(r.queue)) == places, "a lock or a place is left over")
	return views
}

func (r *replica) hasPoolOrPattern(views map[lockKey]lockView) bool {
	for name := range views {
		if strings.ContainsAny(name.String(), "@~") {
			return true
		}
	}
	return false
}

// checkReservation holds a reserved lock to one holder at a time, who is its person, and its guests to its queue.
func (r *replica) checkReservation(check checker, view lockView, row *stored.Lock) {
	check(row.Reservation.GetClaim() == string(view.reservation.Key), "the reservation is off", row)
	if row.Reservation == nil {
		return
	}
	own := func(c keyedClaim) bool {
		who, person := c.Caller, view.reservation.Caller
		same := who.Identity.GetName() == person.Identity.GetName() && (who.Identity != nil || who.Tenant == person.Tenant)
		return same && who.Cell == "" && !locks.Reserves(c.Claim)
	}
	check(len(view.holders) == 0 || len(view.holders) == 1 && own(view.holders[0]), "a reserved lock has let another in", row)
	guests := slices.DeleteFunc(slices.Clone(view.queue), func(c keyedClaim) bool { return !own(c) })
	check(slices.EqualFunc(row.Reservation.Guests, guests, func(g *stored.Guest, c keyedClaim) bool {
		return g.Claim == string(c.Key)
	}), "the guests are off", row)
}

func (r *replica) checkLock(check checker, name lockKey, views map[lockKey]lockView) {
	view, row := views[name], r.lockRows.Get(string(name))
	slices.SortFunc(view.holders, func(a, b keyedClaim) int { return cmp.Compare(a.Token, b.Token) })
	check(slices.EqualFunc(row.Holders, view.holders, func(h *stored.Holder, c keyedClaim) bool {
		return h.Token == c.Token && h.Claim == string(c.Key) && row.HeldShared == c.Shared && row.HeldLimit == c.Limit
	}), "the holders are off", name)
	var queue []string
	for _, place := range r.queue.Scan(string(name)+sep, string(name)+sep+string(row.QueueStart)) {
		queue = append(queue, place.Claim)
	}
	check(int(row.Waiters) == len(queue) && slices.EqualFunc(queue, view.queue, func(key string, c keyedClaim) bool {
		return key == string(c.Key)
	}), "the queue is off", name)
	var priorities []int32
	for _, level := range row.Levels {
		check(level.Waiters > 0, "an empty level is left over", name)
		priorities = append(priorities, slices.Repeat([]int32{level.Priority}, int(level.Waiters))...)
	}
	check(slices.EqualFunc(priorities, view.queue, func(p int32, c keyedClaim) bool { return p == c.Priority }), "the levels are off", name)
	var counted uint32
	for _, c := range slices.Concat(view.holders, view.queue) {
		if c.Limit != 0 {
			counted++
			check(c.Limit == row.Limit, "counted claims disagree", name)
		}
	}
	check(row.Counted == counted, "the counted claims are off", name)
	r.checkReservation(check, view, row)
	// The oracle of pools checks who could be granted among pools and patterns.
	if len(view.queue) > 0 && r.locks.CheckGranting() == nil && !r.hasPoolOrPattern(views) {
		first := view.queue[0]
		check(slices.ContainsFunc(first.Locks, func(lock *stored.LockName) bool {
			other := views[keyOfLock(lock)]
			return other.frozen || other.reservation.Claim != nil || other.queue[0].Key != first.Key || !fits(first, other.holders)
		}), "a waiter could be granted", first.Key)
	}
}
