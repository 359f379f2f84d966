package load

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

func near(got, want time.Duration) bool {
	return math.Abs(float64(got-want)) <= float64(want)/128
}

func TestQuantilesMatchASortedList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var h histogram
		all := make([]time.Duration, 1+random.IntN(500))
		for i := range all {
			all[i] = time.Duration(random.Int64() >> random.IntN(63))
			h.record(all[i])
		}
		slices.Sort(all)
		for _, percent := range []int{0, 25, 50, 99, 100} {
			want := all[max((percent*len(all)+99)/100, 1)-1]
			if got := h.quantile(float64(percent) / 100); !near(got, want) {
				t.Fatalf("p%d of %d is %d, want %d", percent, len(all), got, want)
			}
		}
	}
}

func TestHistogramExtremes(t *testing.T) {
	var h histogram
	if got := h.quantile(0.5); got != 0 {
		t.Errorf("the median of nothing is %v", got)
	}
	h.record(-1)
	h.record(math.MaxInt64)
	if low, high := h.quantile(0), h.quantile(1); low != 0 || !near(high, math.MaxInt64) {
		t.Errorf("the range is %d to %d", low, high)
	}
}

// script is an op that takes 10 ms, except for the calls, counted from 1, that have a step.
func script(steps map[int]Op) Op {
	calls := 0
	return func(ctx context.Context) error {
		if calls++; steps[calls] != nil {
			return steps[calls](ctx)
		}
		return Sleep(ctx, 10*ms)
	}
}

func taking(d time.Duration, outcome error) Op {
	return func(ctx context.Context) error { return errors.Join(Sleep(ctx, d), outcome) }
}

func TestRun(t *testing.T) {
	refused := errors.New("refused")
	for name, c := range map[string]struct {
		steps       map[int]Op
		change      func(*Plan)
		count       uint64
		failed      uint64
		gap, p99    time.Duration
		took        time.Duration
		wantFailure string
	}{
		"steady":                {count: 100, gap: 10 * ms, p99: 10 * ms, took: 1110 * ms},
		"a pause in the warmup": {steps: map[int]Op{1: taking(90*ms, nil)}, count: 100, gap: 10 * ms, p99: 10 * ms, took: 1110 * ms},
		"a pause":               {steps: map[int]Op{20: taking(310*ms, nil)}, count: 70, gap: 310 * ms, p99: 310 * ms, took: 1110 * ms},
		"a pause at the end":    {steps: map[int]Op{61: taking(time.Second, nil)}, count: 50, gap: 505 * ms, p99: 10 * ms, took: 1600 * ms},
		"abandoned": {
			steps: map[int]Op{61: taking(time.Hour, nil)}, change: func(p *Plan) { p.Abandon = true },
			count: 50, gap: 505 * ms, p99: 10 * ms, took: 1105 * ms,
		},
		"a tolerated failure": {
			steps: map[int]Op{20: taking(10*ms, refused)}, change: func(p *Plan) { p.Tolerate = true },
			count: 99, failed: 1, gap: 20 * ms, p99: 10 * ms, took: 1110 * ms,
		},
		"held open": {
			change: func(p *Plan) {
				p.During = func(ctx context.Context, _ func() uint64) error { return Sleep(ctx, 2*time.Second) }
			},
			count: 200, gap: 10 * ms, p99: 10 * ms, took: 2110 * ms,
		},
		"a failure":              {steps: map[int]Op{20: taking(10*ms, refused)}, wantFailure: "refused", took: 200 * ms},
		"a failure past the end": {steps: map[int]Op{111: taking(10*ms, refused)}, wantFailure: "refused", took: 1110 * ms},
		"a hang":                 {steps: map[int]Op{21: taking(time.Hour, nil)}, wantFailure: "no operation succeeded for 5s", took: 5200 * ms},
		"nothing in the window": {
			steps: map[int]Op{1: taking(2*time.Second, nil)},
			count: 1, gap: 1895 * ms, p99: 2 * time.Second, took: 2010 * ms,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				plan, began := Plan{Warmup: 105 * ms, Window: time.Second, Patience: 5 * time.Second}, time.Now()
				if c.change != nil {
					c.change(&plan)
				}
				got, err := Run(t.Context(), []Op{script(c.steps)}, plan)
				if took := time.Since(began); took != c.took {
					t.Errorf("took %v, want %v", took, c.took)
				}
				if err != nil || c.wantFailure != "" {
					if err == nil || err.Error() != c.wantFailure {
						t.Fatalf("got the error %v, want %q", err, c.wantFailure)
					}
					return
				}
				if got.Count != c.count || got.Failed != c.failed || got.LongestGap != c.gap || c.count > 1 && !near(got.P50, 10*ms) || !near(got.P99, c.p99) {
					t.Errorf("got %+v, want %+v", got, c)
				}
			})
		})
	}
}

func TestRateAddsUpTheWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, err := Run(t.Context(), []Op{script(nil), script(nil), script(nil)}, Plan{Warmup: 5 * ms, Window: 2 * time.Second, Patience: time.Second})
		if err != nil || got.Rate() != 300 {
			t.Errorf("got %v a second and %v, want 300", got.Rate(), err)
		}
	})
}

func TestInterruptionLetsOperationsFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*ms)
		defer cancel()
		finished := false
		_, err := Run(ctx, []Op{func(ctx context.Context) error {
			finished = Sleep(ctx, time.Second) == nil
			return nil
		}}, Plan{Window: time.Hour, Patience: time.Minute})
		if !errors.Is(err, context.DeadlineExceeded) || !finished {
			t.Errorf("got %v; the operation finished: %t", err, finished)
		}
	})
}
