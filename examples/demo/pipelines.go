package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/varroa-fleet/recorder/internal/ops/view"
)

const lastRelease = "--tenant payments runs last-successful release --owner platform"

func (d *demo) startCells(ctx context.Context) error {
	if err := d.stop(ctx); err != nil {
		return err
	}
	if err := d.start(ctx, "--cells"); err != nil {
		return err
	}
	return d.shell.run(ctx, strings.Fields("jobs get release --owner platform"), 0, "payments/integration on SUCCESS\n")
}

func (d *demo) build(ctx context.Context) error {
	args := strings.Fields("--tenant payments runs build release --owner platform --param version=1.4.0")
	return d.shell.run(ctx, args, 0, "platform/release #1", "SUCCESS", "cell-a", "released 1.4.0", "dist/app.txt")
}

func (d *demo) refuseBuild(ctx context.Context) error {
	return d.shell.run(ctx, strings.Fields("--tenant search runs build release --owner platform"), 1, "CROSS_TENANT")
}

func (d *demo) readLastSuccess(ctx context.Context) (err error) {
	if d.release, err = query[view.Run](ctx, d.shell, lastRelease); err != nil {
		return err
	}
	if d.release.BuildNumber != 1 {
		return fmt.Errorf("the last success is build %d, not build 1", d.release.BuildNumber)
	}
	return d.shell.run(ctx, strings.Fields(lastRelease), 0, d.release.RunID, "released 1.4.0")
}

func (d *demo) followTrigger(ctx context.Context) error {
	var fired view.Run
	err := until(ctx, func() (bool, error) {
		// The run was recorded in the same log entry as the end of the release.
		list, err := query[struct{ Runs []view.Run }](ctx, d.shell, "--tenant payments runs list integration")
		if err != nil {
			return false, err
		}
		if len(list.Runs) != 1 {
			return false, fmt.Errorf("payments/integration has %d runs, not one", len(list.Runs))
		}
		fired = list.Runs[0]
		return fired.Result != nil, nil
	})
	if err != nil {
		return err
	}
	if err := d.shell.run(ctx, strings.Fields("--tenant payments runs get "+fired.RunID), 0, "SUCCESS", "cell-b", "Triggered by:", "platform/release #1"); err != nil {
		return err
	}
	if fired.Cause != "upstream" || fired.Upstream == nil || fired.Upstream.RunID != d.release.RunID || *fired.Result != "SUCCESS" {
		return fmt.Errorf("run %s is no success that run %s started", fired.RunID, d.release.RunID)
	}
	d.shell.say("# The link also leads the other way.")
	return d.shell.run(ctx, strings.Fields("runs downstream "+d.release.RunID), 0, fired.RunID)
}
