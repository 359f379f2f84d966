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

// acquireFlags are the flags that "locks run" and "locks acquire" share. "locks reserve" has some of them.
type acquireFlags struct {
	set *pflag.FlagSet

	owner, run, job, note, key           string
	pool, selector                       string
	locks                                []string
	generation, limit, quantity          number
	priority                             signedNumber
	timeout, ttl, maxHold                duration
	freeOnExpiry, shared, outside, exact bool
	// ownRun keeps it out of the run of an enclosing hold.
	ownRun bool
}

// registerWait adds the flags that say what to wait for, and how.
func (f *acquireFlags) registerWait(cmd *cobra.Command) {
	f.ttl.value, f.quantity = limits.DefaultLease, 1
	flags := cmd.Flags()
	f.set = flags
	flags.StringVar(&f.owner, "owner", "", "the `tenant` that owns the lock or the pool (default: the caller's)")
	flags.StringArrayVar(&f.locks, "lock", nil,
		"a further `lock`, as OWNER/NAME or NAME; may be repeated, and is never split at commas")
	flags.StringVar(&f.pool, "pool", "", "take any free member of this `pool`, as OWNER/NAME or NAME")
	flags.Var(&f.quantity, "quantity", "how many members of the pool, from 1 to 16")
	flags.StringVar(&f.selector, "selector", "",
		"only members with such `labels`: KEY=VALUE, KEY!=VALUE, KEY or !KEY, with commas between")
	flags.Var(&f.timeout, "timeout", "how long to wait for the lock; 0 tries once (default: no end)")
	flags.Var(&f.priority, "priority", "pass the waiters of a lower priority; may be below 0")
	flags.StringVar(&f.note, "note", "", "a line of `text` for lists and the history")
	flags.BoolVar(&f.outside, "outside", false, "ignore the holds of an enclosing \"locks run\", and of a build's caller")
	refuseEmpty(cmd, "owner", "pool", "selector")
	scope(cmd, "lock", "pool", "quantity", "selector")
	withExact(cmd, &f.exact)
}

// register also adds the flags of the hold.
func (f *acquireFlags) register(cmd *cobra.Command, runUsage string) {
	f.registerWait(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.run, "run", "", runUsage)
	flags.Var(&f.ttl, "ttl", "the lease, from 1s to 24h")
	flags.Var(&f.maxHold, "max-hold", "the longest that the hold may last (default: the owner's maxHold, if any)")
	flags.BoolVar(&f.freeOnExpiry, "free-on-expiry", false,
		"free the lock if the lease lapses, instead of leaving it releasing")
	flags.BoolVar(&f.shared, "shared", false, "hold the lock together with other shared holders")
	flags.Var(&f.limit, "limit", "hold the lock as one of at most this many holders, from 1 to 1000")
	flags.StringVar(&f.job, "job", "", "the `path` of the calling job; the cell must be its home slot")
	flags.Var(&f.generation, "generation", "the newest generation of its Placement that the cell has seen")
	refuseEmpty(cmd, "run")
}

// check refuses flags that do not go together. named says whether there is a NAME argument.
func (f *acquireFlags) check(named bool) error {
	switch ofPool := f.pool != ""; {
	case f.maxHold.given && f.maxHold.value == 0:
		return usagef("--max-hold is 0; give 1s or more, or leave it out")
	case !ofPool && (f.set.Changed("quantity") || f.selector != ""):
		return usagef("--quantity and --selector choose among the members of a pool; name it with --pool")
	case ofPool && (named || len(f.locks) > 0):
		return usagef("give either --pool or names of locks; to have both, take one inside the other")
	case ofPool && !f.exact && len(ops.SplitNames(f.pool)) > 1:
		return usagef("--pool takes one pool; to have members of several, take one inside the other")
	}
	return nil
}

// claim is what one acquire asks for.
type claim struct {
	// detached means that the hold outlasts this process.
	detached bool
	*acquireFlags
	// names has the locks, or with --pool only the pool.
	names []lockName
	// ownerless has the names that are the tenant's only because no owner was given.
	ownerless []string
	within    []client.Hold
	// partOf is the run of the build that this process belongs to, if any.
	partOf string
}

// newClaim takes the NAME argument, if there is one.
func (a *app) newClaim(args []string, f *acquireFlags) (*claim, error) {
	if err := f.check(len(args) > 0); err != nil {
		return nil, err
	}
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
		return nil, usagef("NAME is missing; give it, or --lock or --pool")
	}
	err = a.needTenant()
	if err == nil && !f.outside {
		c.partOf = a.getenv(runIDVariable)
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

// givenLocks returns the locks of the NAME argument and of --lock, or the pool, with the owners that the user gave.
func (a *app) givenLocks(args []string, f *acquireFlags) (given []lockName, err error) {
	if f.pool != "" {
		pool, err := a.parseLock(f.pool, f.owner)
		return []lockName{pool}, err
	}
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
		if hold.Tenant == a.tenant && !c.ownRun {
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
	if given.owner == "" && c.pool == "" {
		c.ownerless = append(c.ownerless, lock.name)
	}
}

// nestedIn reports whether the claim runs inside a hold of the tenant, and so can inherit its run.
func (c *claim) nestedIn(tenant string) bool {
	return slices.ContainsFunc(c.within, func(h client.Hold) bool { return h.Tenant == tenant })
}

func (c *claim) String() string {
	if c.pool != "" {
		return count(uint32(c.quantity), "member") + " of pool " + c.names[0].String()
	}
	return strings.Join(view.Each(c.names, lockName.String), ", ")
}

// traits returns what a nested varroactl must know of the hold, besides its locks.
func (c *claim) traits() (traits holdTraits) {
	switch {
	case c.pool != "":
		traits.Pool = c.names[0].name
	case c.shared:
		traits.Mode = modeShared
	case c.limit > 1:
		traits.Mode = modeCounted
	}
	return traits
}

func (c *claim) keyedHold() client.Hold {
	return client.Hold{Owner: c.names[0].owner, Name: c.names[0].name, Run: c.run, Key: c.key, Pool: c.pool != ""}
}

func (c *claim) options() []client.Option {
	options := []client.Option{
		client.Owner(c.names[0].owner), client.Run(c.run), client.TTL(c.ttl.value),
		client.Job(c.job), client.Generation(uint64(c.generation)),
		client.Priority(int(c.priority)), client.Note(c.note), client.Within(c.within...), client.Key(c.key),
		client.MaxHold(c.maxHold.value), client.PartOf(c.partOf),
	}
	if c.pool != "" {
		options = append(options, client.FromPool(int(min(c.quantity, math.MaxInt))), client.Selector(c.selector))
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
func (a *app) acquire(ctx context.Context, o ops.Direct, wanted *claim) (lock *client.Lock, err error) {
	waited, err := a.await(wanted, func(name string, options []client.Option) (err error) {
		lock, err = o.Acquire(ctx, name, options...)
		return err
	})
	if err == nil && waited {
		a.notes.addf("acquired %s with token %d", strings.Join(view.Each(lock.Holds(), holdName), ", "), lock.Token())
	}
	if err == nil && lock.Reentered() && wanted.maxHold.given {
		a.notes.addf("warning: --max-hold has no effect, because the enclosing hold already has %s", wanted)
	}
	return lock, err
}

// await makes a call that queues. It tells the user why that waits, and what a failure may have left behind.
func (a *app) await(wanted *claim, call func(name string, options []client.Option) error) (waited bool, err error) {
	err = call(wanted.names[0].name, append(wanted.options(), client.OnWait(func(w client.Wait) {
		waited = true
		a.notes.add(a.describeWait(wanted.String(), w))
	})))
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
	case errors.Is(err, client.ErrLockLost) && wanted.nestedIn(a.tenant):
		err = fmt.Errorf("%w\nThis acquire ran inside the holds in %s.\n%s", err, holdsVariable, outsideAdvice)
	}
	return waited, err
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
