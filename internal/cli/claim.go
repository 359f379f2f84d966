package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

const ownerUsage = "the `tenant` that owns the lock (default: the caller's)"

// acquireFlags are the flags that "locks run" and "locks acquire" share.
type acquireFlags struct {
	set *pflag.FlagSet

	owner, run, job, note, key           string
	locks                                []string
	generation, limit                    number
	priority                             signedNumber
	timeout, ttl                         duration
	freeOnExpiry, shared, outside, exact bool
}

func (f *acquireFlags) register(cmd *cobra.Command, runUsage string) {
	f.ttl.value = limits.DefaultLease
	flags := cmd.Flags()
	f.set = flags
	flags.StringVar(&f.owner, "owner", "", ownerUsage)
	flags.StringArrayVar(&f.locks, "lock", nil,
		"a further `lock`, as OWNER/NAME or NAME; may be repeated, and is never split at commas")
	flags.StringVar(&f.run, "run", "", runUsage)
	flags.Var(&f.timeout, "timeout", "how long to wait for the lock; 0 tries once (default: no end)")
	flags.Var(&f.ttl, "ttl", "the lease, from 1s to 24h")
	flags.BoolVar(&f.freeOnExpiry, "free-on-expiry", false,
		"free the lock if the lease lapses, instead of leaving it releasing")
	flags.BoolVar(&f.shared, "shared", false, "hold the lock together with other shared holders")
	flags.Var(&f.limit, "limit", "hold the lock as one of at most this many holders, from 1 to 1000")
	flags.Var(&f.priority, "priority", "pass the waiters of a lower priority; may be below 0")
	flags.StringVar(&f.note, "note", "", "a line of `text` for lists and the history")
	flags.BoolVar(&f.outside, "outside", false, "ignore the holds of an enclosing \"locks run\"")
	flags.StringVar(&f.job, "job", "", "the `path` of the calling job; the cell must be its home slot")
	flags.Var(&f.generation, "generation", "the newest generation of its Placement that the cell has seen")
	refuseEmpty(cmd, "owner", "run")
	scope(cmd, "lock")
	withExact(cmd, &f.exact)
}

// claim is what one acquire asks for.
type claim struct {
	// detached means that the hold outlasts this process.
	detached bool
	*acquireFlags
	names []lockName
	// ownerless has the names that are the tenant's only because no owner was given.
	ownerless []string
	within    []client.Hold
}

// newClaim takes the NAME argument, if there is one.
func (a *app) newClaim(args []string, f *acquireFlags) (*claim, error) {
	c := &claim{acquireFlags: f}
	given, err := a.givenLocks(args, f)
	if err != nil {
		return nil, err
	}
	for _, lock := range given {
		if lock, err = lock.typed(f.exact); err != nil {
			return nil, err
		}
		c.add(lock, a.tenant)
	}
	if len(c.names) == 0 {
		return nil, usagef("NAME is missing; give it, or --lock")
	}
	err = a.needTenant()
	if err == nil && !f.outside {
		c.within, err = a.enclosingHolds()
		a.skipGivenUp(c)
	}
	for _, outer := range c.within {
		if outer.Owner != a.tenant && slices.Contains(c.ownerless, outer.Name) {
			a.notes.addf("this takes %s, not the enclosing %s; give --owner to say which is meant",
				fullName(a.tenant, outer.Name), fullName(outer.Owner, outer.Name))
		}
	}
	return c, err
}

// givenLocks returns the locks of the NAME argument and of --lock, with the owners that the user gave.
func (a *app) givenLocks(args []string, f *acquireFlags) (given []lockName, err error) {
	if len(args) > 0 {
		if given, err = a.parseLocks(args[0], f.owner); err != nil {
			return nil, err
		}
	}
	for _, text := range f.locks {
		if text == "" {
			return nil, usagef("--lock is empty")
		}
		lock, err := a.parseLock(text, "") // this flag is how a lock of another owner than --owner is added
		if err != nil {
			return nil, fmt.Errorf("--lock: %w", err)
		}
		given = append(given, lockName{cmp.Or(lock.owner, strings.TrimSpace(f.owner)), lock.name})
	}
	return given, nil
}

// skipGivenUp leaves out the enclosing holds that were released early, and keeps the run that they would pass on.
func (a *app) skipGivenUp(c *claim) {
	for _, hold := range slices.Backward(c.within) {
		if hold.Tenant == a.tenant {
			c.run = cmp.Or(c.run, hold.Run)
		}
	}
	c.within = slices.DeleteFunc(c.within, a.wasGivenUp)
}

func (c *claim) add(given lockName, tenant string) {
	lock := lockName{cmp.Or(given.owner, tenant), given.name}
	if slices.Contains(c.names, lock) {
		return
	}
	c.names = append(c.names, lock)
	if given.owner == "" {
		c.ownerless = append(c.ownerless, lock.name)
	}
}

// nestedIn reports whether the claim runs inside a hold of the tenant, and so can inherit its run.
func (c *claim) nestedIn(tenant string) bool {
	return slices.ContainsFunc(c.within, func(h client.Hold) bool { return h.Tenant == tenant })
}

func (c *claim) String() string { return strings.Join(view.Each(c.names, lockName.String), ", ") }

func (c *claim) keyedHold() client.Hold {
	return client.Hold{Owner: c.names[0].owner, Name: c.names[0].name, Run: c.run, Key: c.key}
}

func (c *claim) options() []client.Option {
	options := []client.Option{
		client.Owner(c.names[0].owner), client.Run(c.run), client.TTL(c.ttl.value),
		client.Job(c.job), client.Generation(uint64(c.generation)),
		client.Priority(int(c.priority)), client.Note(c.note), client.Within(c.within...), client.Key(c.key),
	}
	for _, lock := range c.names[1:] {
		options = append(options, client.Also(lock.owner, lock.name))
	}
	if c.timeout.given {
		options = append(options, client.MaxWait(c.timeout.value))
	}
	if c.freeOnExpiry {
		options = append(options, client.FreeOnExpiry())
	}
	if c.shared {
		options = append(options, client.Shared())
	}
	if c.set.Changed("limit") {
		options = append(options, client.Limit(int(min(c.limit, math.MaxInt))))
	}
	if c.detached {
		options = append(options, client.Detached())
	}
	return options
}

// acquire waits for the locks, and tells the user why. If ctx ends, it leaves the queue.
func (a *app) acquire(ctx context.Context, o ops.Direct, wanted *claim) (*client.Lock, error) {
	waited := false
	lock, err := o.Acquire(ctx, wanted.names[0].name, append(wanted.options(), client.OnWait(func(w client.Wait) {
		waited = true
		a.notes.add(a.describeWait(wanted.String(), w))
	}))...)
	switch leftover, mayRemain := errors.AsType[*client.Leftover](err); {
	case mayRemain && wanted.key != "":
		a.notes.addf("warning: %s may have been granted; repeat this command to find out\n"+
			"If no work runs under that key, free it with: %s", wanted, a.releaseLine(leftover.Hold))
	case mayRemain:
		a.notes.addf("warning: %s may have been granted, and would then block others\n"+
			"Once the recorder answers, free it with: %s", wanted, a.releaseLine(leftover.Hold))
	case waited && wanted.key != "" && (errors.Is(err, client.ErrTimeout) || errors.Is(err, context.Canceled)):
		a.notes.addf("the place in the queue is kept for up to %s; repeat this command to go on waiting, or leave with: %s",
			wanted.ttl.value, a.releaseLine(wanted.keyedHold()))
	case err == nil && waited:
		a.notes.addf("acquired %s with token %d", wanted, lock.Token())
	case errors.Is(err, client.ErrLockLost) && wanted.nestedIn(a.tenant):
		err = fmt.Errorf("%w\nThis acquire ran inside the holds in %s.\n%s", err, holdsVariable, outsideAdvice)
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
