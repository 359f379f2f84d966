package builds

import (
	"cmp"
	"context"
	"time"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// latestChildren is how many of a build's children are looked at.
	latestChildren = 200
	// lockWaitsEvery is the time between two looks at the queues of locks, in units of Config.Poll. Each reads up to
	// lockPages pages for a tenant.
	lockWaitsEvery, lockPages = 3, 16
)

// findChildren finds the builds that wait without the mite, as varroactl does. All that shows of such a wait is an open
// run whose upstream is the build. It looks for new ones only while that could free a slot.
func (d *execDriver) findChildren(ctx context.Context) {
	full := !d.countSlots().free()
	for _, t := range d.tasks.all() {
		if !full && !t.waits.hasChildren() {
			continue
		}
		answer, refused := call(ctx, d.cell.Recorder.ListDownstream, &pb.ListDownstreamRequest{
			Caller: d.cell.Caller(t.tenant, ""), Run: t.id, Page: &pb.Page{Limit: latestChildren},
		})
		if passing(refused) {
			return
		}
		var open []string
		for _, child := range answer.GetDownstream() {
			if child.Id != "" && child.State < pb.RunState_RUN_STATE_INTERRUPTED {
				open = append(open, child.Id)
			}
		}
		if t.waits.setChildren(open) {
			d.tasks.changed.Notify()
		}
	}
}

// findLockWaits finds the builds that wait for a lock without the mite, while the slots are full. Taken to be at work,
// they would keep out a child that the lock's holder waits for.
func (d *execDriver) findLockWaits(ctx context.Context) {
	if d.countSlots().free() {
		return
	}
	queued := map[string]map[string]bool{} // by tenant
	for _, t := range d.tasks.all() {
		if queued[t.tenant] == nil {
			queued[t.tenant] = d.queuedRuns(ctx, t.tenant)
		}
		var lasts time.Duration
		if queued[t.tenant][t.id] {
			lasts = 3 * lockWaitsEvery * d.cfg.Poll
		}
		// No request through the mite has an empty id.
		d.NoteWait(t.id, Wait{Kind: ForLock}, lasts)
	}
}

// queuedRuns returns the runs of a tenant that wait for a lock, as far as the recorder answers.
func (d *execDriver) queuedRuns(ctx context.Context, tenant string) map[string]bool {
	runs := map[string]bool{}
	list := &pb.ListLocksRequest{Caller: d.cell.Caller(tenant, ""), State: pb.LockState_LOCK_STATE_WAITING, Page: &pb.Page{}}
	for range lockPages {
		answer, _ := call(ctx, d.cell.Recorder.ListLocks, list)
		for _, entry := range answer.GetEntries() {
			if entry.State == pb.LockState_LOCK_STATE_WAITING && entry.Tenant == tenant {
				runs[cmp.Or(entry.Terms.GetPartOf(), entry.Run)] = true
			}
		}
		if list.Page.Cursor = answer.GetNextCursor(); list.Page.Cursor == "" {
			break
		}
	}
	return runs
}
