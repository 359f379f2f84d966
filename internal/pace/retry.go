package pace

import (
	"context"
	"iter"
	"math/rand/v2"
	"time"
)

// Retry yields the number of each attempt, from 0, and pauses between them. It goes on until the
// loop's body leaves it or ctx ends. The first attempt is made even if ctx has already ended, so
// the caller always has a result to return:
//
//	for range pace.Retry(ctx, pace.Fixed(time.Second)) {
//		if err = send(ctx); err == nil {
//			break
//		}
//	}
func Retry(ctx context.Context, b *Backoff) iter.Seq[int] {
	return func(yield func(int) bool) {
		for attempt := 0; yield(attempt); attempt++ {
			if !b.Wait(ctx) {
				return
			}
		}
	}
}

// Backoff gives the pauses between attempts. They start at First, and double up to Max.
type Backoff struct {
	First, Max time.Duration
	// Jitter lengthens each pause by up to half, so that callers that failed together spread out.
	Jitter bool

	last    time.Duration
	atLeast time.Duration
	wake    <-chan struct{}
}

// Fixed returns a Backoff whose pauses are all the same.
func Fixed(pause time.Duration) *Backoff { return &Backoff{First: pause, Max: pause} }

// Reset makes the pauses start again at First.
func (b *Backoff) Reset() { b.last = 0 }

// AtLeast sets a minimum for the next pause only, such as the delay that a server has asked for.
func (b *Backoff) AtLeast(d time.Duration) { b.atLeast = d }

// WakeOn ends the next pause early if wake delivers or is closed.
func (b *Backoff) WakeOn(wake <-chan struct{}) { b.wake = wake }

// Next returns the length of the next pause, for a caller that waits in a select of its own.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Max)
	pause := max(b.last, b.atLeast)
	b.atLeast = 0
	if b.Jitter {
		pause += rand.N(pause/2 + 1)
	}
	return pause
}

// Wait makes the next pause, and reports whether ctx is still live.
func (b *Backoff) Wait(ctx context.Context) bool {
	SleepOrWake(ctx, b.Next(), b.wake)
	b.wake = nil
	return ctx.Err() == nil
}
