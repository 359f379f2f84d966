package mite_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// execCell runs a mite with the exec driver, whose tenant has the name of its cell. Jobs has a script for each job.
func execCell(t testing.TB, m *mitetest.Mite, slots int, jobs map[string]string) {
	t.Helper()
	dir, items := t.TempDir(), ""
	for name, script := range jobs {
		items += fmt.Sprintf("- {name: %s/%s, definition: {script: %q}}\n", m.Config.Cell, name, script)
	}
	mitetest.Check(t, os.WriteFile(filepath.Join(dir, "items.yaml"), []byte(items), 0o600))
	m.Exec(nil, "--driver", "exec", "--items", filepath.Join(dir, "items.yaml"), "--state-dir", filepath.Join(dir, "state"),
		"--max-builds", fmt.Sprint(slots))
}

func trigger(t testing.TB, w *mitetest.World, tenant, job string) string {
	t.Helper()
	run, err := w.Client(client.Config{Tenant: tenant}).Trigger(t.Context(), client.Trigger{Job: job})
	mitetest.Check(t, err)
	return run.Id
}

func succeed(t *testing.T, w *mitetest.World, ids ...string) {
	t.Helper()
	for _, id := range ids {
		cluster.Eventually(t, func() error {
			if run, err := w.Admin.GetRun(t.Context(), id); run.GetResult() != pb.RunResult_RUN_RESULT_SUCCESS {
				return fmt.Errorf("the run is %v, %w", run, err)
			}
			return nil
		})
	}
}

func TestWaitingBuildsYieldTheirSlots(t *testing.T) {
	t.Parallel()
	fleet, call := mitetest.StartFleetWith(t), cluster.Binary(t, "varroad")+" dev call "

	t.Run("on two cells, through the mite and through varroactl", func(t *testing.T) {
		t.Parallel()
		w := fleet.World(t)
		team := &pb.TeamSpec{Exports: []*pb.Export{{Job: "test", Callers: []string{w.Platform}}}}
		_, err := w.Admin.Apply(t.Context(), &pb.Object{Name: w.Payments, Spec: &pb.Object_Team{Team: team}})
		mitetest.Check(t, err)
		parents := []string{trigger(t, w, w.Payments, "parent"), trigger(t, w, w.Platform, "parent")}
		execCell(t, w.Mite, 1, map[string]string{
			"parent": call + "build requestId=1 job=release tenant=" + w.Platform, "test": "true",
		})
		execCell(t, w.MiteOf(w.Platform), 1, map[string]string{
			"release": "true", "parent": fmt.Sprintf("%s --endpoints %s runs build test --owner %s",
				cluster.Binary(t, "varroactl"), fleet.Endpoints()[0], w.Payments),
		})
		succeed(t, w, parents...)
	})

	rivals := func(t *testing.T, script string) {
		t.Helper()
		t.Parallel()
		w, gate := fleet.World(t), filepath.Join(t.TempDir(), "go")
		execCell(t, w.Mite, 2, map[string]string{
			"parent": call + "lock requestId=a name=staging; " + call + "build requestId=b job=release tenant=" + w.Platform,
			"rival":  script,
			"leaf":   "true",
		})
		team := &pb.TeamSpec{Exports: []*pb.Export{{Job: "leaf", Callers: []string{w.Platform}}}}
		_, err := w.Admin.Apply(t.Context(), &pb.Object{Name: w.Payments, Spec: &pb.Object_Team{Team: team}})
		mitetest.Check(t, err)
		execCell(t, w.MiteOf(w.Platform), 1, map[string]string{
			"release": "until test -e " + gate + "; do sleep 0.05; done; " + call + "build requestId=c job=leaf tenant=" + w.Payments,
		})
		parent := trigger(t, w, w.Payments, "parent")
		w.AwaitLock(w.Payments, "staging", "held "+parent)
		others := []string{trigger(t, w, w.Payments, "rival"), trigger(t, w, w.Payments, "rival")}
		cluster.Eventually(t, func() error {
			if claims := w.Locks(w.Payments, "staging"); len(claims) < 3 {
				return fmt.Errorf("the lock has only %v", claims)
			}
			return nil
		})
		mitetest.Check(t, os.WriteFile(gate, nil, 0o600))
		succeed(t, w, append(others, parent)...)
	}
	t.Run("when all other slots go to builds that want the parent's lock", func(t *testing.T) {
		rivals(t, call+"lock requestId=a name=staging waitMs:=0")
	})
	t.Run("when those builds wait for the lock through varroactl", func(t *testing.T) {
		rivals(t, fmt.Sprintf("%s --endpoints %s locks run staging -- true", cluster.Binary(t, "varroactl"), fleet.Endpoints()[0]))
	})
}
