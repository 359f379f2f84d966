package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/supervise"
	"github.com/varroa-fleet/recorder/internal/ops"
)

func (a *app) cancelCommand() *cobra.Command {
	var (
		in      ops.Cancel
		noWait  bool
		timeout = duration{value: time.Minute}
	)
	cmd := &cobra.Command{
		Use:   "cancel ID",
		Short: "Cancel a run, and wait until it has stopped",
		Long: `Cancel a run, as the tenant that triggered it or the one that owns it. A pending run
ends ABORTED, and never starts. A started one is stopped by its mite, and keeps its
locks until then. This is audited.

The status is 1 if the run has ended in another way, or has not stopped in time. The
cancel then still stands, and a repeat waits again.`,
		Example: `  varroactl --tenant payments runs cancel 0196f6b2-0000-7000-8000-000000000001 --reason "wrong version"`,
		Args:    arguments("ID"),
		RunE: a.onRun(func(ctx context.Context, o ops.Direct, args []string) error {
			in.Run = args[0]
			run, err := o.CancelRun(ctx, in)
			if err != nil || !run.Waiting() || noWait {
				return a.reportCancel(run, err)
			}
			ctx, stop := supervise.UntilInterrupted(ctx)
			defer stop()
			if timeout.value > 0 {
				a.notes.addf("waiting for cell %s to stop %s", run.Cell, run.Title())
				run, err = o.AwaitStop(ctx, run, timeout.value)
			}
			if !run.Waiting() {
				return a.reportCancel(run, err)
			}
			a.warn(run.Warnings...)
			return a.leaveRun(ctx, run.Run, fmt.Errorf("%w: %s", client.ErrTimeout, describeCancel(run)))
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&in.Reason, "reason", "", "a line of `text` for the audit log, and for all who may read the run")
	flags.BoolVar(&noWait, "no-wait", false, "exit with 0 once the cancel is accepted, though the build may still run")
	flags.Var(&timeout, "timeout", "how long to wait for the build to stop")
	return scopeAll(cmd)
}

func (a *app) reportCancel(run ops.Cancelled, err error) error {
	if err != nil {
		return err
	}
	return a.report(run, nil, sentence("%s", describeCancel(run)))
}

func describeCancel(run ops.Cancelled) string {
	if run.Waiting() {
		return fmt.Sprintf("%s is cancelled, but has not stopped yet, and keeps its locks; %s", run.Title(), run.Stopping)
	}
	return fmt.Sprintf("%s has ended ABORTED, cancelled %s", run.Title(), cancellationCell(run.Cancelled))
}
