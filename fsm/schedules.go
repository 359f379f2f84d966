package fsm

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// exportSchedules replaces a cell's upstream triggers. One whose job has its home elsewhere is left
// as it is, so that a job that moves has no gap until its new home exports.
func (m *Machine) exportSchedules(caller *stored.Caller, op *stored.ExportSchedules) (*stored.Receipt, *pb.Refusal) {
	if _, r := m.checkCell(caller); r != nil {
		return nil, r
	}
	receipt, declared := &stored.Receipt{}, map[string]bool{}
	for _, s := range op.Schedules {
		key := jobKey(s.Tenant, s.Job)
		declared[key] = true
		if m.checkPlace(withJob(caller, s.Tenant, s.Job)) != nil {
			continue
		}
		receipt.Live++
		next := &stored.Subscription{Tenant: s.UpstreamTenant, Job: s.UpstreamJob}
		old := m.jobs.Get(key).GetSubscription()
		if old.GetTenant() == next.Tenant && old.GetJob() == next.Job {
			next = proto.CloneOf(old)
		}
		if next.Threshold, next.Cell = s.Threshold, caller.Cell; !proto.Equal(old, next) {
			m.subscribe(key, next)
		}
	}
	m.dropSchedules(caller.Cell, declared)
	return receipt, nil
}

// dropSchedules removes the triggers that a cell exported, but for those of the jobs to keep.
func (m *Machine) dropSchedules(cell string, keep map[string]bool) {
	var dropped []string
	for key := range m.schedulesOfCell.Scan(cell+sep, "") {
		if job := key[len(cell+sep):]; !keep[job] {
			dropped = append(dropped, job)
		}
	}
	for _, job := range dropped {
		m.subscribe(job, nil)
	}
}

// placementChanged follows the change or the deletion of a Placement. A waiter that has lost its
// place is refused when it next asks, or when its turn comes.
func (m *Machine) placementChanged(cell string) {
	if m.placements.Get(cell) == nil {
		m.dropSchedules(cell, nil)
	}
}

// subscribe sets a job's trigger, or with nil removes it.
func (m *Machine) subscribe(key string, next *stored.Subscription) {
	m.editJob(key, func(job *stored.Job) {
		if old := job.Subscription; old != nil {
			m.subscribers.Delete(jobKey(old.Tenant, old.Job) + sep + key)
			m.schedulesOfCell.Delete(old.Cell + sep + key)
		}
		if job.Subscription = next; next != nil {
			m.subscribers.Put(jobKey(next.Tenant, next.Job)+sep+key, &stored.Ref{})
			m.schedulesOfCell.Put(next.Cell+sep+key, &stored.Ref{})
		}
	})
}

// subscriber is a job that declares a trigger.
type subscriber struct {
	tenant, job string
	*stored.Subscription
}

func (m *Machine) subscribersOf(tenant, job string, yield func(subscriber) bool) {
	prefix := jobKey(tenant, job) + sep
	for key := range m.subscribers.Scan(prefix, "") {
		key = key[len(prefix):]
		tenant, job, _ := strings.Cut(key, sep)
		if !yield(subscriber{tenant, job, m.jobs.Get(key).Subscription}) {
			return
		}
	}
}

// fire starts the subscribers of a run that has just completed, which it does only once.
func (m *Machine) fire(producer record) {
	m.subscribersOf(producer.tenant, producer.Job, func(s subscriber) bool {
		// The results from SUCCESS to FAILURE are numbered from better to worse, and the rest follow.
		if producer.Result > s.Threshold || !m.exportsJob(producer.tenant, producer.Job, s.tenant) {
			return true
		}
		run := m.enqueueRun(s.tenant, &stored.Run{Job: s.job, Cause: stored.Cause_CAUSE_UPSTREAM}, producer, nil)
		m.editJob(jobKey(s.tenant, s.job), func(job *stored.Job) {
			job.Subscription.Fired, job.Subscription.ProducerRun, job.Subscription.SubscriberRun = m.now, producer.id, run.id
		})
		return true
	})
}
