package cli

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the nodes and their leader",
		Long: `Show each node's role, term, applied index, lag in log entries, and version. With no
leader it shows what it can, and exits with 1 and UNAVAILABLE.`,
		Example: "  varroactl cluster status -o json | jq -r .leader",
		Args:    arguments(),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, _ []string) error {
			cluster, err := o.GetCluster(ctx, ops.None{})
			if err := a.report(cluster, err, nodeTable(cluster.Nodes)); err != nil || cluster.Leader != "" {
				return err
			}
			return noLeader()
		}),
	}
}

func nodeTable(nodes []view.Node) prose {
	rows := [][]string{{"ID", "ADDRESS", "ROLE", "READY", "TERM", "APPLIED", "LAG", "VERSION", "PROBLEM"}}
	for _, n := range nodes {
		ready, lag := "no", strconv.FormatUint(n.Lag, 10)
		if n.Ready {
			ready = "yes"
		}
		if n.Role == view.Unreachable {
			lag = ""
		}
		rows = append(rows, []string{n.ID, n.Address, n.Role, ready, figure(n.Term), figure(n.AppliedIndex),
			lag, n.Version, n.Problem})
	}
	return table(rows...)
}

func (a *app) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify",
		Short: "Check that all members hold the same state",
		Long: `Have every member hash its state at one log index. Exit with 1 if the hashes differ or
a member gives none. This may take up to 10m, unless --request-timeout says otherwise.`,
		Example: "  varroactl cluster verify",
		Args:    arguments(),
		RunE: a.slow(func(ctx context.Context, o ops.Direct, _ []string) error {
			v, err := o.VerifyCluster(ctx)
			rows := [][]string{{"ID", "INDEX", "HASH", "PROBLEM"}}
			for _, r := range v.Replicas {
				rows = append(rows, []string{r.ID, figure(v.Index), r.Hash, r.Problem})
			}
			return cmp.Or(a.report(v, err, table(rows...)), v.Failure)
		}),
	}
}
