// Package triggers has real clients ask for builds on real cells, and has package ledger judge
// what became of them.
package triggers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/chaos/internal/job"
	"github.com/varroa-fleet/recorder/chaos/internal/ledger"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/testing/process"
)

const (
	actors = 8
	// patience is how long the cells get to come up, and a healed cluster to end every run. A mite
	// looks for a claim that it missed only every 15 s.
	patience = time.Minute
	// rest is how long the runs must stay as they are. A chore may yet fire the subscribers of a completed one.
	rest = time.Second
	poll = 100 * time.Millisecond
)

// Config says what to drive.
type Config struct {
	Seed      uint64
	Endpoints []string
	// Dial gives the dialer of a client, by its number.
	Dial func(client int) func(context.Context, string) (net.Conn, error)
	// TLS is an administrator's, or nil.
	TLS *tls.Config
	// DialAdmin is the dialer of the one client that has no tenant. It is never cut off.
	DialAdmin func(context.Context, string) (net.Conn, error)
	// Evidence has the files that builds know as $CHAOS_EVIDENCE.
	Evidence []process.Log
	// Guarded reports whether the format has risen. The careless operator waits for that.
	Guarded func() bool
	// Upgraded reports whether, as well, no mite runs the release.
	Upgraded func() bool
	// Duration is about how long the clients will run.
	Duration time.Duration
	// Dir has the evidence, and receives the ledger after a violation.
	Dir string
}

// Workload is a running set of clients.
type Workload struct {
	cfg   Config
	began time.Time
	// clients has, for each tenant, one for each node, which it tries first.
	clients map[string][]*client.Client
	admin   *client.Client
	stop    context.CancelFunc
	running sync.WaitGroup
	// The watch of the builds' locks outlasts the actors.
	stopWatch context.CancelFunc
	watch     errgroup.Group
	lives     job.Lives
	reasons   atomic.Uint64

	mu     sync.Mutex
	ledger ledger.Ledger
	// lastChange has the latest of the ledger's lock events for each run.
	lastChange map[string]ledger.Change
}

// Start places the tenants, waits until the cells' upstream triggers are live, and runs the clients
// until Stop. The caller must call Close.
func Start(ctx context.Context, cfg Config) (*Workload, error) {
	w := &Workload{
		cfg: cfg, began: time.Now(), clients: map[string][]*client.Client{}, lives: job.LivesIn(cfg.Dir),
		ledger: ledger.Ledger{Subscriptions: subscriptions()}, lastChange: map[string]ledger.Change{},
	}
	var watching context.Context
	watching, w.stopWatch = context.WithCancel(ctx)
	ctx, w.stop = context.WithCancel(ctx)
	var revision uint64
	err := w.setUp(ctx)
	if err == nil {
		_, revision, err = w.admin.LocksAt(ctx, client.LockFilter{Owner: lockOwner})
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	w.watch.Go(func() error { return w.watchLocks(watching, revision) })
	for i := range actors {
		w.running.Go(func() { w.newActor(i).run(ctx) })
	}
	for i := range cancellers {
		w.running.Go(func() { w.newActor(actors + i).cancelInTurn(ctx) })
	}
	w.running.Go(func() { w.swingExports(ctx) })
	return w, nil
}

func (w *Workload) setUp(ctx context.Context) (err error) {
	cfg := client.Config{Endpoints: w.cfg.Endpoints, TLS: w.cfg.TLS, Insecure: true, Dial: w.cfg.DialAdmin}
	if w.admin, err = client.New(cfg); err != nil {
		return err
	}
	w.clients[""] = []*client.Client{w.admin} // for Close
	for t, tenant := range tenants {
		for i := range w.cfg.Endpoints {
			cfg.Endpoints = slices.Concat(w.cfg.Endpoints[i:], w.cfg.Endpoints[:i])
			cfg.Tenant, cfg.Dial = tenant, w.cfg.Dial(t+i)
			c, err := client.New(cfg)
			if err != nil {
				return err
			}
			w.clients[tenant] = append(w.clients[tenant], c)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := w.admin.Apply(ctx, objects()...); err != nil {
		return err
	}
	for _, s := range w.ledger.Subscriptions {
		for {
			subscriber, err := w.admin.GetJob(ctx, s.Subscriber.Tenant, s.Subscriber.Name)
			if len(subscriber.GetUpstream()) > 0 {
				break
			}
			if !pace.Sleep(ctx, poll) {
				return fmt.Errorf("no mite exported the trigger of %v: %w", s.Subscriber, errors.Join(err, ctx.Err()))
			}
		}
	}
	return nil
}

// swingExports grants and revokes the jobs that are exported sometimes.
func (w *Workload) swingExports(ctx context.Context) {
	for turn := 0; pace.Sleep(ctx, 300*time.Millisecond); turn++ {
		exported := grants[:1+turn%2]
		_, _ = w.admin.Apply(ctx, team(tenants[turn%len(tenants)], exported...)) // no check counts on it
	}
}

// Stop ends the clients' calls. The cells go on.
func (w *Workload) Stop() {
	w.stop()
	w.running.Wait()
}

// Close stops and closes the clients.
func (w *Workload) Close() {
	w.Stop()
	w.stopWatch()
	_ = w.watch.Wait() // Finish has reported its error
	_ = os.RemoveAll(string(w.lives))
	for _, clients := range w.clients {
		for _, c := range clients {
			_ = c.Close()
		}
	}
}
