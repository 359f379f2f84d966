package runs

import (
	"time"

	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// runListWork bounds the runs or jobs that one page looks at. They are read from the file one by one.
const runListWork = 2000

// Page selects a page of a list. Cursor is the one that the page before returned.
type Page struct {
	Limit  int
	Cursor string
}

// pager cuts a list into pages, by its rows and by the work that finding them takes.
type pager[Row any] struct {
	Page
	rows []Row
	work int
	// next is the cursor of the first key that found no room.
	next string
}

// room reports whether the page may look at one more key.
func (p *pager[Row]) room(cursor string) bool {
	if p.work++; len(p.rows) == p.Limit || p.work > runListWork {
		p.next = cursor
	}
	return p.next == ""
}

// newest pages through an index of runs, from the highest sequence down.
func newest[Row any](
	v *View, index state.Table[*stored.Ref], prefix string, page Page, show func(record) (Row, bool),
) ([]Row, string) {
	p := pager[Row]{Page: page}
	last := prefix + page.Cursor
	if page.Cursor == "" {
		last += state.Number(v.tx.Counters.Runs)
	}
	for key, ref := range index.ScanBack(prefix, last) {
		if !p.room(key[len(prefix):]) {
			break
		}
		if row, keep := show(v.runAt(string(ref.Key))); keep {
			p.rows = append(p.rows, row)
		}
	}
	return p.rows, p.next
}

// Query narrows a list of runs by each field that is set. A job comes with its owner.
type Query struct {
	Owner, Job string
	State      stored.RunState
}

// List returns a page of runs, newest first, and the cursor of the next.
func (v *View) List(caller *stored.Caller, q Query, page Page) ([]*pb.Run, string, *pb.Refusal) {
	r := v.reader(caller)
	if refused := r.checkOwner(q.Owner, q.Job); refused != nil {
		return nil, "", refused
	}
	index, prefix := v.runsOfFleet, ""
	switch {
	case q.Job != "":
		index, prefix = v.runsOfJob, jobKey(q.Owner, q.Job)+sep
	case q.Owner != "":
		index, prefix = v.runsOfTenant, q.Owner+sep
	}
	runs, next := newest(v, index, prefix, page, func(run record) (*pb.Run, bool) {
		inState := q.State == stored.RunState_RUN_STATE_UNSPECIFIED || run.State == q.State
		if !inState || !r.mayRead(run.tenant, run.Job) {
			return nil, false
		}
		return r.brief(run), true
	})
	return runs, next, nil
}

// Downstream returns a page of the runs that a run started, newest first.
func (v *View) Downstream(caller *stored.Caller, id string, page Page) ([]*pb.RunLink, string, *pb.Refusal) {
	r := v.reader(caller)
	run, refused := r.find(id)
	if refused != nil {
		return nil, "", refused
	}
	links, next := newest(v, v.downstream, run.key()+sep, page, func(run record) (*pb.RunLink, bool) {
		return r.link(run), true
	})
	return links, next, nil
}

// CellRuns returns a page of the runs that the calling cell has yet to complete. Like a report, it
// takes no place.
func (v *View) CellRuns(caller *stored.Caller, page Page) ([]*pb.Run, string, *pb.Refusal) {
	if r := v.objects.CheckNotGone(caller); r != nil {
		return nil, "", r
	}
	p, prefix := pager[*pb.Run]{Page: page}, caller.Cell+sep
	for key, ref := range v.runsOfCell.Scan(prefix, prefix+page.Cursor) {
		if !p.room(key[len(prefix):]) {
			break
		}
		run := v.runAt(string(ref.Key))
		p.rows = append(p.rows, v.reader(withJob(caller, run.tenant, "")).brief(run))
	}
	return p.rows, p.next, nil
}

// Jobs returns a page of the jobs of an owner, or of all if it is empty.
func (v *View) Jobs(caller *stored.Caller, owner string, now time.Time, page Page) ([]*pb.Job, string, *pb.Refusal) {
	r := v.reader(caller)
	if refused := r.checkOwner(owner, ""); refused != nil {
		return nil, "", refused
	}
	p := pager[*pb.Job]{Page: page}
	// A cursor is a key, so only a job that the caller may read can end a page. Telling whether it
	// may takes no further read.
	list := func(tenant string) {
		for key, row := range v.jobs.Scan(tenant+sep, page.Cursor) {
			if job := key[len(tenant+sep):]; r.mayRead(tenant, job) {
				if !p.room(key) {
					return
				}
				p.rows = append(p.rows, r.job(tenant, job, row, now))
			}
		}
	}
	if owner != "" {
		list(owner)
		return p.rows, p.next, nil
	}
	tenant := v.jobs.NextGroup("", page.Cursor, 1)
	for ; tenant != "" && p.next == ""; tenant = v.jobs.NextGroup("", state.Past(tenant), 1) {
		if r.byRole(tenant, "") {
			list(tenant)
		}
	}
	return p.rows, p.next, nil
}

// Job returns a job with both kinds of dependency.
func (v *View) Job(caller *stored.Caller, owner, name string, now time.Time) (*pb.Job, *pb.Refusal) {
	r := v.reader(caller)
	if refused := r.checkOwner(owner, name); refused != nil {
		return nil, refused
	}
	row := v.jobs.Get(jobKey(owner, name))
	job := r.job(owner, name, row, now)
	// Who subscribes is the producer's business, and is not exported with the job.
	insider := caller.Tenant == "" || caller.Tenant == owner
	v.subscribersOf(owner, name, func(s subscriber) bool {
		edge := r.edge(s, s.tenant, s.job, s.SubscriberRun, now)
		if !r.byRole(s.tenant, s.job) && (caller.Cell == "" || !insider) {
			edge.Job = ""
		}
		job.Downstream = append(job.Downstream, edge)
		return len(job.Downstream) < limits.Page
	})
	if row == nil && len(job.Downstream) == 0 {
		return nil, refusal.New(pb.Code_CODE_NOT_FOUND,
			"job %s of tenant %s has had no run, and no trigger names it", name, owner)
	}
	return job, nil
}

func (r reader) job(tenant, name string, row *stored.Job, now time.Time) *pb.Job {
	job := &pb.Job{
		Tenant: tenant, Name: name,
		LastRun: r.optionalLink(row.GetLastRun(), tenant), LastSuccessful: r.optionalLink(row.GetLastSuccess(), tenant),
	}
	if s := row.GetSubscription(); s != nil {
		job.Upstream = []*pb.Dependency{r.edge(subscriber{tenant, name, s}, s.Tenant, s.Job, s.ProducerRun, now)}
	}
	return job
}

// edge shows a trigger with the tenant, the job and the last run of one of its ends.
func (r reader) edge(s subscriber, tenant, job, run string, now time.Time) *pb.Dependency {
	edge := &pb.Dependency{
		Tenant: tenant, Job: job, Result: pb.RunResult(s.Threshold),
		Granted: r.v.objects.ExportsJob(s.Tenant, s.Job, s.tenant),
	}
	if now.Sub(time.UnixMicro(s.Fired)) <= limits.EdgeMemory {
		edge.LastRun = r.optionalLink(run, tenant)
	}
	return edge
}
