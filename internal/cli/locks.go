package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops"
)

func (a *app) locksCommand() *cobra.Command {
	return group("locks", "Take, release, reserve, inspect and freeze fleet locks",
		a.runCommand(), a.acquireCommand(), a.renewCommand(), a.releaseCommand(), a.validateCommand(),
		a.listLocksCommand(), a.historyCommand(), a.forceReleaseCommand(), a.freezeCommand(), a.thawCommand(), a.dropCommand(),
		a.reserveCommand(), a.unreserveCommand(), a.valueCommand())
}

// holdFlags name a hold that an earlier "locks acquire" took.
type holdFlags struct {
	owner, run, key, pool string
	token                 number
}

func (f *holdFlags) register(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&f.owner, "owner", "", "the `tenant` that owns the lock (default: whichever has the hold)")
	cmd.Flags().StringVar(&f.run, "run", "", "the `id` of the run that holds the lock (default: the key)")
	cmd.Flags().Var(&f.token, "token", "the hold's fencing token")
	cmd.Flags().StringVar(&f.key, "key", "", "the `text` that the acquire had as its key, in place of --token")
	cmd.Flags().StringVar(&f.pool, "pool", "", "the `pool` that the hold was asked from, in place of NAME")
	require(cmd, "run", "token")
	requireUnless(cmd, []string{"key"}, "run", "token")
	refuseEmpty(cmd, "owner", "run", "key", "pool")
	scope(cmd, "token", "key", "pool")
	return asHolder(cmd)
}

// hold leaves the owner empty unless it is known. The recorder then finds the hold by its token or its key.
func (f *holdFlags) hold(a *app, args []string) (client.Hold, error) {
	text, err := nameOrPool(args, f.pool, "NAME")
	if err != nil {
		return client.Hold{}, err
	}
	lock, err := a.parseHeld(text, f.owner)
	if err == nil && f.key != "" && f.token != 0 {
		err = usagef("give --token or --key, not both")
	}
	owner := cmp.Or(lock.owner, a.ownerOfToken(lock.name, f.token))
	return client.Hold{
		Owner: owner, Name: lock.name, Run: f.run, Token: uint64(f.token), Key: f.key, Pool: f.pool != "",
	}, err
}

func (a *app) renewCommand() *cobra.Command {
	var flags holdFlags
	return flags.register(&cobra.Command{
		Use:   "renew ([OWNER/]NAME | --pool NAME) (--run ID --token N | --key K)",
		Short: "Extend the lease of a hold",
		Long: `Extend a hold by the lease that it was acquired with. The answer LOCK_LOST means
that the work under the lock must stop. THROTTLED near the limit of a hold (maxHold)
means that the present lease still runs, and is the last.`,
		Example: `  varroactl --tenant payments locks renew db --run build-7 --token "$token"`,
		Args:    arguments("[NAME]"),
		RunE: a.asTenant(func(ctx context.Context, o ops.Direct, args []string) error {
			hold, err := flags.hold(a, args)
			if err != nil {
				return err
			}
			r, err := o.RenewHold(ctx, hold)
			return a.report(r, err, sentence("%s renewed for %s", r.Lock, r.TTL))
		}),
	})
}

func (a *app) validateCommand() *cobra.Command {
	var owner string
	var token number
	cmd := &cobra.Command{
		Use:   "validate [OWNER/]NAME --token N",
		Short: "Ask whether a token is still a holder's",
		Long: `Exit with 0 if the token is that of a current holder of the lock, and otherwise with 1.
The answer can be outdated when it arrives; "varroactl fence" cannot be raced.`,
		Example: `  varroactl locks validate platform/deploy-prod --token "$token" && ./switch-traffic.sh`,
		Args:    arguments("NAME"),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			lock, err := a.parseOwnedLock(args[0], cmp.Or(owner, a.ownerOfToken(args[0], token)))
			if err != nil {
				return err
			}
			if lock.owner == "" {
				return errNoOwner(args[0])
			}
			valid, err := o.ValidateToken(ctx, lock.owner, lock.name, uint64(token))
			return a.report(valid, err, sentence("token %d holds %s", token, valid.Lock))
		}),
	}
	cmd.Flags().StringVar(&owner, "owner", "", ownerUsage)
	cmd.Flags().Var(&token, "token", "the fencing token")
	require(cmd, "token")
	refuseEmpty(cmd, "owner")
	scope(cmd, "token")
	return asHolder(cmd)
}

func (a *app) forceReleaseCommand() *cobra.Command {
	var in ops.Release
	cmd := &cobra.Command{
		Use:   "force-release OWNER/NAME (--run ID | --token N) --reason TEXT",
		Short: "Free a releasing lock whose holder cannot",
		Long: `Free a lock that is releasing. First make sure that the holder's work has stopped:
the next waiter starts at once. The locks of one acquire are freed together. The audit
log keeps who did it and why.

A --run that fits several holds is refused. --token names exactly one, and is refused
with CONFLICT once that hold has ended.`,
		Example: `  varroactl locks force-release platform/deploy-prod --run build-7 --reason "agent deleted"`,
		Args:    arguments("OWNER/NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case in.Token == 0 && cmd.Flags().Changed("token"):
				return usagef("--token is 0, which no hold has")
			case in.Token == 0 && in.Run == "":
				return usagef("--run is missing; give it or --token, or set %s", variable(cmd, cmd.Flag("run")))
			}
			return a.connected(func(ctx context.Context, o ops.Direct, _ []string) error {
				in.Lock = args[0]
				r, err := o.ForceRelease(ctx, in)
				return a.report(r, err, sentence("%s released by force from run %s (token %d)",
					strings.Join(r.Locks, ", "), tableCell(r.Run), r.Token))
			})(cmd, args)
		},
	}
	cmd.Flags().StringVar(&in.Run, "run", "", "the `id` of the run that holds the lock")
	cmd.Flags().Var((*number)(&in.Token), "token", "the hold's fencing token")
	cmd.Flags().StringVar(&in.HolderTenant, "holder-tenant", "", holderTenantUsage)
	cmd.Flags().StringVar(&in.Reason, "reason", "", "`text` for the audit log")
	require(cmd, "reason")
	refuseEmpty(cmd, "run", "holder-tenant")
	return scopeAll(withExact(cmd, &in.Exact))
}

const holderTenantUsage = "the run's `tenant`, if several have a run of that id"
