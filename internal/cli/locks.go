package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (a *app) locksCommand() *cobra.Command {
	return group("locks", "Take, renew, release and list fleet locks",
		a.runCommand(), a.acquireCommand(), a.renewCommand(), a.releaseCommand(), a.listLocksCommand(), a.forceReleaseCommand())
}

// holdView is what the commands on one hold print.
type holdView struct {
	Lock  string `json:"lock"`
	Run   string `json:"run"`
	Token uint64 `json:"token"`
}

func fullName(owner, name string) string { return owner + "/" + name }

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
}

func (f *holdFlags) hold(tenant, name string) (client.Hold, holdView) {
	hold := client.Hold{Owner: cmp.Or(f.owner, tenant), Name: name, Run: f.run, Token: uint64(f.token)}
	return hold, holdView{fullName(hold.Owner, name), hold.Run, hold.Token}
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
			hold, view := flags.hold(a.tenant, args[0])
			ttl, err := c.RenewHold(ctx, hold)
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
			hold, view := flags.hold(a.tenant, args[0])
			released, err := c.ReleaseHold(ctx, hold)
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

func (a *app) forceReleaseCommand() *cobra.Command {
	var run, reason string
	cmd := &cobra.Command{
		Use:   "force-release OWNER/NAME --run ID --reason TEXT",
		Short: "Free a releasing lock whose holder cannot",
		Long: `Free a lock that is releasing. First make sure that the holder's work has stopped:
the next waiter starts at once. The audit log keeps who did it and why.`,
		Example: `  varroactl locks force-release platform/deploy-prod --run build-7 --reason "agent deleted"`,
		Args:    arguments("OWNER/NAME"),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			// The owner may be namespace/controller, and a lock's name has no slash.
			slash := strings.LastIndexByte(args[0], '/')
			if slash <= 0 {
				return usagef("%q has no owner; give OWNER/NAME, as \"locks list\" shows it", args[0])
			}
			token, err := c.ForceRelease(ctx, args[0][:slash], args[0][slash+1:], run, reason)
			if err != nil {
				return err
			}
			return a.print(holdView{args[0], run, token}, sentence("%s released by force from run %s (token %d)", args[0], run, token))
		}),
	}
	cmd.Flags().StringVar(&run, "run", "", "the `id` of the run that holds the lock")
	cmd.Flags().StringVar(&reason, "reason", "", "`text` for the audit log")
	require(cmd, "run", "reason")
	scope(cmd, "run", "reason")
	return cmd
}

// lockView is one hold or wait. Every field is always there, so that scripts need no defaults.
type lockView struct {
	Lock         string    `json:"lock"`
	State        string    `json:"state"`
	Run          string    `json:"run"`
	Token        uint64    `json:"token"`
	Position     uint32    `json:"position"`
	Owner        string    `json:"owner"`
	Name         string    `json:"name"`
	Tenant       string    `json:"tenant"`
	Cell         string    `json:"cell"`
	Instance     string    `json:"instance"`
	Job          string    `json:"job"`
	TTLSeconds   float64   `json:"ttlSeconds"`
	FreeOnExpiry bool      `json:"freeOnExpiry"`
	Since        time.Time `json:"since"`
}

func newLockView(e *pb.LockEntry) (lockView, bool) {
	return lockView{
		Lock:         fullName(e.Lock.GetOwner(), e.Lock.GetName()),
		State:        word(e.State, "LOCK_STATE_"),
		Run:          e.Run,
		Token:        e.Token,
		Position:     e.Position,
		Owner:        e.Lock.GetOwner(),
		Name:         e.Lock.GetName(),
		Tenant:       e.Tenant,
		Cell:         e.Cell,
		Instance:     e.Instance,
		Job:          e.Job,
		TTLSeconds:   float64(e.TtlMs) / 1000,
		FreeOnExpiry: e.FreeOnExpiry,
		Since:        timeOf(e.Since),
	}, true
}

func (a *app) listLocksCommand() *cobra.Command {
	var filter client.LockFilter
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List holders and waiters",
		Long:    "List each lock's holder, and then its queue. A lock that is free is not listed.",
		Example: `  varroactl locks list --owner platform
  varroactl locks list -o json | jq '.locks[] | select(.state == "releasing")'`,
		Args: arguments(),
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			return printList(a, listing[lockView]{
				key:    "locks",
				header: []string{"LOCK", "STATE", "TENANT", "RUN", "TOKEN", "POSITION", "CELL", "AGE"},
				row: func(v lockView) []string {
					return []string{v.Lock, v.State, v.Tenant, v.Run, figure(v.Token), figure(uint64(v.Position)), v.Cell, age(v.Since, time.Now())}
				},
				none: "no holds or waits found",
			}, viewsOf(c.Locks(ctx, filter), newLockView))
		}),
	}
	cmd.Flags().StringVar(&filter.Owner, "owner", "", "only locks that this `tenant` owns")
	cmd.Flags().StringVar(&filter.Name, "name", "", "only locks with this bare `name`")
	scope(cmd, "owner", "name")
	return cmd
}
