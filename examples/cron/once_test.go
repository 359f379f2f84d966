// Package cron_test runs once.sh as the cron of several hosts would.
package cron_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

const (
	hour = 3600
	// noon is on the hour, so that the hosts' clocks lie on both sides of it.
	noon = 500_000 * hour
)

// hosts run one job, which adds a line to a file. Each start has a clock of its own.
type hosts struct {
	t    *testing.T
	env  []string
	lock string
	runs string
}

func newHosts(t *testing.T, nodes *cluster.Cluster) hosts {
	t.Parallel()
	dir := t.TempDir()
	fakeDate, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	path := []string{fakeDate, filepath.Dir(cluster.Binary(t, "varroactl")), os.Getenv("PATH")}
	return hosts{t: t, lock: cluster.Unique("report"), runs: filepath.Join(dir, "runs"), env: append(cluster.Environ(),
		"PATH="+strings.Join(path, ":"), "VARROA_TENANT=payments", "VARROA_ENDPOINTS="+nodes.Endpoints()[0])}
}

func (h hosts) once(clock int, args ...string) (output string, status int) {
	cmd := exec.Command("./once.sh", args...)
	cmd.Env = append(slices.Clip(h.env), "CLOCK="+strconv.Itoa(clock))
	text, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		return err.Error(), -1
	}
	return string(text), cmd.ProcessState.ExitCode()
}

// start runs the script on a host with the given clock. If the job runs, it exits with jobStatus.
func (h hosts) start(clock, jobStatus, wantStatus int) (output string) {
	h.t.Helper()
	job := fmt.Sprintf(`echo ran >>"$1"; exit %d`, jobStatus)
	output, status := h.once(clock, h.lock, strconv.Itoa(hour), "sh", "-c", job, "job", h.runs)
	if status != wantStatus {
		h.t.Errorf("at noon%+d s the script exited with %d, want %d:\n%s", clock-noon, status, wantStatus, output)
	}
	return output
}

func (h hosts) expectRuns(want int) {
	h.t.Helper()
	lines, _ := os.ReadFile(h.runs) // missing until the first run
	if got := strings.Count(string(lines), "\n"); got != want {
		h.t.Fatalf("the job has run %d times, want %d", got, want)
	}
}

func TestOnce(t *testing.T) {
	nodes := cluster.New(t, 1).StartAll()

	t.Run("three hosts at once", func(t *testing.T) {
		h := newHosts(t, nodes)
		for period := range 3 {
			var started sync.WaitGroup
			for _, skew := range []int{-2, 0, 3} {
				started.Go(func() { h.start(noon+period*hour+skew, 0, 0) })
			}
			started.Wait()
			h.expectRuns(period + 1)
		}
	})

	t.Run("each host after the job has ended", func(t *testing.T) {
		h := newHosts(t, nodes)
		for period, skews := range [][]int{{-90, 0, 600}, {600, -90, 0}, {-90, 600, 0}} {
			for _, skew := range skews {
				h.start(noon+period*hour+skew, 0, 0)
				h.expectRuns(period + 1)
			}
		}
	})

	t.Run("the next host repeats a job that failed", func(t *testing.T) {
		h := newHosts(t, nodes)
		h.start(noon, 7, 7)
		h.start(noon+1, 0, 0)
		h.start(noon+2, 0, 0)
		h.expectRuns(2)
	})

	t.Run("a run from the future is reported", func(t *testing.T) {
		h := newHosts(t, nodes)
		h.start(noon+24*hour, 0, 0)
		if output := h.start(noon, 0, 2); !strings.Contains(output, "check the clocks") {
			t.Errorf("the script said: %s", output)
		}
		h.expectRuns(1)
	})

	t.Run("bad arguments", func(t *testing.T) {
		h := newHosts(t, nodes)
		for _, args := range [][]string{{}, {h.lock, "60"}, {h.lock, "1h", "true"}, {h.lock, "0", "true"}} {
			if output, status := h.once(noon, args...); status != 2 || !strings.HasPrefix(output, "once.sh: ") {
				t.Errorf("with %q the script exited with %d, and said: %s", args, status, output)
			}
		}
	})
}
