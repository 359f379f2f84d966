package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
)

func (a *app) locksCommand() *cobra.Command {
	return group("locks", "Take, release, inspect and freeze fleet locks",
		a.runCommand(), a.acquireCommand(), a.renewCommand(), a.releaseCommand(), a.validateCommand(),
		a.listLocksCommand(), a.historyCommand(), a.forceReleaseCommand(), a.freezeCommand(), a.thawCommand(), a.dropCommand())
}

// holdView is what the commands on one hold print.
type holdView struct {
	Lock  string `json:"lock"`
	Run   string `json:"run"`
	Token uint64 `json:"token"`
}

// holdFlags name a hold that an earlier "locks acquire" took.
type holdFlags struct {
	owner, run string
	token      number
}

func (f *holdFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.owner, "owner", "", ownerUsage)
	cmd.Flags().StringVar(&f.run, "run", "", "the `id` of the run that holds the lock")
	cmd.Flags().Var(&f.token, "token", "the hold's fencing token")
	require(cmd, "run", "token")
	refuseEmpty(cmd, "owner")
	scope(cmd, "token")
	asHolder(cmd)
}

// holds returns the hold under each reading of its name.
func (f *holdFlags) holds(a *app, name string) ([]client.Hold, holdView) {
	owner := cmp.Or(f.owner, a.ownerOfToken(name, f.token), a.tenant)
	var holds []client.Hold
	for _, reading := range readings(name) {
		holds = append(holds, client.Hold{Owner: owner, Name: reading, Run: f.run, Token: uint64(f.token)})
	}
	return holds, holdView{fullName(owner, name), f.run, uint64(f.token)}
}

func renewAny(ctx context.Context, c *client.Client, holds []client.Hold) (ttl time.Duration, err error) {
	for _, hold := range holds {
		if ttl, err = c.RenewHold(ctx, hold); !errors.Is(err, client.ErrLockLost) && !errors.Is(err, client.ErrInvalidName) {
			break
		}
	}
	return ttl, err
}

func releaseAny(ctx context.Context, c *client.Client, holds []client.Hold) (released bool, err error) {
	for _, hold := range holds {
		// A list of names may be too long for one name.
		if released, err = c.ReleaseHold(ctx, hold); released || err != nil && !errors.Is(err, client.ErrInvalidName) {
			break
		}
	}
	return released, err
}

func (a *app) renewCommand() *cobra.Command {
	var flags holdFlags
	cmd := &cobra.Command{
		Use:   "renew NAME --run ID --token N",
		Short: "Extend the lease of a hold",
		Long: `Extend a hold by the lease that it was acquired with. The answer LOCK_LOST means
that the work under the lock must stop.`,
		Example: `  varroactl --tenant payments locks renew db --run build-7 --token "$token"`,
		Args:    arguments("NAME"),
		RunE: a.asTenant(func(ctx context.Context, c *client.Client, args []string) error {
			holds, view := flags.holds(a, args[0])
			ttl, err := renewAny(ctx, c, holds)
			if err != nil {
				return err
			}
			return a.print(struct {
				holdView
				TTLSeconds float64 `json:"ttlSeconds"`
			}{view, ttl.Seconds()}, sentence("%s renewed for %s", view.Lock, ttl))
		}),
	}
	flags.register(cmd)
	return cmd
}

func (a *app) releaseCommand() *cobra.Command {
	var flags holdFlags
	cmd := &cobra.Command{
		Use:     "release NAME --run ID --token N",
		Short:   "Release a hold",
		Long:    "Release a hold, held or releasing. A repeated or late release changes nothing, and\nsucceeds.",
		Example: `  varroactl --tenant payments locks release db --run build-7 --token "$token"`,
		Args:    arguments("NAME"),
		RunE: a.asTenant(func(ctx context.Context, c *client.Client, args []string) error {
			holds, view := flags.holds(a, args[0])
			released, err := releaseAny(ctx, c, holds)
			if err != nil {
				return err
			}
			outcome := sentence("%s released", view.Lock)
			if !released {
				outcome = sentence("%s has no hold of run %s with token %d; nothing changed", view.Lock, view.Run, view.Token)
			}
			return a.print(struct {
				holdView
				Released bool `json:"released"`
			}{view, released}, outcome)
		}),
	}
	flags.register(cmd)
	return cmd
}

func (a *app) validateCommand() *cobra.Command {
	var owner string
	var token number
	cmd := &cobra.Command{
		Use:   "validate NAME|OWNER/NAME --token N",
		Short: "Ask whether a token is still a holder's",
		Long: `Exit with 0 if the token is that of a current holder of the lock, and otherwise with 1.
The answer can be outdated when it arrives; "varroactl fence" cannot be raced.`,
		Example: `  varroactl locks validate platform/deploy-prod --token "$token" && ./switch-traffic.sh`,
		Args:    arguments("NAME"),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			lock, err := a.parseOwnedLock(args[0], cmp.Or(owner, a.ownerOfToken(args[0], token)))
			if err != nil {
				return err
			}
			if lock.owner == "" {
				return usagef("%q has no owner; give OWNER/NAME, --owner or --tenant", args[0])
			}
			if err := c.Validate(ctx, lock.owner, lock.name, uint64(token)); err != nil {
				return err
			}
			return a.print(struct {
				Lock  string `json:"lock"`
				Token uint64 `json:"token"`
				Valid bool   `json:"valid"`
			}{lock.String(), uint64(token), true}, sentence("token %d holds %s", token, lock))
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
	var run, reason string
	cmd := &cobra.Command{
		Use:   "force-release OWNER/NAME --run ID --reason TEXT",
		Short: "Free a releasing lock whose holder cannot",
		Long: `Free a lock that is releasing. First make sure that the holder's work has stopped:
the next waiter starts at once. The audit log keeps who did it and why.`,
		Example: `  varroactl locks force-release platform/deploy-prod --run build-7 --reason "agent deleted"`,
		Args:    arguments("OWNER/NAME"),
		RunE: a.onLock(func(ctx context.Context, c *client.Client, lock lockName) error {
			token, err := c.ForceRelease(ctx, lock.owner, lock.name, run, reason)
			if err != nil {
				return err
			}
			return a.print(holdView{lock.String(), run, token}, sentence("%s released by force from run %s (token %d)", lock, run, token))
		}),
	}
	cmd.Flags().StringVar(&run, "run", "", "the `id` of the run that holds the lock")
	cmd.Flags().StringVar(&reason, "reason", "", "`text` for the audit log")
	require(cmd, "run", "reason")
	scope(cmd, "run", "reason")
	return cmd
}
