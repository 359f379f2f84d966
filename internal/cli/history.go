package cli

import (
	"context"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

func (a *app) historyCommand() *cobra.Command {
	var owner string
	var last number
	cmd := &cobra.Command{
		Use:   "history NAME|OWNER/NAME",
		Short: "List the ended holds of a lock, newest first",
		Long: `List who held a lock, with which token, how long each waited and held, and how it
ended. A bare NAME with no --owner and no tenant means that name under any owner.`,
		Example: `  varroactl locks history platform/deploy-prod --last 10`,
		Args:    arguments("NAME"),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			lock, err := a.parseOwnedLock(args[0], owner)
			if err != nil {
				return err
			}
			return printList(a, listing[view.PastHold]{
				key:    "holds",
				header: []string{"ENDED", "LOCK", "TENANT", "RUN", "TOKEN", "MODE", "WAITED", "HELD", "ENDING", "NOTE"},
				row: func(v view.PastHold) []string {
					return []string{v.Ended.Format(time.RFC3339), v.Lock, v.Tenant, v.Run, figure(v.Token), modeCell(v.Terms), span(v.WaitedSeconds), span(v.HeldSeconds), v.Ending, v.Note}
				},
				none: "no ended holds found",
			}, viewsOf(atMost(last, c.History(ctx, lock.owner, lock.name)), keepAll(view.NewPastHold)))
		}),
	}
	cmd.Flags().StringVar(&owner, "owner", "", "the `tenant` that owns the lock (default: the caller's, or any)")
	cmd.Flags().Var(&last, "last", "only this many of the newest holds (default: all)")
	refuseEmpty(cmd, "owner")
	scope(cmd, "owner", "last")
	return cmd
}

// atMost ends a list after n rows, unless n is 0.
func atMost[Row any](n number, rows iter.Seq2[Row, error]) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		var seen number
		for row, err := range rows {
			if seen++; !yield(row, err) || seen == n {
				return
			}
		}
	}
}
