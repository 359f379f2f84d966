package fsm

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// pollRuns bounds the runs of one answer to a cell's poll.
const pollRuns = 32

// originOf is the key under which a repeated call finds the run of the first.
func originOf(parts ...string) []byte {
	digest := sha256.Sum256([]byte(strings.Join(parts, sep)))
	return digest[:20]
}

func (m *Machine) runOfOrigin(origin []byte) record {
	if ref := m.origins.Get(string(origin)); ref != nil {
		return m.runAt(string(ref.Key))
	}
	return record{}
}

// checkActing checks that a caller may act as its tenant, with a permission on the owner's job. A
// job of another tenant takes that permission on any job of the caller's, and the export besides.
func (m *Machine) checkActing(caller *stored.Caller, p access.Permission, owner, job string) *pb.Refusal {
	if r := m.checkPlace(caller); r != nil {
		return r
	}
	where := "job " + job + " of tenant " + caller.Tenant
	if owner != caller.Tenant || job == "" {
		where, job = "tenant "+caller.Tenant, ""
	}
	if !m.rights(caller).Allows(p, caller.Tenant, job) {
		return refusal.New(pb.Code_CODE_PERMISSION_DENIED, "the caller has no role that allows %s on %s", p, where)
	}
	return nil
}

func (m *Machine) triggerRun(cmd *stored.Command, op *stored.TriggerRun) (record, *pb.Refusal) {
	caller := cmd.Caller
	if r := m.checkActing(caller, access.PipelinesWrite, op.Owner, op.Job); r != nil {
		return record{}, r
	}
	origin := originOf("trigger", caller.Tenant, op.Owner, op.Job, cmp.Or(op.Key, cmd.RequestId))
	// Before the export: an accepted trigger will run, and its retry must not hear otherwise.
	if first := m.runOfOrigin(origin); first.recorded() {
		same := func(a, b *stored.Parameter) bool { return a.Name == b.Name && a.Value == b.Value }
		if !slices.EqualFunc(m.runFiles.Get(first.key()).GetParameters(), op.Parameters, same) {
			return record{}, refusal.New(pb.Code_CODE_CONFLICT, "this key started run %s with other parameters; choose another key", first.id)
		}
		return first, nil
	}
	// A trigger's receipt says that it was refused. A copy that was held up on its way must not
	// start a build once the export has come, since its caller has heard that there will be none.
	request := receiptKey(cmd)
	if refused := m.receipts.Get(request) != nil; refused || !m.exportsJob(op.Owner, op.Job, caller.Tenant) {
		if !refused {
			m.keepReceipt(request, &stored.Receipt{})
		}
		return record{}, crossTenant(op.Owner, "job", op.Job, caller.Tenant)
	}
	if r := m.checkBacklog(op.Owner, op.Job); r != nil {
		return record{}, r
	}
	row := &stored.Run{Job: op.Job, Cause: stored.Cause_CAUSE_TRIGGER, Origin: origin}
	return m.enqueueRun(op.Owner, row, m.upstreamOf(caller, op.Upstream), op.Parameters), nil
}

// upstreamOf returns the run that a caller names as its own. A tenant cannot speak for another's
// runs, so naming one gives no link.
func (m *Machine) upstreamOf(caller *stored.Caller, id string) record {
	return m.runOf(id, caller.Tenant)
}

func (m *Machine) checkBacklog(tenant, job string) *pb.Refusal {
	const retry = 5 * time.Second
	switch {
	case m.jobs.Get(jobKey(tenant, job)).GetPending() >= limits.PendingOfJob:
		return refusal.Throttled(retry, "job %s has reached its limit of %d runs that wait for a cell", job, limits.PendingOfJob)
	case m.pendingUsage.Get(tenant).GetClaims() >= limits.PendingOfTenant:
		return refusal.Throttled(retry, "tenant %s has reached its limit of %d runs that wait for a cell", tenant, limits.PendingOfTenant)
	}
	return nil
}

// enqueueRun records a run for its home slot to claim. One that must not start is recorded too, as
// failed, so that the reason can be seen.
func (m *Machine) enqueueRun(tenant string, row *stored.Run, upstream record, parameters []*stored.Parameter) record {
	r := m.checkBacklog(tenant, row.Job)
	if upstream.GetDepth() >= limits.Depth {
		r = refusal.Invalid("the chain of triggers that led here has passed its limit of %d links; look for a cycle", limits.Depth)
	}
	if row.State = runPending; r != nil {
		row.State, row.Result, row.Reason, row.Ended = runCompleted, stored.RunResult_RUN_RESULT_TRIGGER_FAILED, reasonOf(r), m.now
	}
	return m.newRecord(tenant, row, upstream, parameters)
}

func reasonOf(r *pb.Refusal) string {
	return limits.OneLine(refusal.Name(r.Code)+": "+r.Message, limits.Text)
}

// withJob returns the caller as it would call from a tenant's job.
func withJob(caller *stored.Caller, tenant, job string) *stored.Caller {
	return &stored.Caller{Tenant: tenant, Job: job, Cell: caller.Cell, Instance: caller.Instance, Generation: caller.Generation}
}

// claimRun expects a cell.
func (m *Machine) claimRun(cmd *stored.Command, op *stored.ClaimRun) (record, *pb.Refusal) {
	caller := cmd.Caller
	run := m.runOf(op.Run, caller.Tenant)
	won := run.GetClaim() == cmd.RequestId && run.Cell == caller.Cell && run.Instance == caller.Instance
	// The winner must learn that it has won whatever has changed since, or no one would end the run.
	if !won {
		// A restored cluster may have forgotten a claim, so it gives none until an operator has looked.
		if r := refusal.First(m.checkPlace(withJob(caller, caller.Tenant, run.GetJob())), m.checkGranting()); r != nil {
			return record{}, r
		}
	}
	switch {
	case !run.recorded():
		return record{}, noSuchRun(op.Run)
	case run.State >= runInterrupted:
		return record{}, refusal.New(pb.Code_CODE_RUN_ENDED, "run %s has ended", op.Run)
	case won:
		return run, nil
	case !run.unclaimed():
		return record{}, refusal.New(pb.Code_CODE_CONFLICT, "run %s has been claimed already", op.Run)
	}
	run = run.edit()
	run.Cell, run.Instance, run.Claim = caller.Cell, caller.Instance, cmd.RequestId
	m.saveRun(run)
	return run, nil
}

func noSuchRun(id string) *pb.Refusal {
	return refusal.New(pb.Code_CODE_NOT_FOUND, "there is no recorded run %s", id)
}

// PendingRuns returns the oldest unclaimed runs whose home slot is the calling cell. If there are
// none, it returns the topics that may change that.
func (v View) PendingRuns(caller *stored.Caller) ([]*pb.Run, []Topic, *pb.Refusal) {
	placement, r := v.m.checkCell(caller)
	if r = refusal.First(r, v.m.checkGranting()); r != nil {
		return nil, nil, r
	}
	var found []record
	topics := []Topic{ObjectsTopic}
	for _, slot := range placement.Tenants {
		if !slot.Standby {
			topics = append(topics, pendingTopic(slot.Name))
			found = append(found, v.m.pendingOfSlot(slot)...)
		}
	}
	if len(found) == 0 {
		return nil, topics, nil
	}
	slices.SortFunc(found, func(a, b record) int { return cmp.Compare(a.Sequence, b.Sequence) })
	var runs []*pb.Run
	for _, run := range found[:min(len(found), pollRuns)] {
		runs = append(runs, v.m.reader(withJob(caller, run.tenant, "")).whole(run))
	}
	return runs, nil, nil
}

func (m *Machine) pendingOfSlot(slot *stored.TenantSlot) (found []record) {
	homes := map[string]uint32{}
	for _, row := range m.pending.Scan(slot.Name+sep, "") {
		if _, known := homes[row.Job]; !known {
			homes[row.Job] = HomeSlot(row.Job, slot.Slots)
		}
		if homes[row.Job] != slot.Slot {
			continue
		}
		if found = append(found, m.runOf(row.Run, slot.Name)); len(found) == pollRuns {
			break
		}
	}
	return found
}
