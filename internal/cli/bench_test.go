package cli

import (
	"encoding/json"
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

func TestBench(t *testing.T) {
	t.Parallel()
	nodes := cluster.Start(t)
	const endless = "bench --workers 32 --warmup 0 --duration 1h"
	awaitLoad := func(u *user) {
		cluster.Eventually(u.T, func() error {
			if u.claims() == "" {
				return errors.New("no lock is taken")
			}
			return nil
		})
	}

	t.Run("workloads", func(t *testing.T) {
		for _, workload := range benchWorkloads() {
			t.Run(workload, func(t *testing.T) {
				t.Parallel()
				u := newUser(t, nodes, workload)
				p := u.start("bench --workers 2 --clients 2 --warmup 0 --duration 0.2 -o json --workload", workload).wantExit(0)
				var got benchView
				u.check(json.Unmarshal([]byte(u.read(p.stdout)), &got))
				if got.Workload != workload || got.Operations == 0 || got.Seconds < 0.2 || got.P50 <= 0 || got.P99 < got.P50 {
					t.Errorf("got %+v", got)
				}
				u.wantClaims("")
			})
		}
	})

	for _, workload := range []string{"locks", "handoff", "renews"} {
		t.Run("interrupted "+workload, func(t *testing.T) {
			u := newUser(t, nodes, "interrupted-"+workload)
			p := u.start(endless+" --workload", workload)
			awaitLoad(u)
			p.signal(syscall.SIGINT)
			p.wantExit(130, "interrupted by SIGINT")
			u.wantClaims("")
			if printed := u.read(p.stdout); printed != "" {
				t.Errorf("an interrupted run printed %q", printed)
			}
		})
	}

	t.Run("usage", func(t *testing.T) {
		u := newUser(t, nodes, "usage")
		for args, want := range map[string]string{
			"--workload lock": "handoff", "--workers 0": "1 to 4096", "--workers 4097": "1 to 4096", "--clients 65": "--clients",
			"--duration 0": "--duration", "--warmup 25h": "--warmup", "--tenant=": "VARROA_TENANT",
		} {
			u.start("bench "+args).wantExit(2, want)
		}
	})

	t.Run("lost cluster", func(t *testing.T) {
		u := newUser(t, nodes, "lost")
		p := u.start(endless + " --request-timeout 3")
		awaitLoad(u)
		for _, n := range nodes.Nodes {
			n.Kill()
		}
		p.wantExit(1, "UNAVAILABLE")
		if printed := strings.TrimSpace(u.read(p.stdout)); printed != "" {
			t.Errorf("a failed run printed %q", printed)
		}
	})
}
