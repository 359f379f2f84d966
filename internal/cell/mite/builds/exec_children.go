package builds

import (
	"context"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// latestChildren is how many of a build's children are looked at.
const latestChildren = 200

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
