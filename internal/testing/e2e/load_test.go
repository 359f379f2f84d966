package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// load is work in the background, none of which may fail.
type load struct {
	f       *fleet
	stopped atomic.Bool
	workers sync.WaitGroup
	rounds  []*atomic.Int64
}

// contend has four workers take turns at two locks, and checks exclusion and rising tokens.
func (f *fleet) contend() *load {
	l := &load{f: f}
	c := f.client()
	f.t.Cleanup(l.stop)
	for _, name := range []string{"load-1", "load-2"} {
		var inside atomic.Bool
		var last atomic.Uint64
		for range 2 {
			l.repeat(func(ctx context.Context) error {
				return c.WithLock(ctx, name, func(_ context.Context, token uint64) error {
					if inside.Swap(true) {
						return errors.New(name + " has two holders")
					}
					defer inside.Store(false)
					if before := last.Swap(token); token <= before {
						return fmt.Errorf("%s went from token %d to %d", name, before, token)
					}
					time.Sleep(2 * time.Millisecond) // the work, long enough to meet a second holder
					return nil
				}, client.MaxWait(patience))
			})
		}
	}
	l.advance()
	return l
}

func (l *load) repeat(round func(context.Context) error) {
	rounds := new(atomic.Int64)
	l.rounds = append(l.rounds, rounds)
	l.workers.Go(func() {
		for !l.stopped.Load() {
			// Not the test's context, which ends before the clean-up that stops this.
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			err := round(ctx)
			if cancel(); err != nil {
				l.f.t.Errorf("a call failed under load: %v", err)
				l.stopped.Store(true)
			}
			rounds.Add(1)
		}
	})
}

// advance waits until every worker has begun and finished another round.
func (l *load) advance() {
	l.f.t.Helper()
	for _, rounds := range l.rounds {
		goal := rounds.Load() + 2
		cluster.Eventually(l.f.t, func() error {
			if l.stopped.Load() {
				l.f.t.FailNow()
			}
			if rounds.Load() < goal {
				return errors.New("a worker makes no progress")
			}
			return nil
		})
	}
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.workers.Wait()
}
