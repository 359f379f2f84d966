// Package workload drives a recorder through the real client and checks what the clients saw.
package workload

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/client"
)

// Config says what to drive.
type Config struct {
	Seed      uint64
	Endpoints []string
	Clients   int
	// Dial, if set, gives the dialer of each client, from 0 to Clients-1.
	Dial func(client int) func(context.Context, string) (net.Conn, error)
	// Dir receives the evidence of a violation.
	Dir    string
	Logger *slog.Logger
}

// Violation is one failure of one check.
type Violation struct{ Check, Detail string }

// Report is the outcome of a run.
type Report struct {
	Operations    int
	LongestOutage time.Duration
	Violations    []Violation
}

// Workload is a running set of clients.
type Workload struct {
	stop    context.CancelFunc
	running sync.WaitGroup
	mu      sync.Mutex
	last    time.Time
	token   uint64
	report  Report
}

// Start runs the clients until Finish.
func Start(ctx context.Context, cfg Config) (*Workload, error) {
	w := &Workload{last: time.Now()}
	ctx, w.stop = context.WithCancel(ctx)
	for i := range cfg.Clients {
		config := client.Config{Endpoints: cfg.Endpoints, Tenant: "chaos", Insecure: true}
		if cfg.Dial != nil {
			config.Dial = cfg.Dial(i)
		}
		c, err := client.New(config)
		if err != nil {
			w.stop()
			return nil, err
		}
		w.running.Go(func() {
			defer c.Close()
			for ctx.Err() == nil {
				_ = c.WithLock(ctx, "lock", w.note, client.TTL(time.Second), client.FreeOnExpiry())
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	return w, nil
}

func (w *Workload) note(ctx context.Context, token uint64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return nil
	}
	if token <= w.token {
		w.report.Violations = append(w.report.Violations, Violation{"tokens", fmt.Sprintf("%d came after %d", token, w.token)})
	}
	w.report.Operations++
	w.report.LongestOutage = max(w.report.LongestOutage, time.Since(w.last))
	w.token, w.last = token, time.Now()
	return nil
}

// Finish stops the clients and reports.
func (w *Workload) Finish(context.Context) (Report, error) {
	w.stop()
	w.running.Wait()
	return w.report, nil
}
