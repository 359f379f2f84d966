package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/supervise"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

const buildTimeoutUsage = "how long to wait for the result (default: 24h)"

func (a *app) waitCommand() *cobra.Command {
	var timeout duration
	cmd := &cobra.Command{
		Use:   "wait ID",
		Short: "Wait for a run to end",
		Long: `Wait up to 24 hours for a run to end, and print it. The status is 1 unless its result
is SUCCESS. Ending this command does not stop the build.`,
		Example: "  varroactl runs wait 0196f6b2-0000-7000-8000-000000000001 --timeout 1h",
		Args:    arguments("ID"),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			found, err := o.GetRun(ctx, ops.RunRef{Run: args[0]})
			if err != nil {
				return err
			}
			return a.awaitBuild(ctx, o, found.Run, timeout)
		}),
	}
	cmd.Flags().Var(&timeout, "timeout", buildTimeoutUsage)
	return scopeAll(cmd)
}

// awaitBuild prints a run once it has ended, and fails unless it succeeded.
func (a *app) awaitBuild(ctx context.Context, o ops.Direct, run view.Run, timeout duration) error {
	switch {
	case run.Result != nil:
		return a.reportBuild(run)
	case timeout.given && timeout.value == 0:
		return a.leaveRun(ctx, run, fmt.Errorf("%w: run %s has not ended, and goes on", client.ErrTimeout, run.RunID))
	case timeout.given:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout.value)
		defer cancel()
	}
	ctx, stop := supervise.UntilInterrupted(ctx)
	defer stop()
	a.notes.addf("waiting for %s, run %s", run.Title(), run.RunID)
	run, err := o.AwaitRun(ctx, run, a.notes.add)
	if err != nil {
		return a.leaveRun(ctx, run, err)
	}
	return a.reportBuild(run)
}

func (a *app) reportBuild(run view.Run) error {
	if err := a.print(run, table(runFacts(run)...)); err != nil || resultCell(run) == "SUCCESS" {
		return err
	}
	return fmt.Errorf("%s ended %s", run.Title(), run.Outcome())
}

// leaveRun returns the error of a wait that has ended before its run, with the commands that take it from there.
func (a *app) leaveRun(ctx context.Context, run view.Run, err error) error {
	status := statusFailed
	if signal, ok := errors.AsType[*supervise.InterruptedError](context.Cause(ctx)); ok {
		stands := "goes on"
		if run.Cancelled != nil {
			stands = "is cancelled, but has not stopped yet"
		}
		status, err = signal.Status(), fmt.Errorf("%w; run %s %s", signal, run.RunID, stands)
	} else if !errors.Is(err, client.ErrTimeout) && !errors.Is(err, client.ErrUnavailable) {
		return err
	}
	if run.WaitingFor != "" {
		err = fmt.Errorf("%w\nIt is still pending (%s)", err, run.WaitingFor)
	}
	err = fmt.Errorf("%w\nTo go on waiting: %s", err, a.runLine("wait", run))
	if run.Cancelled == nil {
		err = fmt.Errorf("%w\nTo cancel it: %s", err, a.runLine("cancel", run))
	}
	return &exitError{status, err}
}

// runLine returns a command on a run, for the user to paste.
func (a *app) runLine(verb string, run view.Run) string {
	return fmt.Sprintf("varroactl runs %s %s%s", verb, shellWord(run.RunID), a.callerFlags())
}
