package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
)

func (a *app) cellsCommand() *cobra.Command {
	return group("cells", "Report on the instances of cells", a.heartbeatCommand(), a.confirmGoneCommand())
}

type instanceView struct {
	Cell     string `json:"cell"`
	Instance string `json:"instance"`
}

func (a *app) heartbeatCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "heartbeat --cell CELL --instance UID",
		Short:   "Say that an instance is alive",
		Long:    "Say that the calling instance is alive. For 60s, its holds cannot be force-released.",
		Example: "  varroactl --cell cell-b --instance pod-b1 cells heartbeat",
		Args:    arguments(),
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			if a.instance == "" {
				return usagef("a heartbeat needs --cell and --instance, or VARROA_CELL and VARROA_INSTANCE")
			}
			if err := c.Heartbeat(ctx); err != nil {
				return err
			}
			return a.print(instanceView{a.cell, a.instance}, sentence("instance %s of %s is alive", a.instance, a.cell))
		}),
	}
}

func (a *app) confirmGoneCommand() *cobra.Command {
	var instance string
	cmd := &cobra.Command{
		Use:   "confirm-gone CELL --instance UID",
		Short: "Record that an instance no longer exists",
		Long: `Record that an instance of a cell no longer exists. Its locks are freed at once, its
waits are dropped, and it is fenced for good. This is audited.

Here --instance names the instance that is gone, not the caller.`,
		Example: "  varroactl cells confirm-gone cell-b --instance pod-b1",
		Args:    arguments("CELL"),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			effect, err := c.ConfirmGone(ctx, args[0], instance)
			if err != nil {
				return err
			}
			holds, waits := effect.GetHolds(), effect.GetWaits()
			return a.print(struct {
				instanceView
				Holds uint32 `json:"holds"`
				Waits uint32 `json:"waits"`
			}{instanceView{args[0], instance}, holds, waits},
				sentence("instance %s of %s is gone: %s freed, %s dropped", instance, args[0], count(holds, "hold"), count(waits, "wait")))
		}),
	}
	// This hides the flag of the same name that all commands have.
	cmd.Flags().StringVar(&instance, "instance", "", "the `uid` of the pod that is gone")
	require(cmd, "instance")
	scope(cmd, "instance")
	return cmd
}
