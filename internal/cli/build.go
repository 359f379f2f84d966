package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/internal/cell/artifact"
	"github.com/varroa-fleet/recorder/internal/ops"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// runIDVariable is how the exec driver tells a job its run.
const runIDVariable = "VARROA_RUN_ID"

func (a *app) buildCommand() *cobra.Command {
	var (
		trigger         ops.Trigger
		parameters      []string
		noWait, outside bool
		timeout         duration
	)
	cmd := &cobra.Command{
		Use:   "build JOB",
		Short: "Start a build, and wait for it",
		Long: `Start a build of a job on its home slot, wait up to 24 hours for it, and print the
run. The status is 1 unless its result is SUCCESS. Another tenant must export its job.
Ending this command does not stop the build: "runs cancel" does.

If it waits inside "locks run" or inside a build, and the new build asks for a lock that
those hold, that acquire gets DEADLOCK.`,
		Example: `  varroactl --tenant payments runs build release --owner platform --param version=1.4.0
  varroactl --tenant payments runs build nightly --key "$(date +%F)" --no-wait -o json`,
		Args: arguments("JOB"),
		RunE: a.asTenant(func(ctx context.Context, o ops.Direct, args []string) (err error) {
			if trigger.Parameters, err = parseParameters(parameters); err != nil {
				return err
			}
			trigger.Job, trigger.Upstream = args[0], a.getenv(runIDVariable)
			waits := !noWait && (!timeout.given || timeout.value > 0)
			if trigger.Awaited = waits && !outside; trigger.Awaited {
				if trigger.Within, err = a.enclosingHolds(); err != nil {
					return err
				}
			}
			run, err := o.TriggerRun(ctx, trigger)
			if err != nil || noWait {
				return a.report(run, err, table(runFacts(run)...))
			}
			return a.awaitBuild(ctx, o, run, timeout)
		}),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&parameters, "param", nil, "a build parameter as `NAME=VALUE`; may be repeated")
	flags.StringVar(&trigger.Key, "key", "", "with the same `key`, the command finds its run again, and starts no other")
	flags.BoolVar(&noWait, "no-wait", false, "print the pending run and exit")
	flags.Var(&timeout, "timeout", buildTimeoutUsage)
	flags.BoolVar(&outside, "outside", false, "the enclosing holds do not wait for this command, as in the background")
	refuseEmpty(cmd, "key")
	return withOwner(cmd, &trigger.Tenant, jobOwnerUsage)
}

func parseParameters(pairs []string) (map[string]string, error) {
	parameters := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, usagef("--param %q is not of the form NAME=VALUE", pair)
		}
		if _, twice := parameters[name]; twice {
			return nil, usagef("--param %q is given twice", name)
		}
		parameters[name] = value
	}
	return parameters, nil
}

func (a *app) summaryCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "summary ID TEXT",
		Short:   "Attach one line of text to a run",
		Long:    "Attach text, cut to one line of 512 bytes, to a run of the caller's tenant. The latest wins.",
		Example: `  varroactl --tenant platform runs summary "$VARROA_RUN_ID" "released 1.4.0"`,
		Args:    arguments("ID", "TEXT"),
		RunE: a.asTenant(func(ctx context.Context, o ops.Direct, args []string) error {
			return a.reportRun(o.Summarize(ctx, ops.RunRef{Run: args[0]}, args[1]))
		}),
	}
}

func (a *app) copyArtifactCommand() *cobra.Command {
	var target string
	cmd := &cobra.Command{
		Use:     "copy-artifact ID PATH",
		Short:   "Copy an artifact of a run, and verify it",
		Example: `  varroactl --tenant payments runs copy-artifact "$id" dist/app.tar.gz --target artifacts/app.tar.gz`,
		Args:    arguments("ID", "PATH"),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			signed, err := o.SignDownload(ctx, ops.ArtifactRef{RunRef: ops.RunRef{Run: args[0]}, Path: args[1]})
			if err != nil {
				return err
			}
			file := signed.Artifact
			expected := &pb.Artifact{Path: file.Path, Size: file.Size, Sha256: file.SHA256}
			file.Path, err = artifact.Copy(ctx, signed.URL, expected, ".", target)
			return a.report(file, err, sentence("%s", file.Path))
		}),
	}
	cmd.Flags().StringVar(&target, "target", "", "the copy's `path`, below the current directory (default: PATH)")
	refuseEmpty(cmd, "target")
	return scopeAll(cmd)
}
