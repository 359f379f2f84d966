package operator

import (
	"time"

	"github.com/varroa-fleet/recorder/internal/operator/federation"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// result is the end of one pass over one hive.
type result struct {
	// items is what the pass was made from.
	items  snapshot
	report *federation.Report
	// fault is why the hive could not be listed.
	fault error
}

// results has the latest result of each hive of the fleet, or nil if it has none yet.
type results map[string]*result

func (o *operator) latestResults(hives map[string]*hive, items snapshot) results {
	latest := results{}
	var projection *federation.Projection
	for name, h := range hives {
		r := h.result.Load()
		// A hive that was down is taken to be so until it answers. An edit need not wait for a timeout.
		if r != nil && r.fault != nil {
			if projection == nil {
				projection = project(items, o.mirrored.Load())
			}
			r = &result{items, projection.Unavailable(r.fault), r.fault}
		}
		latest[name] = r
	}
	return latest
}

// status returns the next federation status of a VarroaRole or a VarroaRoleBinding.
func (rs results) status(k key, it *item, now time.Time) *pb.ObjectStatus {
	reports := make(map[string]*federation.Report, len(rs))
	for name, r := range rs {
		reports[name] = nil
		if r != nil && r.items[k] != nil && r.items[k].reading == it.reading {
			reports[name] = r.report
		}
	}
	generation := it.live.GetGeneration()
	if it.flaw != nil {
		// The entries describe the last generation that was valid.
		generation = it.status.ObservedGeneration
	}
	if k.kind == pb.Kind_KIND_VARROA_ROLE {
		return federation.RoleStatus(k.name, generation, it.status.federation(), reports, now)
	}
	return federation.BindingStatus(k.name, generation, it.status.federation(), reports, now)
}
