package runs

import (
	"cmp"
	"slices"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Cells returns a page of the cells with a Placement or an instance's row, as the log knows them, and the cursor of the
// next. That may name a cell which the caller may not read.
func (v *View) Cells(caller *stored.Caller, page Page) ([]*pb.Cell, string) {
	p, step, rights := pager[*pb.Cell]{Page: page}, v.tx.BeginRead(), v.objects.Rights(caller)
	for name := v.objects.NextCell(page.Cursor); name != "" && p.roomIn(&step, name); name = v.objects.NextCell(state.Past(name)) {
		placement, heard := v.objects.Placement(name), v.objects.Heard(name)
		if step.Rows(3); rights.OnCell(placement)&access.CellsRead == 0 {
			continue
		}
		cell := &pb.Cell{
			Name: name, Instance: heard.GetInstance(), LastHeartbeat: OptionalTime(heard.GetTime()), Version: heard.GetVersion(),
		}
		for _, slot := range placement.GetPlacement().GetTenants() {
			cell.Tenants = append(cell.Tenants, slot.Name)
		}
		if step.Rows(len(cell.Tenants) / 8); placement == nil {
			cell.Obstacle = pb.Obstacle_OBSTACLE_NO_PLACEMENT
		}
		p.rows = append(p.rows, cell)
	}
	return p.rows, p.next
}

// explained adds to a pending run what the log knows of why it waits. Where that is only its turn, the leader may know
// more from the cell's heartbeats.
func (v *View) explained(run *pb.Run) *pb.Run {
	if run.State != pb.RunState_RUN_STATE_PENDING {
		return run
	}
	waiting := &pb.WaitingFor{Obstacle: pb.Obstacle_OBSTACLE_TURN, Cell: cmp.Or(run.Cell, v.homeOf(run.Tenant, run.Job))}
	switch {
	case run.Cell == "" && v.locks.CheckGranting() != nil:
		waiting.Obstacle = pb.Obstacle_OBSTACLE_PAUSED
	case waiting.Cell == "":
		waiting.Obstacle = pb.Obstacle_OBSTACLE_NO_PLACEMENT
	}
	run.WaitingFor = waiting
	return run
}

// homeOf returns the cell with a job's home slot, or "". Of several, it takes the one that was heard last.
func (v *View) homeOf(tenant, job string) string {
	homes := v.objects.HomesOf(tenant, job)
	if v.tx.Spend(2 + len(homes)); len(homes) == 0 {
		return ""
	}
	return slices.MaxFunc(homes, func(a, b string) int {
		return cmp.Compare(v.objects.Heard(a).GetTime(), v.objects.Heard(b).GetTime())
	})
}
