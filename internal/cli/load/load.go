// Package load runs closed loops of calls and measures them. It reaches the recorder only through
// the client package, and starts no process.
package load

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

// Op is what one worker repeats.
type Op func(ctx context.Context) error

// Plan says how to measure. A run has a warm-up, and then a window in which operations count.
// The window stays open until at least one has.
type Plan struct {
	Warmup, Window time.Duration
	// Patience ends the run with an error if no operation succeeds for so long.
	Patience time.Duration
	// Before, if set, runs once the workers have started, ahead of the warm-up.
	Before func(ctx context.Context) error
	// During, if set, runs in the window, which stays open until it returns. It can ask how many
	// operations have counted so far.
	During func(ctx context.Context, count func() uint64) error
	// Tolerate counts failed operations. Without it, the first one ends the run.
	Tolerate bool
	// Abandon cancels the operations that are under way at the end. Without it they finish, even
	// after an interruption, so that they leave nothing behind.
	Abandon bool
}

// Result describes the operations that succeeded within the window.
type Result struct {
	Count    uint64
	Elapsed  time.Duration
	P50, P99 time.Duration
	// LongestGap is the longest part of the window in which none did.
	LongestGap time.Duration
	// Failed counts the tolerated failures of the whole run, and FirstFailure is one of them.
	Failed       uint64
	FirstFailure error
}

// Rate returns operations a second.
func (r Result) Rate() float64 { return float64(r.Count) / r.Elapsed.Seconds() }

// Milliseconds is how reports give a duration.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// Run repeats each op on a goroutine of its own, and returns once all have stopped.
func Run(ctx context.Context, ops []Op, plan Plan) (Result, error) {
	calls, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &run{plan: plan, origin: time.Now(), stop: stop}

	var workers, watcher sync.WaitGroup
	for _, op := range ops {
		workers.Go(func() { r.work(calls, op) })
	}
	watcher.Go(func() { r.watch(calls, abandon) })
	elapsed, err := r.measure(ctx)
	r.over.Store(true)
	if plan.Abandon {
		abandon()
	}
	workers.Wait()
	abandon()
	watcher.Wait()

	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return Result{}, errors.Join(err, r.firstFailure)
	}
	return Result{
		Count: r.latency.total(), Elapsed: elapsed, P50: r.latency.quantile(0.5), P99: r.latency.quantile(0.99),
		LongestGap: time.Duration(r.gap.Load()), Failed: r.failed.Load(), FirstFailure: r.firstFailure,
	}, nil
}

type run struct {
	plan   Plan
	origin time.Time
	stop   context.CancelCauseFunc

	open, over   atomic.Bool // the window; the run
	latency      histogram
	last, gap    atomic.Int64 // nanoseconds: from origin to the last success; the longest gap
	failed       atomic.Uint64
	firstFailure error
}

func (r *run) now() time.Duration { return time.Since(r.origin) }

func (r *run) work(ctx context.Context, op Op) {
	for !r.over.Load() && ctx.Err() == nil {
		began := r.now()
		switch err := op(ctx); {
		case err == nil:
			now := r.now()
			open := r.open.Load()
			if gap := raise(&r.last, now); open {
				raise(&r.gap, gap)
				r.latency.record(now - began)
			}
		case ctx.Err() != nil:
		case !r.plan.Tolerate:
			r.stop(err)
			return
		case r.failed.Add(1) == 1:
			r.firstFailure = err
		}
	}
}

// raise lifts a value to d if it is lower, and returns by how much.
func raise(value *atomic.Int64, d time.Duration) time.Duration {
	for {
		old := value.Load()
		if old >= int64(d) || value.CompareAndSwap(old, int64(d)) {
			return max(d-time.Duration(old), 0)
		}
	}
}

// watch gives up on a cluster that has stopped answering, for which an acquire would wait for ever.
func (r *run) watch(calls context.Context, abandon func()) {
	for {
		left := r.plan.Patience - (r.now() - time.Duration(r.last.Load()))
		if left <= 0 {
			r.stop(&StallError{r.plan.Patience})
			abandon()
			return
		}
		if Sleep(calls, left) != nil {
			return
		}
	}
}

// StallError says that a run ran out of patience.
type StallError struct{ Patience time.Duration }

func (e *StallError) Error() string { return fmt.Sprintf("no operation succeeded for %s", e.Patience) }

func (r *run) measure(ctx context.Context) (elapsed time.Duration, err error) {
	if r.plan.Before != nil {
		if err := r.plan.Before(ctx); err != nil {
			return 0, err
		}
	}
	if err := Sleep(ctx, r.plan.Warmup); err != nil {
		return 0, err
	}
	opened := r.now()
	raise(&r.last, opened)
	r.open.Store(true)
	if r.plan.During != nil {
		err = r.plan.During(ctx, r.latency.total)
	}
	if err == nil {
		err = Sleep(ctx, opened+r.plan.Window-r.now())
	}
	for err == nil && r.latency.total() == 0 {
		err = Sleep(ctx, 10*time.Millisecond)
	}
	r.open.Store(false)
	closed := r.now()
	raise(&r.gap, closed-time.Duration(r.last.Load()))
	return closed - opened, err
}

// Sleep waits for d, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if pace.Sleep(ctx, d) {
		return nil
	}
	return context.Cause(ctx)
}
