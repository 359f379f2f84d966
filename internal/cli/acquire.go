package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/supervise"
)

const ownerUsage = "the `tenant` that owns the lock (default: the caller's)"

// acquireFlags are the flags that "locks run" and "locks acquire" share.
type acquireFlags struct {
	owner, run, job string
	generation      number
	timeout, ttl    duration
	freeOnExpiry    bool
}

func (f *acquireFlags) register(cmd *cobra.Command, runUsage string) {
	f.ttl.value = limits.DefaultLease
	flags := cmd.Flags()
	flags.StringVar(&f.owner, "owner", "", ownerUsage)
	flags.StringVar(&f.run, "run", "", runUsage)
	flags.Var(&f.timeout, "timeout", "how long to wait for the lock; 0 tries once (default: no end)")
	flags.Var(&f.ttl, "ttl", "the lease, from 1s to 24h")
	flags.BoolVar(&f.freeOnExpiry, "free-on-expiry", false, "free the lock if the lease lapses, instead of leaving it releasing")
	flags.StringVar(&f.job, "job", "", "the `path` of the calling job; the cell must be its home slot")
	flags.Var(&f.generation, "generation", "the newest generation of its Placement that the cell has seen")
	refuseEmpty(cmd, "owner", "run")
}

// acquire waits for the lock, and tells the user why. If ctx ends, it leaves the queue.
func (a *app) acquire(ctx context.Context, c *client.Client, name string, f *acquireFlags) (*client.Lock, error) {
	full, waited := fullName(cmp.Or(f.owner, a.tenant), name), false
	options := []client.Option{
		client.Owner(f.owner), client.Run(f.run), client.TTL(f.ttl.value), client.Job(f.job), client.Generation(uint64(f.generation)),
		client.OnWait(func(w client.Wait) {
			waited = true
			a.notes.add(a.describeWait(full, w))
		}),
	}
	if f.timeout.given {
		options = append(options, client.MaxWait(f.timeout.value))
	}
	if f.freeOnExpiry {
		options = append(options, client.FreeOnExpiry())
	}
	lock, err := c.Acquire(ctx, name, options...)
	if err == nil && waited {
		a.notes.addf("acquired %s with token %d", full, lock.Token())
	}
	return lock, err
}

func (a *app) describeWait(lock string, w client.Wait) string {
	if w.Position > 0 {
		return fmt.Sprintf("waiting for %s at position %d in the queue: %s", lock, w.Position, w.Reason)
	}
	text := fmt.Sprintf("waiting for %s: %s", lock, w.Reason)
	if a.endpoints == "" && strings.HasPrefix(w.Reason, string(client.ErrUnavailable)) {
		text += "\n" + devAdvice
	}
	return text
}

func (a *app) acquireCommand() *cobra.Command {
	var flags acquireFlags
	cmd := &cobra.Command{
		Use:   "acquire NAME --run ID",
		Short: "Take a lock and exit, leaving it held",
		Long: `Take a lock, print its token and exit. Nothing renews the hold: use "locks renew"
within each lease, and "locks release" at the end. Where the work is one command,
"locks run" does all of that, and stops the work if the lock is lost.`,
		Example: `  token=$(varroactl --tenant payments locks acquire db --run build-7 --ttl 10m -o json | jq .token)`,
		Args:    arguments("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, signals := supervise.Catch(cmd.Context(), a.notes.add)
			err := a.asTenant(func(_ context.Context, c *client.Client, args []string) error {
				lock, err := a.acquire(ctx, c, args[0], &flags)
				if err != nil {
					return err
				}
				return a.handOver(ctx, lock)
			})(cmd, args)
			// After a success they stay caught: dying of one now would report a failure, and keep the lock.
			if err != nil {
				signals.Stop()
			}
			return err
		},
	}
	flags.register(cmd, "the `id` of the unit of work that will hold the lock")
	require(cmd, "run")
	return cmd
}

// handOver prints the hold. If that fails, nobody knows the token, so it releases the lock.
func (a *app) handOver(ctx context.Context, lock *client.Lock) error {
	view := holdView{fullName(lock.Owner(), lock.Name()), lock.Run(), lock.Token()}
	err := context.Cause(ctx)
	if err == nil {
		printed := make(chan error, 1)
		go func() {
			printed <- a.print(view, table([]string{"LOCK", "RUN", "TOKEN"}, []string{view.Lock, view.Run, figure(view.Token)}))
		}()
		select {
		case err = <-printed:
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-lock.Context().Done():
			err = context.Cause(lock.Context())
		}
	}
	if err != nil {
		if failed := lock.Release(context.WithoutCancel(ctx)); failed != nil && !errors.Is(failed, client.ErrLockLost) {
			a.noteUnreleased(lock, failed)
		}
	}
	return err
}

// noteUnreleased tells the user how to finish a release that the recorder did not confirm.
func (a *app) noteUnreleased(lock *client.Lock, why error) {
	a.notes.addf("warning: the release of %s was not confirmed: %v\nIf \"varroactl locks list\" still shows it, use: %s",
		fullName(lock.Owner(), lock.Name()), why, a.releaseLine(lock))
}

func (a *app) releaseLine(lock *client.Lock) string {
	return fmt.Sprintf("varroactl locks release --tenant=%s --owner=%s --run=%s --token=%d -- %s",
		shellWord(a.tenant), shellWord(lock.Owner()), shellWord(lock.Run()), lock.Token(), shellWord(lock.Name()))
}

// shellWord quotes text for a command line that the user may paste.
func shellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
