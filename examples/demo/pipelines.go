package main

import (
	"fmt"
	"strings"

	"github.com/varroa-fleet/recorder/internal/ops/view"
)

const lastRelease = "--tenant payments runs last-successful release --owner platform"

func (d *demo) startCells() {
	d.stop()
	d.startDev("--cells")
	d.run(strings.Fields("jobs get release --owner platform"), 0, "payments/integration on SUCCESS\n")
}

func (d *demo) build() {
	args := strings.Fields("--tenant payments runs build release --owner platform --param version=1.4.0")
	d.run(args, 0, "platform/release #1", "SUCCESS", "cell-a", "released 1.4.0", "dist/app.txt")
}

func (d *demo) refuseBuild() {
	d.run(strings.Fields("--tenant search runs build release --owner platform"), 1, "CROSS_TENANT")
}

func (d *demo) readLastSuccess() {
	release, err := query[view.Run](d.shell, lastRelease)
	d.check(err)
	d.release = release
	if d.release.BuildNumber != 1 {
		d.failf("the last success is build %d, not build 1", d.release.BuildNumber)
	}
	d.run(strings.Fields(lastRelease), 0, d.release.RunID, "released 1.4.0")
}

func (d *demo) followTrigger() {
	var fired view.Run
	err := d.until(func() (bool, error) {
		// The run was recorded in the same log entry as the end of the release.
		list, err := query[struct{ Runs []view.Run }](d.shell, "--tenant payments runs list integration")
		if err != nil {
			return false, err
		}
		if len(list.Runs) != 1 {
			return false, fmt.Errorf("payments/integration has %d runs, not one", len(list.Runs))
		}
		fired = list.Runs[0]
		return fired.Result != nil, nil
	})
	d.check(err)
	args := strings.Fields("--tenant payments runs get " + fired.RunID)
	d.run(args, 0, "SUCCESS", "cell-b", "Triggered by:", "platform/release #1")
	byRelease := fired.Cause == "upstream" && fired.Upstream != nil && fired.Upstream.RunID == d.release.RunID
	if !byRelease || *fired.Result != "SUCCESS" {
		d.failf("run %s is no success that run %s started", fired.RunID, d.release.RunID)
	}
	d.say("# The link also leads the other way.")
	d.run(strings.Fields("runs downstream "+d.release.RunID), 0, fired.RunID)
}
