package load

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/client"
)

// Workload is a kind of operation.
type Workload string

// The workloads.
const (
	// Locks has each worker take and release a lock of its own.
	Locks Workload = "locks"
	// Handoff has all workers take and release one lock.
	Handoff Workload = "handoff"
	// Checks has each worker check a grant.
	Checks Workload = "checks"
	// Renews has each worker renew a hold of its own.
	Renews Workload = "renews"
)

// Spec describes a workload on the recorder.
type Spec struct {
	Workload Workload
	Workers  int
	// Prefix starts the name of every lock.
	Prefix string
	// Owners own the locks, and are dealt out among the workers. With none, the clients' tenant does.
	Owners []string
}

// Lock returns the lock that a worker uses.
func (s Spec) Lock(worker int) (owner, name string) {
	if s.Workload == Handoff {
		worker = 0
	}
	if len(s.Owners) > 0 {
		owner = s.Owners[worker%len(s.Owners)]
	}
	return owner, s.Prefix + strconv.Itoa(worker)
}

// Run measures the workload, with the clients dealt out among the workers, and releases what it
// took. Its holds are free on expiry, so that even a killed process blocks no lock for good.
func (s Spec) Run(ctx context.Context, clients []*client.Client, plan Plan) (result Result, err error) {
	ops, held := make([]Op, s.Workers), make([]*client.Lock, s.Workers)
	defer func() { err = errors.Join(err, release(context.WithoutCancel(ctx), held)) }()
	var takers errgroup.Group
	for i := range ops {
		c := clients[i%len(clients)]
		owner, name := s.Lock(i)
		options := []client.Option{client.Owner(owner), client.FreeOnExpiry()}
		switch s.Workload {
		case Locks, Handoff:
			ops[i] = func(ctx context.Context) error {
				lock, err := c.Acquire(ctx, name, options...)
				if err != nil {
					return err
				}
				return lock.Release(context.WithoutCancel(ctx))
			}
		case Checks:
			ops[i] = func(ctx context.Context) error { return c.CheckGrant(ctx, client.Grant{Owner: owner, Lock: name}) }
		case Renews:
			takers.Go(func() (err error) {
				held[i], err = c.Acquire(context.WithoutCancel(ctx), name, append(options, client.MaxWait(plan.Patience))...)
				return err
			})
			ops[i] = func(ctx context.Context) error { return held[i].Renew(ctx) }
		default:
			return Result{}, fmt.Errorf("unknown workload %q", s.Workload)
		}
	}
	if err := takers.Wait(); err != nil {
		return Result{}, err
	}
	return Run(ctx, ops, plan)
}

func release(ctx context.Context, locks []*client.Lock) error {
	var releases errgroup.Group
	for _, lock := range locks {
		if lock != nil {
			releases.Go(func() error { return lock.Release(ctx) })
		}
	}
	return releases.Wait()
}
