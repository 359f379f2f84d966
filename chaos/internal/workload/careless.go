package workload

import (
	"context"
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// confirmTooEarly confirms an instance gone while its holder is still at work.
func (a *actor) confirmTooEarly(t *tenure) {
	kind := history.ConfirmGone
	if a.chance(30) {
		kind = history.KeepHeld
	}
	a.onRun(a.admin, kind, t.op.Run)
	a.work(t, a.between(20*time.Millisecond, 100*time.Millisecond))
}

// endTooEarly ends the run of a holder at work, until that has been refused once. Meddling finds such a holder only by
// chance, which a short run on a slow machine may not have.
func (a *actor) endTooEarly(t *tenure) {
	if a.endRefused.Load() || !a.guarded() {
		return
	}
	if a.onRun(a.operators[a.via%tenants], history.EndRun, t.op.Run).Outcome == history.HolderLive {
		a.endRefused.Store(true)
	}
	a.believes(t)
}

// onSilentRun is onRun for a run whose client has died. The recorder refuses until the lease has lapsed.
func (a *actor) onSilentRun(c *client.Client, kind history.Kind, run int) {
	for a.onRun(c, kind, run).Outcome == history.HolderLive {
		if !pace.Sleep(a.ctx, a.between(100*time.Millisecond, 400*time.Millisecond)) {
			return
		}
	}
}

// applyStaleFile reads a Team, lets a colleague add an export, and then applies what it read.
func (a *actor) applyStaleFile() {
	if !a.guarded() {
		return
	}
	owner, _ := a.names.lock(a.group, history.Gated)
	a.setExport(false)
	ctx, cancel := context.WithTimeout(a.ctx, time.Second)
	file, err := a.admin.Object(ctx, pb.Kind_KIND_TEAM, owner)
	cancel()
	a.setExport(true)
	if err != nil || len(file.GetTeam().GetExports()) > 0 {
		return
	}
	a.once(history.Op{Kind: history.StaleApply}, func(ctx context.Context, op *history.Op) error {
		changes, err := a.admin.Apply(ctx, file)
		op.Changed = err == nil && changes[0] != pb.Change_CHANGE_UNCHANGED
		return err
	})
}

// carelessActs counts the calls that would harm a holder, were they not refused.
func carelessActs(ops []*history.Op) history.Acts {
	kinds := []history.Kind{history.EndRun, history.ConfirmGone, history.KeepHeld, history.StaleApply}
	acts := history.Acts{}
	for _, op := range ops {
		if slices.Contains(kinds, op.Kind) && op.Claim == 0 {
			acts.Count(op.Kind, op.Outcome)
		}
	}
	return acts
}
