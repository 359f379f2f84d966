package metrics

import (
	"syscall"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varroa-fleet/recorder/internal/version"
	"github.com/varroa-fleet/recorder/raftstore"
)

// gauges takes the values of one scrape.
type gauges chan<- prometheus.Metric

func (g gauges) set(name, help string, value float64) {
	g <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, value)
}

// setEach sets a gauge for each value of one label.
func (g gauges) setEach(name, help, label string, values map[string]float64) {
	desc := prometheus.NewDesc(name, help, []string{label}, nil)
	for key, value := range values {
		g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, key)
	}
}

func bit(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

func (s *Set) collect(out chan<- prometheus.Metric) {
	s.collectRaft(out)
	s.collectState(out)
	s.collectPools(out)
	s.collectDisk(out)
	if s.node.Certs != nil {
		gauges(out).set("varroa_certificate_expiry_timestamp_seconds", "When this node's certificate expires.", float64(s.node.Certs.Expiry().Unix()))
	}
}

func (s *Set) collectRaft(g gauges) {
	store := s.node.Store
	status := store.Status()
	g <- prometheus.MustNewConstMetric(prometheus.NewDesc("varroa_node_info", "Always 1.", nil,
		prometheus.Labels{"id": status.ID.Name(), "version": version.String(), "log_store": string(status.Log)}), prometheus.GaugeValue, 1)
	g.set("varroa_node_ready", "1 if this node votes, knows a leader and has caught up.", bit(status.Ready))
	g.set("varroa_raft_is_leader", "1 if this node leads.", bit(status.Role == raftstore.Leader))
	g.set("varroa_raft_has_leader", "1 if this node leads or hears from a leader, which takes a quorum.", bit(store.HasLeader()))
	g.set("varroa_raft_voters", "Members that vote, running or not.", float64(store.Voters()))
	g.set("varroa_raft_term", "The Raft term, which rises with each election.", float64(status.Term))
	g.set("varroa_raft_applied_index", "The last log entry that this node's state holds.", float64(status.Applied))
	g.set("varroa_raft_applying_seconds", "How long the entry that this node is applying has taken so far, or 0.", status.Applying.Seconds())
	g <- prometheus.MustNewConstMetric(prometheus.NewDesc("varroa_raft_slow_applies_total",
		"Entries that took this node more than a second to apply.", nil, nil), prometheus.CounterValue, float64(status.SlowApplies))
	applied := store.Applied()
	g.set("varroa_raft_lag_entries", "Entries that this node knows to be committed and has not applied.", float64(max(store.Committed(), applied)-applied))
}

func (s *Set) collectState(g gauges) {
	g.set("varroa_format", "The cluster's format, as far as this node has applied the log.", float64(s.node.Machine.Format()))
	totals := s.totals.Get()
	if totals == nil {
		return
	}
	g.set("varroa_paused", "1 while a new or restored cluster grants no lock.", bit(totals.Paused))
	g.set("varroa_chores", "Commands that have taken effect, and whose tidying goes on in later entries.", float64(totals.Chores))
	g.set("varroa_runs_pending", "Triggered runs that no cell has claimed yet.", float64(totals.PendingRuns))
	if !totals.Counted {
		return // a gap in a graph, rather than a wrong number
	}
	g.setEach("varroa_locks", "Rows of the list of locks, by state, in this node's replica.", "state", map[string]float64{
		"held": float64(totals.Held), "waiting": float64(totals.Waiting), "releasing": float64(totals.Releasing), "frozen": float64(totals.Frozen),
	})
	g.set("varroa_lock_oldest_releasing_seconds", "The longest that any lock has now been releasing, or 0.",
		s.secondsSince(totals.OldestReleasing))
	g.set("varroa_lock_overdue_seconds", "The furthest that any hold is now past its owner's warnAfter, or 0.",
		s.secondsSince(totals.FirstOverdue))
}

type diskSample struct {
	raftstore.Sizes
	free, total uint64
}

// sampleDisk keeps the last sample if the disk gives none.
func (s *Set) sampleDisk() {
	var fs syscall.Statfs_t
	if syscall.Statfs(s.node.DataDir, &fs) == nil {
		s.disk.Store(&diskSample{Sizes: s.node.Store.Sizes(), free: fs.Bavail * uint64(fs.Bsize), total: fs.Blocks * uint64(fs.Bsize)})
	}
}

func (s *Set) collectDisk(g gauges) {
	g.set("varroa_state_used_bytes", "What the rows of the state file take.", float64(s.node.Machine.File().Space().Used))
	g.set("varroa_state_max_bytes", "What they may take before new work is refused (--max-state-size).", float64(s.node.MaxStateSize))
	disk := s.disk.Load()
	if disk == nil {
		return
	}
	g.setEach("varroa_data_bytes", "Size of the data directory's parts.", "part", map[string]float64{
		"state": float64(disk.State), "log": float64(disk.Log), "snapshots": float64(disk.Snapshots),
	})
	g.set("varroa_disk_size_bytes", "Size of the data directory's file system.", float64(disk.total))
	g.set("varroa_disk_free_bytes", "Room on it that this node may use.", float64(disk.free))
	g.set("varroa_disk_min_free_bytes", "The room below which this node takes no new work (--min-free-disk).", float64(s.node.MinFreeDisk))
}
