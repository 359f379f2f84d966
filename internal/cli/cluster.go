package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
)

func (a *app) clusterCommand() *cobra.Command {
	return group("cluster", "Inspect and operate the Raft cluster",
		a.statusCommand(), a.verifyCommand(), a.transferCommand(), a.addNodeCommand(), a.removeNodeCommand(), a.resumeCommand())
}

func (a *app) transferCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "transfer [ID]",
		Short:   "Hand the lead to another node",
		Long:    "Make a node the leader. With no ID, it is the follower that is most up to date.",
		Example: "  varroactl cluster transfer n2",
		Args:    arguments("[ID]"),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			var id string
			if len(args) > 0 {
				id = args[0]
			}
			leader, err := c.Cluster().TransferLeadership(ctx, id)
			if err != nil {
				return err
			}
			return a.print(struct {
				Leader string `json:"leader"`
			}{leader}, sentence("%s is the leader", leader))
		}),
	}
}

type memberView struct {
	ID     string `json:"id"`
	Member bool   `json:"member"`
}

func (a *app) addNodeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "add ID",
		Short: "Admit a running node",
		Long: `Admit a node that was started with --join, and wait until it has caught up and votes.
That may take up to 10m, unless --request-timeout says otherwise.`,
		Example: "  varroactl cluster add n4",
		Args:    arguments("ID"),
		RunE: a.slow(func(ctx context.Context, c *client.Client, args []string) error {
			if err := c.Cluster().AddNode(ctx, args[0]); err != nil {
				return err
			}
			return a.print(memberView{args[0], true}, sentence("%s is a voting member", args[0]))
		}),
	}
}

func (a *app) removeNodeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove ID",
		Short:   "Remove a member",
		Long:    "Remove a member, running or not. This is refused if the rest would have no quorum.",
		Example: "  varroactl cluster remove n4",
		Args:    arguments("ID"),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			if err := c.Cluster().RemoveNode(ctx, args[0]); err != nil {
				return err
			}
			return a.print(memberView{args[0], false}, sentence("%s is no longer a member", args[0]))
		}),
	}
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resume",
		Short: "Let a restored or recovered cluster grant locks",
		Long: `Let a restored or recovered cluster grant locks again.

Holds and revocations newer than the backup, or than the surviving node's state, may be
missing. Before you resume, apply the current manifests, and make sure that nobody
still works under a lock that "locks list" does not show.`,
		Example: "  varroactl apply -f fleet.yaml && varroactl cluster resume",
		Args:    arguments(),
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			resumed, err := c.Cluster().Resume(ctx)
			if err != nil {
				return err
			}
			outcome := sentence("the cluster was not paused; nothing changed")
			if resumed {
				outcome = sentence("the cluster has resumed, and grants locks again")
				a.notes.add("warning: holds and revocations newer than the backup, or than the surviving node's state, may be missing\n" +
					"Apply the current manifests, and stop any work under a lock that \"varroactl locks list\" does not show.")
			}
			return a.print(struct {
				Resumed bool `json:"resumed"`
			}{resumed}, outcome)
		}),
	}
}
