package fsm

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// newBudgeted returns a replica of the newest format. With 0 it has no budget.
func newBudgeted(t testing.TB, budget uint32) *replica {
	r, raise := newReplica(t), raiseFormat()
	raise.GetRaiseFormat().Budget = budget
	r.do(raise)
	return r
}

// settle applies a command, and then all that the leader would continue it with, under one index.
func (r *replica) settle(index uint64, cmd *stored.Command) (final Result, entries int) {
	result := r.applyAt(index, cmd)[0]
	for entries = 1; cmd.GetPrune() != nil && r.view.PruneDue(r.clock) || cmd.GetThawDue() != nil && r.view.ThawDue(r.clock); entries++ {
		r.applyAt(index, cmd)
	}
	for ; r.view.Chores() > 0; entries++ {
		r.applyAt(index, tidyOf(r.view.PayersWithChores()[0]))
	}
	final, done := r.view.Completed(result)
	if result.Chore == "" {
		final = result
	} else if !done {
		r.t.Fatalf("no chore is left, and %v is not done", cmd)
	}
	return final, entries
}

func TestACommandGivesTheSameStateForAnyBudget(t *testing.T) {
	t.Parallel()
	continued := map[string]int{}
	for seed := range uint64(9) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 4)), r: newBudgeted(t, 0), pools: seed >= 6}
		others := []*replica{newBudgeted(t, 1), newBudgeted(t, uint32(3+2*seed))}
		for len(g.sent) < 500 {
			g.r.clock = g.r.clock.Add(pick(g.Rand, time.Millisecond, time.Second, 10*24*time.Hour))
			cmd, index := g.next(), g.r.last+1
			want, _ := g.r.settle(index, cmd)
			digest := g.r.digest()
			for _, r := range others {
				r.clock = g.r.clock
				got, entries := r.settle(index, cmd)
				if showResult(got) != showResult(want) || r.digest() != digest {
					t.Fatalf("seed %d, budget %d: %v\n got: %s\nwant: %s\nor the states differ",
						seed, r.tx.Budget(), cmd, showResult(got), showResult(want))
				}
				if entries > 1 {
					continued[string(cmd.ProtoReflect().WhichOneof(opField).Name())]++
				}
			}
		}
	}
	for _, op := range []string{"end_run", "interrupt_run", "confirm_gone", "apply", "release", "withdraw", "expire", "report_run", "drop_waiter"} {
		if continued[op] == 0 {
			t.Errorf("no %s needed a second entry: %v", op, continued)
		}
	}
}

// Chores are left to linger here, so that other commands meet them half done. A second replica gets the same
// entries, and is restarted among them.
func TestNothingIsGrantedOrRenewedAgainstWhatIsBeingTidied(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	for seed := range uint64(14) {
		budget := uint32(1 + seed%3)
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 5)), r: newBudgeted(t, budget), pools: seed >= 10}
		r, twin := g.r, newBudgeted(t, budget)
		check := func(ok bool, problem string, subject ...any) {
			if !ok {
				t.Fatalf("seed %d, entry %d: %s: %q", seed, r.last, problem, fmt.Sprint(subject...))
			}
		}
		apply := func(entry ...*stored.Command) {
			twinResults := twin.applyAt(r.last+1, entry...)
			for i, result := range r.applyAt(r.last+1, entry...) {
				check(showResult(result) == showResult(twinResults[i]) && result.Cost == twinResults[i].Cost, "the replicas differ", entry[i])
				if result.Postponed {
					seen["postponed"]++
				}
			}
		}
		for len(g.sent) < 500 {
			switch payers := r.view.PayersWithChores(); {
			case len(payers) > 0 && g.IntN(3) == 0:
				apply(tidyOf(pick(g.Rand, payers...)))
			case g.IntN(10) == 0:
				apply(g.next(), g.next())
				r.heard = nil // the second may have undone what allowed the first
			default:
				apply(g.next())
			}
			r.checkTidying(check, seen)
			if g.IntN(150) == 0 {
				twin.reopen()
			}
		}
		for r.view.Chores() > 0 {
			apply(tidyOf(r.view.PayersWithChores()[0]))
		}
		check(bytes.Equal(r.dump(), twin.dump()), "the states differ")
		r.freeKept(check)
		r.checkTables(check)
	}
	for _, event := range []string{"postponed", "hold of a closed run", "wait of a closed run", "wait without an export", "grant among chores"} {
		if seen[event] < 10 {
			t.Errorf("only %d times: %s", seen[event], event)
		}
	}
}

func (r *replica) runClosed(c *stored.Claim) bool {
	return r.runRows.Get(c.Run+sep+c.Caller.Tenant).GetState() >= runInterrupted
}

func (r *replica) lacksExport(c *stored.Claim) bool {
	return slices.ContainsFunc(c.Locks, func(lock *stored.LockName) bool {
		return lock.Kind != stored.LockKind_LOCK_KIND_POOL && !r.objects.ExportsLock(lock, c.Caller.Tenant)
	})
}

func (r *replica) checkTidying(check checker, seen map[string]int) {
	barred := func(c *stored.Claim) bool {
		return r.runClosed(c) || r.lacksExport(c) || r.objects.CheckNotGone(c.Caller) != nil
	}
	for _, e := range r.heard {
		if !e.Ended && e.Claim.State == held {
			check(!barred(e.Claim), "a barred claim was granted", e.Key)
			seen["grant among chores"] += min(r.view.Chores(), 1)
		}
	}
	holders := map[lockKey][]keyedClaim{}
	for key, c := range r.view.Locks.Claims("") {
		for _, lock := range c.Locks {
			if name := keyOfLock(lock); c.Token != 0 && !locks.Reserves(c) {
				check(fits(keyedClaim{Key: key, Claim: c}, holders[name]), "holders conflict", key)
				holders[name] = append(holders[name], keyedClaim{Key: key, Claim: c})
			}
		}
		if !barred(c) || locks.Reserves(c) && c.Token != 0 {
			continue
		}
		// As an administrator, so that no lack of rights hides the answer.
		caller := &stored.Caller{Tenant: c.Caller.Tenant, Cell: c.Caller.Cell, Instance: c.Caller.Instance}
		_, renewal := r.view.Locks.CheckRenew(caller, c.Locks[0], c.Run, c.Token)
		again, _ := r.view.Recall(&stored.Command{
			Caller: caller, RequestId: requestID(key), Op: &stored.Command_Acquire{Acquire: &stored.Acquire{Run: c.Run, Locks: c.Locks}},
		})
		check(renewal != nil && again.Refusal != nil, "a barred claim could be renewed", key)
		switch {
		case c.State == held && r.runClosed(c):
			seen["hold of a closed run"]++
			check(r.view.Locks.CheckToken(&stored.Caller{}, c.Locks[0], c.Token) != nil, "the token of a closed run is valid", key)
		case c.State == waiting && r.runClosed(c):
			seen["wait of a closed run"]++
		case c.State == waiting && r.lacksExport(c):
			seen["wait without an export"]++
		}
	}
}

// freeKept ends the holds that a completed run has kept, because their cells came to life meanwhile.
func (r *replica) freeKept(check checker) {
	for _, key := range keysOf(r.claims) {
		if c := r.claims.Get(key); c != nil && r.runRows.Get(c.Run+sep+c.Caller.Tenant).GetState() == runCompleted {
			check(c.State == releasing, "a completed run has a live claim", key)
			end := endOf(c.Run, key)
			end.Caller.Tenant = c.Caller.Tenant
			r.settle(r.last+1, end)
		}
	}
}

func endOf(run, id string) *stored.Command {
	op := &stored.EndRun{Run: run, Result: stored.RunResult_RUN_RESULT_ABORTED}
	return &stored.Command{Caller: &stored.Caller{Tenant: home}, RequestId: id, Op: &stored.Command_EndRun{EndRun: op}}
}

func ofRun(run string) func(*stored.Acquire) { return func(op *stored.Acquire) { op.Run = run } }

func TestAPayerThatHasSpentAnEntryWaitsAndOthersDoNot(t *testing.T) {
	r := newBudgeted(t, 5)
	quiet := acquireOf("quiet", "search/x")
	quiet.Caller.Tenant = "search"
	entry := []*stored.Command{acquireOf("a", "a"), acquireOf("b", "b"), acquireOf("c", "c"), acquireOf("d", "d"), quiet, withdrawOf("a")}
	var postponed []bool
	for _, result := range r.applyAt(r.last+1, entry...) {
		postponed = append(postponed, result.Postponed)
	}
	if !slices.Equal(postponed, []bool{false, false, false, true, false, true}) || len(keysOf(r.claims)) != 4 {
		t.Errorf("postponed %v, with the claims %q", postponed, keysOf(r.claims))
	}
}

func TestAUserCannotMakeATenantPayByNamingIt(t *testing.T) {
	stranger := &stored.Identity{Kind: stored.IdentityKind_IDENTITY_KIND_USER, Name: "stranger"}
	for _, cmd := range []*stored.Command{teamOf("apply"), freezeOf("freeze", "search/x"), thawOf("thaw", "search/x")} {
		if cmd.Caller = (&stored.Caller{Tenant: home, Identity: stranger}); Payer(cmd) != PayerOf(&stored.Caller{Identity: stranger}) {
			t.Errorf("%q pays for %v", Payer(cmd), cmd)
		}
	}
}

func TestACopyOfAnUnfinishedCommandWaitsForTheSameChore(t *testing.T) {
	r := newBudgeted(t, 0)
	r.repeat(20, func(id string) *stored.Command { return acquireOf(id, id, ofRun("big")) })
	r.setBudget(4)
	first := r.do(endOf("big", "end"))
	r.reopen()
	again := r.do(endOf("big", "end"))
	if _, done := r.view.Completed(again); done || again.Chore != first.Chore || r.view.Chores() != 1 {
		t.Fatalf("the copy has the chore %q, and the first %q", again.Chore, first.Chore)
	}
	r.settle(r.last+1, tidyOf(home))
	if final, done := r.view.Completed(again); !done || final.Receipt.GetHolds() != 20 {
		t.Errorf("the copy ended with %v", final.Receipt)
	}
}

func TestACommandThatPassedAsACopyNeverRunsAsNew(t *testing.T) {
	r := newBudgeted(t, 0)
	r.do(endOf("dummy", "end"))
	r.do(acquireOf("worker-1", "db", ofRun("live"), func(op *stored.Acquire) { op.Terms = &pb.Terms{Attended: true} }))
	again := stamped(endOf("live", "end"), math.MaxInt64)
	if refused, _, _ := r.screen(again); refused != nil {
		t.Fatal(refused)
	}
	r.repeat(txn.MaxReceipts, func(id string) *stored.Command { return thawOf(id, "x") })
	r.expect(again, pb.Code_CODE_STALE_REQUEST, "")
}

func TestARunsLocksAreHandedOnBeforeItsSubscribersStart(t *testing.T) {
	r := newBudgeted(t, 0)
	end, _ := loads["fire many subscribers"](r, 100)
	r.do(onCell(acquireOf("holder", "db", ofRun(r.lastRun("up").id))))
	r.do(acquireOf("next", "db"))
	r.setBudget(50)
	if result, rows := r.do(end[0]), r.listed(); result.Chore == "" || !slices.Equal(rows, []string{"db next held token=2"}) {
		t.Errorf("the first entry left the chore %q, and %q", result.Chore, rows)
	}
}

func (r *replica) setBudget(rows uint32) {
	r.do(&stored.Command{Op: &stored.Command_Open{Open: &stored.Open{Budget: rows}}})
}

func TestALiveHoldBeyondTheFirstLookIsFoundByTheLeaderAndSparedByTheChore(t *testing.T) {
	r := newBudgeted(t, 0)
	r.repeat(3000, func(id string) *stored.Command { return acquireOf(id, id, ofRun("big")) })
	r.do(acquireOf("worker-1", "db", ofRun("big"), func(op *stored.Acquire) { op.Terms = &pb.Terms{Attended: true} }))
	r.do(acquireOf("next", "db"))
	r.setBudget(limits.Budget)
	end := endOf("big", "end")
	end.Guarded = true
	if refused, steps, _ := r.screen(end); refused.GetCode() != pb.Code_CODE_HOLDER_LIVE || steps < 3 {
		t.Errorf("the leader's checks gave %v in %d steps", refused, steps)
	}
	final, _ := r.settle(r.last+1, end)
	rows := r.listed()
	if final.Receipt.GetHolds() != 3000 || final.Receipt.Kept != 1 || !slices.Equal(rows, []string{"db big releasing token=3001", "db next waiting position=1"}) {
		t.Errorf("the end gave %v, and left %q", final.Receipt, rows)
	}
}

func TestAPayersUnfinishedCommandsAreLimited(t *testing.T) {
	r := newBudgeted(t, 0)
	r.repeat(3, func(id string) *stored.Command { return acquireOf(id, id, ofRun("big")) })
	r.do(interruptOf("big", "first"))
	r.setBudget(1)
	for i := range limits.Chores {
		r.do(interruptOf("big", fmt.Sprint(i)))
	}
	other := interruptOf("big", "more")
	other.Caller.Tenant = "search"
	more, _, _ := r.screen(interruptOf("big", "more"))
	if others, _, _ := r.screen(other); more.GetCode() != pb.Code_CODE_THROTTLED || others != nil {
		t.Errorf("one more got %v, and another tenant's %v", more, others)
	}
}

func TestHeavyClaimsFillATenantsShareBeforeTheirCountDoes(t *testing.T) {
	r := newBudgeted(t, 0)
	hold := r.do(acquireOf("a", "a")).Standing.Claim
	weight := r.usage.Get(home).Bytes
	must(t, r.update(r.last, 0, func() {
		r.usage.Put(home, &stored.Usage{Count: 2, Bytes: limits.Claims*limits.ClaimBytes - weight + 1})
	}))
	r.expect(acquireOf("b", "b"), pb.Code_CODE_THROTTLED, "limit of 390 MiB")
	r.do(releaseOf("release", hold))
	r.expect(acquireOf("b", "b"), accepted, "")
}
