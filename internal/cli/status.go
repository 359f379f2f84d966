package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the nodes and their leader",
		Long: `Show each node's role, term, applied index, lag in log entries, and version. With no
leader it shows what it can, and exits with 1 and UNAVAILABLE.`,
		Example: "  varroactl cluster status -o json | jq -r .leader",
		Args:    arguments(),
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			status, err := c.Cluster().Status(ctx)
			if err != nil {
				return err
			}
			if err := a.print(describeStatus(status)); err != nil {
				return err
			}
			if status.Paused {
				a.notes.add(`the cluster is paused after a restore or a recovery, and grants no lock until "varroactl cluster resume"`)
			}
			if status.Leader == "" {
				return noLeader()
			}
			return nil
		}),
	}
}

func describeStatus(status *pb.StatusResponse) (view.Cluster, prose) {
	cluster := view.NewCluster(status)
	rows := [][]string{{"ID", "ADDRESS", "ROLE", "READY", "TERM", "APPLIED", "LAG", "VERSION", "PROBLEM"}}
	for _, n := range cluster.Nodes {
		ready, lag := "no", strconv.FormatUint(n.Lag, 10)
		if n.Ready {
			ready = "yes"
		}
		if n.Role == view.Unreachable {
			lag = ""
		}
		rows = append(rows, []string{n.ID, n.Address, n.Role, ready, figure(n.Term), figure(n.AppliedIndex), lag, n.Version, n.Problem})
	}
	return cluster, table(rows...)
}

type verifyView struct {
	Consistent bool          `json:"consistent"`
	Index      uint64        `json:"index"`
	Replicas   []replicaView `json:"replicas"`
}

type replicaView struct {
	ID      string `json:"id"`
	Hash    string `json:"hash"`
	Problem string `json:"problem"`
}

func (a *app) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify",
		Short: "Check that all members hold the same state",
		Long: `Have every member hash its state at one log index. Exit with 1 if the hashes differ or
a member gives none. This may take up to 10m, unless --request-timeout says otherwise.`,
		Example: "  varroactl cluster verify",
		Args:    arguments(),
		RunE: a.slow(func(ctx context.Context, c *client.Client, _ []string) error {
			hashes, err := c.Cluster().Verify(ctx)
			if err != nil {
				return err
			}
			return a.printVerdict(hashes)
		}),
	}
}

func (a *app) printVerdict(hashes *pb.VerifyResponse) error {
	verdict := judge(hashes)
	v := verifyView{Consistent: verdict == nil, Index: hashes.Index, Replicas: []replicaView{}}
	rows := [][]string{{"ID", "INDEX", "HASH", "PROBLEM"}}
	for _, r := range hashes.Replicas {
		v.Replicas = append(v.Replicas, replicaView{r.Id, r.Hash, r.Problem})
		rows = append(rows, []string{r.Id, figure(hashes.Index), r.Hash, r.Problem})
	}
	return errors.Join(a.print(v, table(rows...)), verdict)
}

// judge returns nil only if every member gave the same hash.
func judge(hashes *pb.VerifyResponse) error {
	var silent []string
	distinct := map[string]bool{}
	for _, r := range hashes.Replicas {
		if r.Hash == "" {
			silent = append(silent, r.Id)
		} else {
			distinct[r.Hash] = true
		}
	}
	switch {
	case len(distinct) > 1:
		return fmt.Errorf("%w: the members' states differ at index %d\nKeep a copy of the odd node's data directory, then empty it and restart the node", client.ErrInternal, hashes.Index)
	case len(silent) > 0:
		return fmt.Errorf("%w: no hash came from %s; see \"varroactl cluster status\"", client.ErrUnavailable, strings.Join(silent, ", "))
	case len(distinct) == 0:
		return fmt.Errorf("%w: the recorder named no member", client.ErrInternal)
	}
	return nil
}
