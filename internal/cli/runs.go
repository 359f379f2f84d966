package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

func (a *app) runsCommand() *cobra.Command {
	return group("runs", "Start, read and end runs",
		a.buildCommand(), a.getRunCommand(), a.listRunsCommand(), a.lastSuccessfulCommand(), a.downstreamCommand(),
		a.summaryCommand(), a.copyArtifactCommand(), a.interruptCommand(), a.endCommand())
}

// describeEffect takes a format for the run, its holds and its waits.
func describeEffect(v view.RunEffect, format string) prose {
	return either(v.EndedEarlier, sentence("run %s had ended already, and stays %s", v.Run, v.Result),
		sentence(format, v.Run, count(v.Holds, "hold"), count(v.Waits, "wait")))
}

func (a *app) interruptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "interrupt ID",
		Short: "Make a run's holds releasing, and drop its waits",
		Long: `Mark a run as interrupted. Its holds become releasing, and go on blocking others
until it has stopped. --tenant is needed only if several tenants have a run of this id.`,
		Example: "  varroactl runs interrupt build-7",
		Args:    arguments("ID"),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			effect, err := o.InterruptRun(ctx, ops.RunRef{Run: args[0]})
			return a.report(effect, err, describeEffect(effect, "run %s interrupted: %s now releasing, %s dropped"))
		}),
	}
}

func (a *app) endCommand() *cobra.Command {
	var result string
	cmd := &cobra.Command{
		Use:   "end ID --result R",
		Short: "End a run, which frees its locks",
		Long: `End a run. Its locks are freed at once, so its work must have stopped. --tenant is
needed only if several tenants have a run of this id.`,
		Example: "  varroactl --tenant payments runs end build-7 --result success",
		Args:    arguments("ID"),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			effect, err := o.EndRun(ctx, ops.RunRef{Run: args[0]}, result)
			return a.report(effect, err, describeEffect(effect, "run %s ended: %s freed, %s dropped"))
		}),
	}
	cmd.Flags().StringVar(&result, "result", "", "the `result`: "+oneOf(ops.RunResults())+", in any case")
	completeFlag(cmd, "result", ops.RunResults()...)
	require(cmd, "result")
	return cmd
}
