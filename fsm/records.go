package fsm

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
)

const (
	runPending     = stored.RunState_RUN_STATE_PENDING
	runRunning     = stored.RunState_RUN_STATE_RUNNING
	runInterrupted = stored.RunState_RUN_STATE_INTERRUPTED
	runCompleted   = stored.RunState_RUN_STATE_COMPLETED
)

// record is a run's row with the parts of its key. The row is nil if there is none.
type record struct {
	id, tenant string
	*stored.Run
}

func runKey(run, tenant string) string { return run + sep + tenant }

func (r record) key() string { return runKey(r.id, r.tenant) }

// recorded tells the run of a job from one that is only known to have ended.
func (r record) recorded() bool { return r.GetJob() != "" }

func (r record) unclaimed() bool { return r.GetState() == runPending && r.Cell == "" }

// edit returns a copy to change and save.
func (r record) edit() record {
	if r.Run == nil {
		return record{r.id, r.tenant, &stored.Run{}}
	}
	return record{r.id, r.tenant, proto.CloneOf(r.Run)}
}

func (m *Machine) runOf(id, tenant string) record {
	return record{id, tenant, m.runs.Get(runKey(id, tenant))}
}

func (m *Machine) runAt(key string) record {
	id, tenant, _ := strings.Cut(key, sep)
	return m.runOf(id, tenant)
}

// findRecord returns the one recorded run of an id, whatever its tenant.
func (m *Machine) findRecord(id string) record {
	for key, row := range m.runs.Scan(id+sep, "") {
		if row.Job != "" {
			return record{id, key[len(id+sep):], row}
		}
	}
	return record{id: id}
}

// newRecord numbers a run of a job, links it and saves it. The caller has filled in the rest.
func (m *Machine) newRecord(tenant string, row *stored.Run, upstream record, parameters []*stored.Parameter) record {
	m.counters.Runs++
	run := record{m.newRunID(), tenant, row}
	run.Sequence, run.Created = m.counters.Runs, m.now
	if upstream.recorded() {
		run.Upstream, run.Depth = upstream.key(), upstream.Depth+1
	}
	m.editJob(jobKey(tenant, run.Job), func(job *stored.Job) {
		job.LastNumber++
		job.LastRun, run.Number = run.id, job.LastNumber
	})
	ref := &stored.Ref{Key: []byte(run.key())}
	m.eachIndex(run, func(index state.Table[*stored.Ref], key string) { index.Insert(key, ref) })
	if len(parameters) > 0 {
		m.runFiles.Insert(run.key(), &stored.RunFiles{Parameters: parameters})
	}
	m.saveRun(run)
	return run
}

// newRunID makes a UUIDv7 that every replica agrees on. Its 12 bits after the time hold the low
// bits of the sequence, and the rest come from a hash.
func (m *Machine) newRunID() string {
	for salt := 0; ; salt++ {
		b := sha256.Sum256(fmt.Append(nil, m.counters.Runs, m.counters.Token, m.index, m.now, salt))
		binary.BigEndian.PutUint64(b[:], uint64(max(m.now, 0)/1000)<<16|0x7000|m.counters.Runs&0xFFF)
		b[8] = b[8]&0x3F | 0x80
		id := fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
		// Callers choose the ids of unrecorded runs, and may have chosen this one.
		if !hasPrefix(m.runs, id+sep) && !hasPrefix(m.claims, id+sep) {
			return id
		}
	}
}

func hasPrefix[R state.Row](table state.Table[R], prefix string) bool {
	for range table.Scan(prefix, "") {
		return true
	}
	return false
}

// eachIndex visits the entries that a recorded run has from its birth to its deletion.
func (m *Machine) eachIndex(run record, visit func(index state.Table[*stored.Ref], key string)) {
	sequence := number(run.Sequence)
	visit(m.runsOfFleet, sequence)
	visit(m.runsOfTenant, run.tenant+sep+sequence)
	visit(m.runsOfJob, jobKey(run.tenant, run.Job)+sep+sequence)
	if run.Upstream != "" {
		visit(m.downstream, run.Upstream+sep+sequence)
	}
	if len(run.Origin) > 0 {
		visit(m.origins, string(run.Origin))
	}
}

// saveRun stores a new row, and brings along the indexes that depend on its state.
func (m *Machine) saveRun(run record) {
	m.unfile(m.runAt(run.key()))
	run.Changed = m.now
	m.runs.Put(run.key(), run.Run)
	m.aging.Put(agingKey(m.now, agingRun, run.key()), &stored.Ref{})
	if key := run.cellKey(); key != "" {
		m.runsOfCell.Put(key, &stored.Ref{Key: []byte(run.key())})
	}
	if run.unclaimed() {
		m.pending.Put(run.tenant+sep+number(run.Sequence), &stored.Pending{Run: run.id, Job: run.Job})
		m.countPending(run, 1)
		m.announce(pendingTopic(run.tenant))
	}
	if run.State >= runInterrupted {
		m.announce(runTopic(run.key()))
	}
}

// unfile undoes what saveRun put in indexes.
func (m *Machine) unfile(run record) {
	if run.Run == nil {
		return
	}
	m.aging.Delete(agingKey(run.Changed, agingRun, run.key()))
	if key := run.cellKey(); key != "" {
		m.runsOfCell.Delete(key)
	}
	if run.unclaimed() {
		m.pending.Delete(run.tenant + sep + number(run.Sequence))
		m.countPending(run, -1)
	}
}

// cellKey returns the run's key in runsOfCell, or "" if it does not belong there.
func (r record) cellKey() string {
	if r.Cell == "" || r.State == runCompleted {
		return ""
	}
	mark := markActive
	if r.State == runInterrupted {
		mark = markInterrupted
	}
	return instanceKey(r.Cell, r.Instance) + sep + mark + number(r.Sequence)
}

func (m *Machine) countPending(run record, change int32) {
	m.editJob(jobKey(run.tenant, run.Job), func(job *stored.Job) { job.Pending += uint32(change) })
	if count := m.pendingUsage.Get(run.tenant).GetClaims() + uint32(change); count > 0 {
		m.pendingUsage.Put(run.tenant, &stored.Usage{Claims: count})
	} else {
		m.pendingUsage.Delete(run.tenant)
	}
}

// editJob changes a job's row, which exists only while it has something to say.
func (m *Machine) editJob(key string, change func(*stored.Job)) {
	job := &stored.Job{}
	if old := m.jobs.Get(key); old != nil {
		job = proto.CloneOf(old)
	}
	if change(job); job.LastNumber == 0 && job.Subscription == nil {
		m.jobs.Delete(key)
	} else {
		m.jobs.Put(key, job)
	}
}

// retireRun deletes a run that is past its retention. A job's last success stays until there is a
// newer one, because its absence would say that the job has never succeeded.
func (m *Machine) retireRun(run record) {
	if run.recorded() && m.jobs.Get(jobKey(run.tenant, run.Job)).LastSuccess == run.id {
		m.saveRun(run.edit())
		return
	}
	m.unfile(run)
	m.runs.Delete(run.key())
	if run.recorded() {
		m.runFiles.Delete(run.key())
		m.eachIndex(run, state.Table[*stored.Ref].Delete)
	}
}
