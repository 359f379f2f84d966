package isolation

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/bench/internal/rigs"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/load"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// pools are the loads of large pools and of reservations. Where n counts waiters, the pool has a member for each ten.
func pools() []Load {
	return []Load{
		{Name: "pool-fill", Size: limits.Waiters, run: fillPool},
		{Name: "pool-drain", Size: limits.Waiters, run: drainPool},
		{Name: "pool-edit", Size: limits.Waiters, run: editPool},
		{Name: "pool-nested", Size: limits.Waiters, run: nestInPool},
		{Name: "pool-cycle", Size: limits.Waiters, run: cycleInPool},
		{Name: "patterns", Size: limits.Waiters, run: freezePatterns},
		{Name: "reservations", Size: 50_000, run: endReservations},
		{Name: "pool-lists", Size: limits.Waiters, run: listPools},
	}
}

func membersFor(waiters int) int { return max(waiters/10, rigs.Rack) }

func fromPool(selector string, quantity int) func(*pb.AcquireRequest) {
	return func(req *pb.AcquireRequest) {
		req.Lock.Kind, req.Terms = pb.LockKind_LOCK_KIND_POOL, &pb.Terms{Selector: selector, Quantity: uint32(quantity)}
	}
}

// mixed asks for the pool with all kinds of selector and quantity, at three priorities.
func mixed(members int) func(int) *pb.AcquireRequest {
	return func(i int) *pb.AcquireRequest {
		return ask(named("waiter", i), rigs.Name, fromPool(rigs.Request(i, members)), priority(i%3))
	}
}

// takenPool applies the pool, and has a run for each member take it by name.
func takenPool(s *scene, members int) ([]*pb.Hold, error) {
	if err := s.apply(rigs.Team(noisy, rigs.Pool(members))); err != nil {
		return nil, err
	}
	return s.noisy.acquire(held, members, func(i int) *pb.AcquireRequest { return ask(named("holder", i), rigs.Member(i)) })
}

// fullPool is takenPool with a queue.
func fullPool(s *scene, members, waiters int) ([]*pb.Hold, error) {
	holds, err := takenPool(s, members)
	if err != nil {
		return nil, err
	}
	return holds, s.noisy.claims(waiting, waiters, mixed(members))()
}

// besidePool returns the noisy tenant's Team with the pool and four more as large. At full size that is the limit.
func besidePool(members int) *pb.Object {
	all := []*pb.Pool{rigs.Pool(members)}
	for i := 1; i < limits.TeamMembers/limits.PoolMembers; i++ {
		all = append(all, &pb.Pool{Name: named("spare", i), Size: uint32(members)})
	}
	return rigs.Team(noisy, all...)
}

// pool returns the state of the pool.
func (a *actor) pool() (*pb.PoolStatus, error) {
	for status, err := range a.client.Pools(a.ctx, client.LockFilter{Owner: a.Tenant, Name: rigs.Name}) {
		return status, err
	}
	return nil, fmt.Errorf("tenant %s has no pool %s", a.Tenant, rigs.Name)
}

// queueUnder is the step that waits until the pool has fewer waiters than n.
func (a *actor) queueUnder(n int) step {
	return func() error {
		for {
			status, err := a.pool()
			if err != nil || int(status.Waiting) < n {
				return err
			}
			_ = load.Sleep(a.ctx, retryPause) // the next list then fails
		}
	}
}

// holdsOf returns each hold of a pool's members once.
func holdsOf(status *pb.PoolStatus) (holds []*pb.Hold) {
	seen := map[uint64]bool{}
	for _, member := range status.GetMembers() {
		for _, e := range member.Entries {
			if e.State == held && !seen[e.Token] {
				seen[e.Token] = true
				holds = append(holds, &pb.Hold{Lock: e.Lock, Run: e.Run, Token: e.Token})
			}
		}
	}
	return holds
}

func (s *scene) release(holds []*pb.Hold) error {
	return s.each(len(holds), func(i int) error {
		_, err := s.noisy.client.ReleaseHold(s.ctx, client.Hold{
			Owner: noisy, Name: holds[i].Lock.Name, Run: holds[i].Run, Token: holds[i].Token,
		})
		return err
	})
}

func fillPool(s *scene, n int) (string, error) {
	members := membersFor(n)
	if _, err := takenPool(s, members); err != nil {
		return "", err
	}
	did := fmt.Sprintf("queued %d mixed waits for a pool of %d", n, members)
	return did, s.act(s.noisy.claims(waiting, n, mixed(members)))
}

// drainPool releases whatever is held, round after round, until every waiter has had its turn.
func drainPool(s *scene, n int) (string, error) {
	members, released, rounds := membersFor(n), 0, 0
	if _, err := fullPool(s, members, n); err != nil {
		return "", err
	}
	err := s.act(func() error {
		for ; ; rounds++ {
			status, err := s.noisy.pool()
			holds := holdsOf(status)
			if err != nil || len(holds) == 0 && status.Waiting == 0 {
				return expect("holds released", released, members+n, err)
			}
			if err := s.release(holds); err != nil {
				return err
			}
			released += len(holds)
		}
	})
	return fmt.Sprintf("served %d mixed waits from a pool of %d, in %d rounds", n, members, rounds), err
}

// editPool passes the members' labels around, replaces all members with free ones, and deletes the pool.
func editPool(s *scene, n int) (string, error) {
	const relabels = 8
	members := membersFor(n)
	if _, err := fullPool(s, members, n); err != nil {
		return "", err
	}
	var steps []step
	for shift := 1; shift <= relabels; shift++ {
		pool := rigs.Pool(members)
		for i, member := range pool.Members {
			member.Name = rigs.Member((i + shift) % members)
		}
		steps = append(steps, s.applies(rigs.Team(noisy, pool)))
	}
	replaced := rigs.Pool(members)
	for _, member := range replaced.Members {
		member.Name = "new-" + member.Name
	}
	steps = append(steps,
		func() error {
			status, err := s.noisy.pool()
			return expect("waits left", status.GetWaiting(), n, err)
		},
		s.applies(rigs.Team(noisy, replaced)), s.noisy.queueUnder(n), s.applies(team(noisy)),
		func() error {
			_, err := s.noisy.await(held)
			return err
		},
	)
	did := fmt.Sprintf("relabelled a pool of %d with %d waits %d times, replaced its members, deleted it", members, n, relabels)
	return did, s.act(steps...)
}

// nestInPool has holders of members wait for one more, at the end of the queue. Whether that is a deadlock depends on
// which came first. An edit then makes the recorder search again.
func nestInPool(s *scene, n int) (string, error) {
	members := membersFor(n)
	tries := min(cycleTries, members/2)
	holds, err := fullPool(s, members, n-tries)
	if err != nil {
		return "", err
	}
	var queued, deadlocks, limited atomic.Int64
	nest := func(i int) error {
		switch err := s.noisy.try(s.ctx, ask(holds[i].Run, rigs.Name, fromPool("", 1), within(holds[i]))); {
		case err == nil:
			queued.Add(1)
		case refusal.From(err).GetCode() == pb.Code_CODE_DEADLOCK:
			deadlocks.Add(1)
		case atLimit(err):
			limited.Add(1)
		default:
			return err
		}
		return nil
	}
	err = s.act(
		func() error { return s.each(tries, nest) },
		func() error {
			status, err := s.noisy.pool()
			return expect("waits", status.GetWaiting(), n-tries+int(queued.Load()), err)
		},
		s.applies(rigs.Team(noisy, rigs.Pool(members-1))),
		func() error { return s.noisy.queueUnder(n - tries + int(queued.Load()))() },
	)
	return fmt.Sprintf("nested %d acquires behind %d waits for a pool of %d, and edited it: %d waited, %d got DEADLOCK, %d a limit",
		tries, n-tries, members, queued.Load(), deadlocks.Load(), limited.Load()), err
}

// cycleInPool has a holder ask for a whole rack, its own member included.
func cycleInPool(s *scene, n int) (string, error) {
	members := membersFor(n)
	holds, err := fullPool(s, members, n-1)
	if err != nil {
		return "", err
	}
	return closeCycle(s, fmt.Sprintf("a pool of %d with %d waits", members, n-1), func(int) *pb.AcquireRequest {
		return ask(holds[0].Run, rigs.Name, fromPool("rack=0", rigs.Rack), within(holds[0]))
	})
}

// freezePatterns gathers waiters behind a freeze of everything: for a pool, and each for a lock of its own. It then
// freezes and thaws as many other patterns as an owner may have, which are long and match nothing, and thaws the first.
func freezePatterns(s *scene, n int) (string, error) {
	members := membersFor(n)
	freeze := func(pattern string) step {
		return func() error {
			return s.noisy.client.Freeze(s.ctx, noisy, pattern, "holidays", time.Time{}, client.Pattern())
		}
	}
	thaw := func(pattern string) step {
		return func() error {
			thawed, err := s.noisy.client.Thaw(s.ctx, noisy, pattern, client.Pattern())
			if err == nil && !thawed {
				return fmt.Errorf("the pattern %s was not frozen", pattern)
			}
			return err
		}
	}
	if err := inOrder(
		s.applies(besidePool(members)), freeze("*"),
		s.noisy.claims(waiting, n, mixed(members)), s.noisy.claims(waiting, n, distinct("named")),
	); err != nil {
		return "", err
	}
	var freezes, thaws []step
	for i := 1; i < limits.Patterns; i++ {
		pattern := named(strings.Repeat("*-", limits.Pattern/2-3)+"x", i)
		freezes, thaws = append(freezes, freeze(pattern)), append(thaws, thaw(pattern))
	}
	granted := func() error {
		for seen := 0; seen < n; {
			seen = 0
			for entry, err := range s.noisy.client.Locks(s.ctx, client.LockFilter{Owner: noisy}) {
				if err != nil {
					return err
				}
				if entry.State == held && entry.Run == "named" {
					seen++
				}
			}
		}
		return nil
	}
	did := fmt.Sprintf("froze and thawed %d patterns over 5 pools of %d and %d waits", limits.Patterns, members, 2*n)
	return did, s.act(slices.Concat(freezes, thaws, []step{thaw("*"), s.noisy.queueUnder(n), granted})...)
}

// endReservations gives every reservation a waiter of another person, and then the same end.
func endReservations(s *scene, n int) (string, error) {
	const perLock = 150 * time.Microsecond // ample time to set its end
	reserve := func(until time.Time) step {
		return s.noisy.claims(held, n, distinct("mine", ownedBy(vendor), func(req *pb.AcquireRequest) {
			req.Terms = &pb.Terms{ReserveMs: uint64(max(time.Until(until), limits.MinLease).Milliseconds())}
		}))
	}
	if err := inOrder(
		s.applies(team(vendor, locksToNoisy("lock-*"))),
		reserve(time.Now().Add(time.Hour)),
		s.vendor.claims(waiting, n, distinct("next")),
	); err != nil {
		return "", err
	}
	due := time.Now().Add(limits.MinLease + time.Duration(n)*perLock)
	if err := inOrder(reserve(due), func() error { return load.Sleep(s.ctx, time.Until(due)) }); err != nil {
		return "", err
	}
	return fmt.Sprintf("let %d reservations end together, each with a waiter", n), s.act(s.vendor.sees(held, n))
}

func listPools(s *scene, n int) (string, error) {
	const lists = 4 * callsAtOnce
	members := membersFor(n)
	if _, err := fullPool(s, members, n); err != nil {
		return "", err
	}
	if err := s.apply(besidePool(members)); err != nil {
		return "", err
	}
	return fmt.Sprintf("made %d lists of 5 pools of %d, one with %d waits", lists, members, n), s.act(func() error {
		return s.each(lists, func(int) error {
			seen := 0
			for status, err := range s.noisy.client.Pools(s.ctx, client.LockFilter{Owner: noisy}) {
				if err != nil {
					return err
				}
				seen += len(status.Members)
			}
			return expect("members listed", seen, members*limits.TeamMembers/limits.PoolMembers, nil)
		})
	})
}
