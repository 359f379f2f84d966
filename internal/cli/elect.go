package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/supervise"
)

// defaultLeaderLease is that of the client's Lead.
const defaultLeaderLease = 15 * time.Second

type electFlags struct {
	supervisionFlags
	value, owner, note string
	ttl                duration
	priority           signedNumber
	exact              bool
}

func (a *app) electCommand() *cobra.Command {
	flags := electFlags{ttl: duration{value: defaultLeaderLease}}
	cmd := &cobra.Command{
		Use:   "elect NAME --value TEXT [flags] -- COMMAND [ARG...]",
		Short: "Run a command on one of several replicas at a time",
		Long: `Campaign for the lock NAME, publish the value, and run the command while this replica
leads. The command is supervised, and gets its variables, as under "locks run". If the
lock is lost, the command is stopped before the lease can lapse, and the campaign starts
again. A leader that dies is replaced after its lease, with no operator.

When the command exits by itself, this replica resigns. HUP, INT, QUIT and TERM are passed
on, and end the campaign; the command then has --kill-after to exit.

The exit status is the command's, or:
  125    the campaign was refused, or the command could not be supervised
  126    the command cannot be run
  127    the command was not found
  128+n  signal n ended the command or the campaign`,
		Example:           `  varroactl --tenant payments elect scheduler --value "$HOSTNAME:8080" -- ./scheduler`,
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: completeNameThenCommand,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, argv, err := splitAtCommand(cmd, args, "NAME", false)
			if err == nil {
				err = a.elect(cmd.Context(), name[0], argv, &flags)
			}
			return withStatus(statusNoLock, err)
		},
	}
	cmd.Flags().StringVar(&flags.value, "value", "", "the `text` to publish while leading, such as this replica's address")
	cmd.Flags().StringVar(&flags.owner, "owner", "", ownerUsage)
	cmd.Flags().Var(&flags.ttl, "ttl", "the lease, after which a dead leader is replaced; from 1s to 24h")
	cmd.Flags().Var(&flags.priority, "priority", "pass the candidates of a lower priority, but never a leader")
	cmd.Flags().StringVar(&flags.note, "note", "", "a line of `text` for lists and the history")
	flags.addTo(cmd)
	require(cmd, "value")
	scope(cmd, "value")
	refuseEmpty(cmd, "owner")
	return asHolder(withExact(cmd, &flags.exact))
}

func (a *app) elect(ctx context.Context, name string, argv []string, flags *electFlags) error {
	lock, err := a.parseOwnedLock(name, flags.owner)
	if err == nil {
		lock, err = lock.typed(flags.exact)
	}
	if err == nil {
		err = a.needTenant()
	}
	if err != nil {
		return err
	}
	command, err := flags.command(argv)
	if err != nil {
		return err
	}
	command.StopOnSignal = true
	campaign, signals := supervise.Catch(ctx, a.notes.add)
	defer signals.Stop()
	campaign, withdraw := context.WithCancelCause(campaign)
	defer withdraw(nil)
	c, err := a.connect()
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()

	serve := func(term context.Context, token uint64) error {
		a.notes.addf("leading %s with token %d", lock, token)
		held := client.LockOf(term)
		status, _, err := a.runHolding(ctx, held, flags.ttl.value, holdTraits{}, command, signals)
		if errors.Is(err, supervise.ErrStopped) {
			a.notes.addf("no longer leading: %v\n%v", whyStopped(held), err)
		} else if err != nil {
			withdraw(err) // another term would fail too, or run beside what is left of this one
		}
		return commandOutcome(status, err)
	}
	for err = supervise.ErrStopped; errors.Is(err, supervise.ErrStopped) && campaign.Err() == nil; {
		// The guard may stop the command just before the lease is renewed after all. Lead takes that for a resignation.
		err = c.Lead(campaign, lock.name, flags.value, serve,
			client.Owner(lock.owner), client.TTL(flags.ttl.value),
			client.Priority(int(flags.priority)), client.Note(flags.note),
			client.OnWait(func(w client.Wait) { a.notes.add(a.describeWait(lock.String(), w)) }))
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, supervise.ErrStopped) {
		return context.Cause(campaign)
	}
	return err
}

func whyStopped(lock *client.Lock) error {
	if lock.Context().Err() != nil {
		return context.Cause(lock.Context())
	}
	return errors.New("the lease came too close to its end")
}
