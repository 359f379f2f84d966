package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (a *app) printRun(run *pb.Run) error {
	v := view.NewRun(run)
	return a.print(v, table(runFacts(v)...))
}

// runFacts returns a row for each thing that is known of a run.
func runFacts(v view.Run) [][]string {
	rows := [][]string{
		{"Run:", v.RunID}, {"Job:", v.JobPath}, {"Build:", figure(v.BuildNumber)}, {"State:", v.State}, {"Result:", resultCell(v)},
		{"Reason:", v.Reason}, {"Summary:", v.Summary}, {"Cell:", v.Cell}, {"URL:", v.URL},
		{"Created:", timeCell(&v.CreatedAt)}, {"Started:", timeCell(v.StartedAt)}, {"Ended:", timeCell(v.EndedAt)},
	}
	if v.Upstream != nil {
		rows = append(rows, []string{"Triggered by:", linkCell(v.Upstream)})
	}
	for _, name := range slices.Sorted(maps.Keys(v.Parameters)) {
		rows = append(rows, []string{"Parameter:", name + "=" + v.Parameters[name]})
	}
	for _, file := range v.Artifacts {
		rows = append(rows, []string{"Artifact:", fmt.Sprintf("%s (%d bytes)", file.Path, file.Size)})
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

func resultCell(v view.Run) string {
	if v.Result == nil {
		return ""
	}
	return *v.Result
}

func timeCell(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Format(time.RFC3339)
}

func linkCell(l *view.RunLink) string {
	switch {
	case l == nil:
		return ""
	case l.RunID == "":
		return "a run of " + l.Tenant
	}
	return fmt.Sprintf("%s #%d (%s)", l.JobPath, l.BuildNumber, l.RunID)
}

func (a *app) showRun(ctx context.Context, c *client.Client, id string) error {
	v, r := a.ops(c).GetRun(ctx, ops.RunRef{Run: id})
	if r != nil {
		return &client.Error{Code: client.Code(refusal.Name(r.Code)), Message: r.Message}
	}
	rows := runFacts(v.Run)
	for _, link := range v.Downstream {
		rows = append(rows, []string{"Downstream:", linkCell(&link)})
	}
	if v.DownstreamCursor != "" {
		rows = append(rows, []string{"Downstream:", `and more; see "varroactl runs downstream"`})
	}
	return a.print(v, table(rows...))
}

func (a *app) getRunCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "get ID",
		Short:   "Show a run, with its links",
		Long:    "Show a run, with its links. With --tenant, another tenant must export the run's job.",
		Example: "  varroactl runs get 0196f6b2-0000-7000-8000-000000000001 -o json",
		Args:    arguments("ID"),
		RunE:    a.connected(func(ctx context.Context, c *client.Client, args []string) error { return a.showRun(ctx, c, args[0]) }),
	}
}

const runStates = "pending, queued, running, interrupted or completed"

func (a *app) listRunsCommand() *cobra.Command {
	var (
		owner, state string
		last         number
	)
	cmd := &cobra.Command{
		Use:     "list [JOB]",
		Short:   "List runs, newest first",
		Example: "  varroactl runs list release --owner platform --last 10\n  varroactl runs list --state pending",
		Args:    arguments("[JOB]"),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			filter := client.RunFilter{Owner: owner, Job: strings.Join(args, ""), State: pb.RunState(pb.RunState_value["RUN_STATE_"+strings.ToUpper(state)])}
			if state != "" && filter.State == pb.RunState_RUN_STATE_UNSPECIFIED {
				return usagef("--state %q is not %s", state, runStates)
			}
			return printList(a, listing[view.Run]{
				key:    "runs",
				header: []string{"RUN", "JOB", "BUILD", "STATE", "RESULT", "AGE", "CELL", "SUMMARY"},
				row: func(v view.Run) []string {
					return []string{v.RunID, v.JobPath, figure(v.BuildNumber), v.State, resultCell(v), age(v.CreatedAt, time.Now()), v.Cell, v.Summary}
				},
				none: "no runs found",
			}, viewsOf(atMost(last, c.Runs(ctx, filter)), keepAll(view.NewRun)))
		}),
	}
	cmd.Flags().StringVar(&owner, "owner", "", "the `tenant` of the runs (default: the caller's, or any)")
	cmd.Flags().StringVar(&state, "state", "", "only runs in this `state`: "+runStates)
	cmd.Flags().Var(&last, "last", "only this many of the newest runs (default: all)")
	completeFlag(cmd, "state", "pending", "queued", "running", "interrupted", "completed")
	refuseEmpty(cmd, "owner", "state")
	scope(cmd, "owner", "state", "last")
	return cmd
}

func keepAll[Row, View any](convert func(*Row) View) func(*Row) (View, bool) {
	return func(row *Row) (View, bool) { return convert(row), true }
}

// ownerFlag adds --owner to a command that names a job.
func ownerFlag(cmd *cobra.Command, owner *string) *cobra.Command {
	cmd.Flags().StringVar(owner, "owner", "", "the `tenant` that owns the job (default: the caller's)")
	refuseEmpty(cmd, "owner")
	scope(cmd, "owner")
	return cmd
}

func (a *app) lastSuccessfulCommand() *cobra.Command {
	var owner string
	return ownerFlag(&cobra.Command{
		Use:     "last-successful JOB",
		Short:   "Show a job's last successful run",
		Long:    "Show a job's last successful run. If it has never succeeded, the JSON is null and the status 0.",
		Example: "  varroactl --tenant payments runs last-successful release --owner platform -o json",
		Args:    arguments("JOB"),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			run, found, err := c.LastSuccessful(ctx, owner, args[0])
			switch {
			case err != nil:
				return err
			case !found:
				return a.print(nil, sentence("job %s has never succeeded", args[0]))
			}
			return a.printRun(run)
		}),
	}, &owner)
}

func (a *app) downstreamCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "downstream ID",
		Short:   "List the runs that a run started, newest first",
		Long:    "List the runs that a run started. Of one that the caller may not read, only the tenant shows.",
		Example: "  varroactl runs downstream 0196f6b2-0000-7000-8000-000000000001",
		Args:    arguments("ID"),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			return printList(a, listing[view.RunLink]{
				key:    "downstream",
				header: []string{"TENANT", "JOB", "BUILD", "STATE", "RESULT", "RUN"},
				row: func(v view.RunLink) []string {
					return []string{v.Tenant, v.JobPath, figure(v.BuildNumber), v.State, v.Result, v.RunID}
				},
				none: "the run has started no other",
			}, viewsOf(c.Downstream(ctx, args[0]), keepAll(view.NewRunLink)))
		}),
	}
}
