package fsm

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// The benchmarks include the encoding of commands, and a flush about as often as a busy node's.
const flushEvery = 20_000

func BenchmarkLockCycle(b *testing.B) {
	r := newReplica(b)
	b.ReportAllocs()
	for i := 1; b.Loop(); i++ {
		id := strconv.Itoa(i)
		hold := r.do(acquireOf(id, "deploy")).Standing.Claim
		if !r.do(releaseOf(id, hold)).Receipt.Changed {
			b.Fatal("the release found no hold")
		}
		if i%flushEvery == 0 {
			must(b, r.Flush())
		}
	}
}

// One operation is a release that hands the lock on, and an acquire that refills the queue. With a
// straggler, a waiter of low priority stays last, so that every acquire passes it.
func BenchmarkHandOff(b *testing.B) {
	for _, straggler := range []bool{false, true} {
		for _, waiters := range []int{100, 10_000} {
			b.Run(fmt.Sprintf("straggler=%t/waiters=%d", straggler, waiters), func(b *testing.B) {
				r := newReplica(b)
				hold := r.do(acquireOf("first", "deploy")).Standing.Claim
				r.repeat(waiters-1, func(id string) *stored.Command { return acquireOf(id, "deploy") })
				r.expect(acquireOf("last", "deploy", func(op *stored.Acquire) {
					if straggler {
						op.Priority = -1
					}
				}), accepted, "")
				must(b, r.Flush())
				b.ReportAllocs()
				for i := 1; b.Loop(); i++ {
					id := strconv.Itoa(i)
					r.do(releaseOf(id, hold))
					hold = r.heard[1].Claim
					r.expect(acquireOf(id, "deploy"), accepted, "")
					if i%flushEvery == 0 {
						must(b, r.Flush())
					}
				}
			})
		}
	}
}

// One operation is a release that hands a member on, and an acquire that refills the queue. There are ten waiters for
// each member, and they ask for any member, for a tenth of them, or for one.
func BenchmarkPoolHandOff(b *testing.B) {
	for _, size := range []int{10, 1000} {
		b.Run(fmt.Sprint("members=", size), func(b *testing.B) {
			r, rng := newBudgeted(b, limits.Budget), rand.New(rand.NewPCG(1, 1))
			var members []string
			for i := range size {
				members = append(members, fmt.Sprintf("m%d:zone%d:id%d", i, i%10, i))
			}
			r.do(teamWithPool("team", poolOf("p", members...)))
			var holds []*stored.Claim
			do := func(cmd *stored.Command) {
				r.expect(cmd, accepted, "")
				for _, e := range r.heard {
					if !e.Ended && e.Claim.Token != 0 {
						holds = append(holds, e.Claim)
					}
				}
			}
			ask := func(id string) {
				selector := pick(rng, "", fmt.Sprint("zone", rng.IntN(10)), fmt.Sprint("id", rng.IntN(size)))
				do(acquireOf(id, "@p", func(op *stored.Acquire) { op.Terms, op.MaxWaiters = &pb.Terms{Selector: selector}, 20*1000 }))
			}
			for i := range 11 * size {
				ask(fmt.Sprint("first-", i))
			}
			must(b, r.Flush())
			b.ReportAllocs()
			for i := 1; b.Loop(); i++ {
				id, hold := strconv.Itoa(i), holds[0]
				holds = holds[1:]
				do(releaseOf(id, hold))
				if ask(id); i%flushEvery == 0 {
					must(b, r.Flush())
				}
			}
		})
	}
}

// One operation is a lock cycle as the Go client makes it, in entries as full as a gateway's.
func BenchmarkBatchedCycle(b *testing.B) {
	const batch = 256
	r := newReplica(b)
	r.Observe(nil)
	var entries [2][][]byte
	b.ReportAllocs()
	for done := 0; done < b.N; done += batch {
		b.StopTimer()
		entries[0], entries[1] = entries[0][:0], entries[1][:0]
		for i := range batch {
			acquire := acquireOf(fmt.Sprint("kq3zj6hw2xv5nd7b-", done+i), fmt.Sprint("deploy-", i))
			withdraw := &stored.Command{Caller: acquire.Caller, RequestId: acquire.RequestId, Op: &stored.Command_Withdraw{Withdraw: &stored.Withdraw{Run: acquire.GetAcquire().Run}}}
			for n, cmd := range []*stored.Command{acquire, withdraw} {
				data, err := cmd.MarshalVT()
				must(b, err)
				entries[n] = append(entries[n], data)
			}
		}
		b.StartTimer()
		for _, commands := range entries {
			r.last++
			if results, err := r.Apply(r.last, r.clock, commands); err != nil || results[0].Refusal != nil {
				b.Fatal(err, results)
			}
		}
		if done%flushEvery < batch {
			must(b, r.Flush())
		}
	}
}
