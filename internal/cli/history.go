package cli

import (
	"context"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// pastHoldView is a hold that has ended.
type pastHoldView struct {
	Lock     string `json:"lock"`
	Run      string `json:"run"`
	Token    uint64 `json:"token"`
	Owner    string `json:"owner"`
	Name     string `json:"name"`
	Tenant   string `json:"tenant"`
	Cell     string `json:"cell"`
	Instance string `json:"instance"`
	Job      string `json:"job"`
	termsView
	outcomeView
	Ended time.Time `json:"ended"`
}

// outcomeView says how a claim has fared.
type outcomeView struct {
	WaitedSeconds float64 `json:"waitedSeconds"`
	HeldSeconds   float64 `json:"heldSeconds"`
	Ending        string  `json:"ending"`
}

func newOutcomeView(e *pb.LockEvent) outcomeView {
	v := outcomeView{WaitedSeconds: float64(e.WaitedUs) / 1e6, HeldSeconds: float64(e.HeldUs) / 1e6}
	if e.Ending != pb.Ending_ENDING_UNSPECIFIED {
		v.Ending = word(e.Ending, "ENDING_")
	}
	return v
}

func newPastHoldView(e *pb.LockEvent) (pastHoldView, bool) {
	v, _ := newLockView(e.Entry)
	return pastHoldView{v.Lock, v.Run, v.Token, v.Owner, v.Name, v.Tenant, v.Cell, v.Instance, v.Job, v.termsView, newOutcomeView(e), v.Since}, true
}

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
			return printList(a, listing[pastHoldView]{
				key:    "holds",
				header: []string{"ENDED", "LOCK", "TENANT", "RUN", "TOKEN", "MODE", "WAITED", "HELD", "ENDING", "NOTE"},
				row: func(v pastHoldView) []string {
					return []string{v.Ended.Format(time.RFC3339), v.Lock, v.Tenant, v.Run, figure(v.Token), v.modeCell(), span(v.WaitedSeconds), span(v.HeldSeconds), v.Ending, v.Note}
				},
				none: "no ended holds found",
			}, viewsOf(atMost(last, c.History(ctx, lock.owner, lock.name)), newPastHoldView))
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
