package cluster

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/varroa-fleet/recorder/client"
)

// Restore starts a cluster that has never run from a backup, as the runbook says to.
func (r *Recorder) Restore(ctx context.Context, backup string) error {
	first := r.nodes[0]
	args := []string{"restore", backup, "--id", first.Name, "--data-dir", first.dir}
	if i := slices.Index(first.cfg.Flags, "--log-store"); i >= 0 && i+1 < len(first.cfg.Flags) {
		args = append(args, first.cfg.Flags[i:i+2]...)
	}
	restore := exec.CommandContext(ctx, first.cfg.Binary, args...)
	restore.Env = []string{}
	if output, err := restore.CombinedOutput(); err != nil {
		return fmt.Errorf("varroad restore: %w: %s", err, output)
	}
	if err := first.Start(); err != nil {
		return err
	}
	if err := r.AwaitReady(ctx, first); err != nil {
		return err
	}
	if err := r.Start(); err != nil {
		return err
	}
	if _, err := r.Settle(ctx); err != nil {
		return err
	}
	return r.As("", func(c *client.Client) error {
		_, err := c.Cluster().Resume(ctx)
		return err
	})
}
