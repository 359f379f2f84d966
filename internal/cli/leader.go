package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

func (a *app) leaderCommand() *cobra.Command {
	var flags valueFlags
	var watch bool
	cmd := &cobra.Command{
		Use:   "leader [OWNER/]NAME",
		Short: "Show who leads an election",
		Long: `Show the value and the token of a lock's leader, or that there is none; the status is 0
either way. The leader is the lock's holder, once it has set the value. One that has died
counts until its lease lapses. With --watch each change follows, once and in order.`,
		Example: `  varroactl leader payments/scheduler -o json | jq -r .value
  varroactl leader payments/scheduler --watch`,
		Args: arguments("NAME"),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			lock, err := flags.resolve(a, args[0])
			if err != nil {
				return err
			}
			// A watch waits out any outage, so this also tells it of endpoints that are wrong from the start.
			leader, err := o.Leader(ctx, refOf(lock))
			if err != nil || !watch {
				return a.report(leader, err, leaderSentence(leader))
			}
			return untilInterrupted(ctx, func(ctx context.Context) error { return a.followLeader(ctx, o, lock) })
		}),
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, watchUsage)
	scope(cmd, "watch")
	return flags.register(cmd)
}

func (a *app) followLeader(ctx context.Context, o ops.Direct, lock client.Hold) error {
	for leader, err := range o.Observe(ctx, lock.Name, client.Owner(lock.Owner)) {
		if err != nil {
			return err
		}
		v := view.Leader{Lock: refOf(lock).Lock, Value: leader.Value, Token: leader.Token}
		if err := a.printChange(v, leaderSentence(v)); err != nil {
			return err
		}
	}
	return nil
}

func leaderSentence(v view.Leader) prose {
	return either(v.Token == 0,
		sentence("%s has no leader", v.Lock), sentence("%s is led by %s (token %d)", v.Lock, tableCell(v.Value), v.Token))
}
