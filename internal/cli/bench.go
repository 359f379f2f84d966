package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/load"
	"github.com/varroa-fleet/recorder/internal/cli/supervise"
)

// maxBenchWorkers is half of what a leader queues, so that real callers are not throttled.
const maxBenchWorkers = 4096

type benchFlags struct {
	workload         string
	workers, clients number
	duration, warmup duration
}

type benchView struct {
	Workload   string  `json:"workload"`
	Workers    number  `json:"workers"`
	Clients    number  `json:"clients"`
	Seconds    float64 `json:"seconds"`
	Operations uint64  `json:"operations"`
	PerSecond  float64 `json:"perSecond"`
	P50        float64 `json:"p50Ms"`
	P99        float64 `json:"p99Ms"`
	LongestGap float64 `json:"longestGapMs"`
}

func benchWorkloads() []string {
	return []string{string(load.Locks), string(load.Handoff), string(load.Checks), string(load.Renews)}
}

func (a *app) benchCommand() *cobra.Command {
	f := benchFlags{workers: 64, clients: 1, duration: duration{value: 10 * time.Second},
		warmup: duration{value: time.Second}}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure the cluster's throughput and latency",
		Long: `Measure the cluster from this machine. Each worker repeats one operation:

  locks     take and release a lock of its own
  handoff   take and release a lock that all workers share
  checks    check a grant
  renews    renew a hold of its own

The load is real, and slows other callers down. The locks are the tenant's, named
varroactl-bench-RANDOM-N, and are released at the end, after Ctrl-C too. A failed
operation ends the run, with no figures.`,
		Example: `  varroactl bench --tenant payments
  varroactl bench --tenant payments --workload handoff --workers 16 --duration 30s -o json`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(a.needTenant(), f.check()); err != nil {
				return err
			}
			view, err := a.bench(cmd.Context(), f)
			if err != nil {
				return err
			}
			ms := func(value float64) string { return fmt.Sprintf("%.2fms", value) }
			return a.print(view, table(
				[]string{"WORKLOAD", "WORKERS", "CLIENTS", "OPERATIONS", "PER-SECOND", "P50", "P99", "LONGEST-GAP"},
				[]string{view.Workload, f.workers.String(), f.clients.String(), figure(view.Operations),
					fmt.Sprintf("%.1f", view.PerSecond), ms(view.P50), ms(view.P99), ms(view.LongestGap)},
			))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.workload, "workload", string(load.Locks), "the `kind` of operation: "+oneOf(benchWorkloads()))
	flags.Var(&f.workers, "workers", "how many operations run at once")
	flags.Var(&f.clients, "clients", "how many clients the workers share")
	flags.Var(&f.duration, "duration", "how long to measure")
	flags.Var(&f.warmup, "warmup", "how long to run before measuring")
	completeFlag(cmd, "workload", benchWorkloads()...)
	return scopeAll(cmd)
}

func (f benchFlags) check() error {
	switch {
	case !slices.Contains(benchWorkloads(), f.workload):
		return usagef("unknown workload %q; use %s", f.workload, oneOf(benchWorkloads()))
	case f.workers < 1 || f.workers > maxBenchWorkers:
		return usagef("--workers must be from 1 to %d", maxBenchWorkers)
	case f.clients < 1 || f.clients > f.workers:
		return usagef("--clients must be from 1 to the number of workers, %d", f.workers)
	case f.duration.value == 0 || max(f.duration.value, f.warmup.value) > 24*time.Hour:
		return usagef("--duration must be more than 0, and neither it nor --warmup more than 24h")
	}
	return nil
}

func (a *app) bench(ctx context.Context, f benchFlags) (benchView, error) {
	ctx, signals := supervise.Catch(ctx, a.notes.add)
	defer signals.Stop()
	cfg, err := a.clientConfig()
	if err != nil {
		return benchView{}, err
	}
	clients := make([]*client.Client, f.clients)
	for i := range clients {
		c, err := client.New(cfg)
		if err != nil {
			return benchView{}, err
		}
		defer func() { _ = c.Close() }()
		clients[i] = c
	}
	spec := load.Spec{Workload: load.Workload(f.workload), Workers: int(f.workers),
		Prefix: "varroactl-bench-" + strings.ToLower(rand.Text()[:10]) + "-"}
	// This names the cause if the cluster is down or the tenant is refused, where acquires would wait.
	_, name := spec.Lock(0)
	if err := clients[0].CheckGrant(ctx, client.Grant{Lock: name}); err != nil {
		return benchView{}, errors.Join(context.Cause(ctx), err)
	}
	a.notes.addf("measuring for %s, after a warm-up of %s", f.duration.value, f.warmup.value)
	result, err := spec.Run(ctx, clients,
		load.Plan{Warmup: f.warmup.value, Window: f.duration.value, Patience: a.requestTimeout.value})
	if _, stalled := errors.AsType[*load.StallError](err); stalled {
		err = &client.Error{Code: client.ErrUnavailable,
			Message: err.Error() + "; the cluster may have lost its quorum, or be paused"}
	}
	if err != nil {
		return benchView{}, err
	}
	return benchView{
		Workload: f.workload, Workers: f.workers, Clients: f.clients, Seconds: result.Elapsed.Round(time.Millisecond).Seconds(),
		Operations: result.Count, PerSecond: math.Round(result.Rate()*10) / 10,
		P50: load.Milliseconds(result.P50), P99: load.Milliseconds(result.P99),
		LongestGap: load.Milliseconds(result.LongestGap),
	}, nil
}
