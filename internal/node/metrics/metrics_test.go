package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// samples has each value of a scrape under its name and labels, as the text format writes them.
type samples map[string]float64

func scrape(web *http.Client, url string) (samples, error) {
	response, err := web.Get(url + "/metrics")
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, errors.Join(err, fmt.Errorf("%s: %s", response.Status, body))
	}
	found := samples{}
	for line := range strings.Lines(string(body)) {
		if cut := strings.LastIndex(line, " "); line[0] != '#' {
			if found[line[:cut]], err = strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

// await scrapes a node until it shows the wanted values.
func await(t *testing.T, n *cluster.Node, want samples) (got samples) {
	t.Helper()
	cluster.Eventually(t, func() (err error) {
		if got, err = scrape(http.DefaultClient, "http://"+n.HTTPAddress()); err != nil {
			return err
		}
		for series, value := range want {
			if have, served := got[series]; !served || have != value {
				return fmt.Errorf("%s has %s = %v (served: %t), want %v", n.ID, series, have, served, value)
			}
		}
		return nil
	})
	return got
}

func TestMetricsFollowLocksRefusalsAndTheQuorum(t *testing.T) {
	t.Parallel()
	// No election may come between a lock's change and its count.
	cluster := cluster.New(t, 3, "--election-timeout", "2s")
	cluster.Nodes[0].Flags = []string{"--log-store", "wal"}
	cluster.StartAll()
	leader, ctx := cluster.Leader(), t.Context()
	before := await(t, leader, samples{"varroa_raft_is_leader": 1, "varroa_raft_voters": 3, `varroa_locks{state="held"}`: 0})

	c := cluster.Client(client.Config{Tenant: "payments", Endpoints: []string{leader.Endpoint()}})
	must(t, c.WithLock(ctx, "brief", func(context.Context, uint64) error { return nil }))
	_, err := c.Acquire(ctx, "a", client.Also("payments", "b"), client.TTL(time.Hour))
	must(t, err)
	_, err = c.Acquire(ctx, "stuck", client.Run("lost"), client.TTL(time.Hour))
	must(t, err)
	_, err = c.InterruptRun(ctx, "lost")
	must(t, err)
	must(t, c.Freeze(ctx, "payments", "cold", "a test", time.Time{}))
	go func() { _, _ = c.Acquire(ctx, "a", client.TTL(time.Hour)) }() // waits until the test ends
	if _, err := c.TryAcquire(ctx, "x", client.Owner("platform")); !errors.Is(err, client.ErrCrossTenant) {
		t.Fatal(err)
	}

	locks := samples{
		`varroa_locks{state="held"}`: 2, `varroa_locks{state="waiting"}`: 1, `varroa_locks{state="releasing"}`: 1, `varroa_locks{state="frozen"}`: 1,
		"varroa_node_ready": 1, "varroa_raft_has_leader": 1, "varroa_raft_lag_entries": 0,
	}
	after := await(t, leader, samples{
		`varroa_lock_wait_seconds_count{outcome="granted"}`:      3,
		`varroa_lock_hold_seconds_count`:                         1,
		`varroa_lock_endings_total{ending="released",of="hold"}`: 1,
		`varroa_refusals_total{code="CROSS_TENANT"}`:             1,
	})
	if a, b := slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)); !slices.Equal(a, b) {
		t.Errorf("work changed the set of series from %q to %q", a, b)
	}
	if commits := after["varroa_raft_commit_seconds_count"] - before["varroa_raft_commit_seconds_count"]; commits < 6 {
		t.Errorf("six writes, one after another, were %v commits", commits)
	}
	for _, n := range cluster.Nodes {
		got := await(t, n, locks)
		for _, series := range []string{
			"varroa_raft_fsync_seconds_sum", "varroa_lock_oldest_releasing_seconds", "varroa_disk_free_bytes",
			`varroa_data_bytes{part="log"}`, `varroa_data_bytes{part="state"}`,
		} {
			if got[series] <= 0 {
				t.Errorf("%s has %s = %v", n.ID, series, got[series])
			}
		}
	}

	// A node that starts again counts the locks that it finds, and times none of them.
	others := cluster.Others(leader)
	await(t, others[0], samples{"varroa_raft_is_leader": 0, "varroa_lock_hold_seconds_count": 0})
	others[0].Stop()
	others[0].Start()
	await(t, others[0], locks)

	others[0].Kill()
	others[1].Kill()
	await(t, leader, samples{"varroa_raft_has_leader": 0, "varroa_raft_is_leader": 0, "varroa_node_ready": 0})
}
