package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (a *app) runsCommand() *cobra.Command {
	return group("runs", "Start, read and end runs",
		a.buildCommand(), a.getRunCommand(), a.listRunsCommand(), a.lastSuccessfulCommand(), a.downstreamCommand(),
		a.summaryCommand(), a.copyArtifactCommand(), a.interruptCommand(), a.endCommand())
}

// runView says what was done to a run's holds and waits.
type runView struct {
	Run    string `json:"run"`
	Tenant string `json:"tenant"`
	Result string `json:"result,omitempty"`
	Holds  uint32 `json:"holds"`
	Waits  uint32 `json:"waits"`
}

// printEffect completes v and prints it. The format takes the run, its holds and its waits.
func (a *app) printEffect(v runView, effect *pb.Effect, format string) error {
	v.Tenant, v.Holds, v.Waits = effect.GetTenant(), effect.GetHolds(), effect.GetWaits()
	if earlier := runResult(effect.GetEarlierResult()); earlier != 0 {
		v.Result = earlier.String()
		return a.print(v, sentence("run %s had ended already, and stays %s", v.Run, v.Result))
	}
	return a.print(v, sentence(format, v.Run, count(v.Holds, "hold"), count(v.Waits, "wait")))
}

func (a *app) interruptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "interrupt ID",
		Short: "Make a run's holds releasing, and drop its waits",
		Long: `Mark a run as interrupted. Its holds become releasing, and go on blocking others
until it has stopped. --tenant is needed only if several tenants have a run of this id.`,
		Example: "  varroactl runs interrupt build-7",
		Args:    arguments("ID"),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			effect, err := c.InterruptRun(ctx, args[0])
			if err != nil {
				return err
			}
			return a.printEffect(runView{Run: args[0]}, effect, "run %s interrupted: %s now releasing, %s dropped")
		}),
	}
}

func (a *app) endCommand() *cobra.Command {
	var result runResult
	cmd := &cobra.Command{
		Use:   "end ID --result R",
		Short: "End a run, which frees its locks",
		Long: `End a run. Its locks are freed at once, so its work must have stopped. --tenant is
needed only if several tenants have a run of this id.`,
		Example: "  varroactl --tenant payments runs end build-7 --result success",
		Args:    arguments("ID"),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			effect, err := c.EndRun(ctx, args[0], pb.RunResult(result))
			if err != nil {
				return err
			}
			return a.printEffect(runView{Run: args[0], Result: result.String()}, effect, "run %s ended: %s freed, %s dropped")
		}),
	}
	cmd.Flags().Var(&result, "result", oneOf(runResults())+", in any case")
	completeFlag(cmd, "result", runResults()...)
	require(cmd, "result")
	return cmd
}

// runResult is the value of --result.
type runResult pb.RunResult

const resultPrefix = "RUN_RESULT_"

func runResults() []string {
	var names []string
	for r := runResult(1); int(r) < len(pb.RunResult_name); r++ {
		names = append(names, r.String())
	}
	return names
}

func (r *runResult) Type() string { return "result" }

func (r *runResult) String() string {
	if *r == 0 {
		return ""
	}
	return strings.TrimPrefix(pb.RunResult(*r).String(), resultPrefix)
}

func (r *runResult) Set(text string) error {
	value := pb.RunResult_value[resultPrefix+strings.ToUpper(strings.ReplaceAll(text, "-", "_"))]
	if value == 0 {
		return errors.New("use " + oneOf(runResults()))
	}
	*r = runResult(value)
	return nil
}
