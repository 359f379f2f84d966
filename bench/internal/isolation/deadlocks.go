package isolation

import (
	"fmt"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// deadlocks are the loads that make acquires search for a cycle.
func deadlocks() []Load {
	return []Load{
		{Name: "nested", Size: limits.Waiters, run: nestedWaits},
		{Name: "passing", Size: limits.Waiters, run: passingWaits},
		{Name: "cycle", Size: limits.Waiters, run: shortCycle},
		{Name: "long-cycle", Size: longestCycle, run: longCycle},
	}
}

// longestCycle is about the most locks that one search for a deadlock follows. A longer chain costs less.
const longestCycle = 2500

// cycleTries is how many acquires, all at once, would close a load's cycle.
const cycleTries = callsAtOnce

// twoHolds returns the holds of the runs "a" and "b" on the locks of the same names.
func twoHolds(who *actor) (a, b *pb.Hold, err error) {
	names := []string{"a", "b"}
	holds, err := who.acquire(held, len(names), func(i int) *pb.AcquireRequest { return ask(names[i], names[i]) })
	if err != nil {
		return nil, nil, err
	}
	return holds[0], holds[1], nil
}

func nestedIn(outer *pb.Hold, lock string) func(int) *pb.AcquireRequest {
	return func(int) *pb.AcquireRequest { return ask(outer.Run, lock, within(outer)) }
}

func nestedWaits(s *scene, n int) (string, error) {
	a, _, err := twoHolds(s.noisy)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("nested %d waits in a hold that has a waiter", n), s.act(
		s.noisy.claim(waiting, ask("other", "a")), s.noisy.claims(waiting, n, nestedIn(a, "b")),
	)
}

func passingWaits(s *scene, n int) (string, error) {
	a, _, err := twoHolds(s.vendor)
	if err != nil {
		return "", err
	}
	passing := n / 10
	if err := inOrder(
		s.vendor.claims(waiting, 1, nestedIn(a, "b")),
		s.noisy.claim(held, ask("holder", gate)),
		s.noisy.claims(waiting, n-passing, eachItsOwnRun()),
	); err != nil {
		return "", err
	}
	did := fmt.Sprintf("%d waits passed %d, while another tenant had a nested wait", passing, n-passing)
	return did, s.act(s.noisy.claims(waiting, passing, atGate("urgent", priority(1))))
}

func shortCycle(s *scene, n int) (string, error) {
	a, b, err := twoHolds(s.noisy)
	if err != nil {
		return "", err
	}
	if err := s.noisy.claims(waiting, n, nestedIn(a, "b"))(); err != nil {
		return "", err
	}
	return closeCycle(s, fmt.Sprintf("two holds and %d waits", n), nestedIn(b, "a"))
}

// longCycle has each hold wait for the next one's lock.
func longCycle(s *scene, n int) (string, error) {
	holds, err := s.noisy.acquire(held, n, func(i int) *pb.AcquireRequest { return ask(named("run", i), named("lock", i)) })
	if err != nil {
		return "", err
	}
	link := func(i int) *pb.AcquireRequest { return nestedIn(holds[i], named("lock", (i+1)%n))(i) }
	// In order, so that no link but the last has a chain to follow.
	for first := 0; first < n-1; first += frameCalls {
		links := s.noisy.claims(waiting, min(frameCalls, n-1-first), func(i int) *pb.AcquireRequest { return link(first + i) })
		if err := links(); err != nil {
			return "", err
		}
	}
	return closeCycle(s, fmt.Sprintf("%d holds", n), func(int) *pb.AcquireRequest { return link(n - 1) })
}

func closeCycle(s *scene, of string, request func(int) *pb.AcquireRequest) (did string, err error) {
	var code string
	err = s.act(s.closesCycle(request, &code))
	return fmt.Sprintf("tried %d times to close a cycle of %s, and got %s", cycleTries, of, code), err
}

// closesCycle is the step that expects each try to be refused: as a deadlock, or since the search would pass its limit.
// It notes the code of the first.
func (s *scene) closesCycle(request func(int) *pb.AcquireRequest, first *string) step {
	return func() error {
		return s.each(cycleTries, func(i int) error {
			err := s.noisy.try(s.ctx, request(i))
			code := refusal.From(err).GetCode()
			if code != pb.Code_CODE_DEADLOCK && !atLimit(err) {
				return fmt.Errorf("an acquire that closes a cycle got %v", refusal.From(err))
			}
			if i == 0 {
				*first = refusal.Name(code)
			}
			return nil
		})
	}
}
