package runs

import (
	"cmp"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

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
	if p.work++; len(p.rows) == p.Limit || p.work > limits.ReadStep {
		p.next = cursor
	}
	return p.next == ""
}

// roomIn is room for a page that is one step of reading.
func (p *pager[Row]) roomIn(step *txn.ReadStep, cursor string) bool {
	if step.Over() {
		p.next = cursor
	}
	return p.room(cursor)
}

// newest pages through an index of runs, from the highest sequence down.
func newest[Row any](
	v *View, index state.Table[*stored.Ref], prefix string, page Page, show func(record) (Row, bool),
) ([]Row, string) {
	p, step := pager[Row]{Page: page}, v.tx.BeginRead()
	last := prefix + page.Cursor
	if page.Cursor == "" {
		last += state.Number(v.tx.Counters.Runs)
	}
	for key, ref := range index.ScanBack(prefix, last) {
		if !p.roomIn(&step, key[len(prefix):]) {
			break
		}
		if row, keep := show(v.metered(v.runAt(string(ref.Key)))); keep {
			p.rows = append(p.rows, row)
		}
	}
	return p.rows, p.next
}

// Query narrows a list of runs by each field that is set. A job comes with its owner.
type Query struct {
	Owner, Job string
	State      stored.RunState
	Result     stored.RunResult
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
		wanted := cmp.Or(q.State, run.State) == run.State && cmp.Or(q.Result, run.Result) == run.Result
		if !wanted || !r.mayRead(run.tenant, run.Job) {
			return nil, false
		}
		return v.explained(r.brief(run)), true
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
	p, step, prefix := pager[*pb.Run]{Page: page}, v.tx.BeginRead(), caller.Cell+sep
	for key, ref := range v.runsOfCell.Scan(prefix, prefix+page.Cursor) {
		if !p.roomIn(&step, key[len(prefix):]) {
			break
		}
		run := v.metered(v.runAt(string(ref.Key)))
		p.rows = append(p.rows, v.reader(withJob(caller, run.tenant, "")).brief(run))
	}
	return p.rows, p.next, nil
}

// Jobs returns a page of the jobs of an owner, or of all if it is empty. Its cursor may name a job that the
// caller may not read: see MayShowCursor.
func (v *View) Jobs(caller *stored.Caller, owner string, now time.Time, page Page) ([]*pb.Job, string, *pb.Refusal) {
	r := v.reader(caller)
	if refused := r.checkOwner(owner, ""); refused != nil {
		return nil, "", refused
	}
	p, step := pager[*pb.Job]{Page: page}, v.tx.BeginRead()
	list := func(tenant string) {
		for key, row := range v.jobs.Scan(tenant+sep, page.Cursor) {
			if step.Over() {
				p.next = key
				return
			}
			step.Row(len(key) + row.SizeVT())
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
		switch {
		case step.Over():
			p.next = tenant + sep
		case r.byRole(tenant, "") || len(r.importers(tenant)) > 0:
			list(tenant)
		}
		step.Rows(1)
	}
	return p.rows, p.next, nil
}

// MayShowCursor reports whether a cursor of Jobs names only what the caller may read.
func (v *View) MayShowCursor(caller *stored.Caller, cursor string) bool {
	tenant, job, _ := strings.Cut(cursor, sep)
	return v.reader(caller).mayRead(tenant, job)
}

// CursorAfter returns the cursor of Jobs that goes on after a job.
func CursorAfter(job *pb.Job) string { return jobKey(job.Tenant, job.Name) + sep }

// Job returns a job with its upstream trigger, and a page of the triggers that subscribe to it.
func (v *View) Job(
	caller *stored.Caller, owner, name string, now time.Time, page Page,
) (job *pb.Job, next string, refused *pb.Refusal) {
	r := v.reader(caller)
	if refused := r.checkOwner(owner, name); refused != nil {
		return nil, "", refused
	}
	row := v.jobs.Get(jobKey(owner, name))
	job = r.job(owner, name, row, now)
	// Who subscribes is the producer's business, and is not exported with the job.
	insider := caller.Tenant == "" || caller.Tenant == owner
	p, step, prefix := pager[*pb.Dependency]{Page: page}, v.tx.BeginRead(), jobKey(owner, name)+sep
	for key := range v.subscribers.Keys(prefix, prefix+page.Cursor) {
		if key = key[len(prefix):]; !p.roomIn(&step, key) {
			break
		}
		s := subscriber{Subscription: v.jobs.Get(key).Subscription}
		s.tenant, s.job, _ = strings.Cut(key, sep)
		step.Row(len(prefix) + len(key) + s.SizeVT())
		edge := r.edge(s, s.tenant, s.job, s.SubscriberRun, now)
		if !r.byRole(s.tenant, s.job) && (caller.Cell == "" || !insider) {
			edge.Job = ""
		}
		p.rows = append(p.rows, edge)
	}
	if row == nil && len(p.rows) == 0 && page.Cursor == "" {
		return nil, "", refusal.New(pb.Code_CODE_NOT_FOUND,
			"job %s of tenant %s has had no run, and no trigger names it", name, owner)
	}
	job.Downstream = p.rows
	return job, p.next, nil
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
