package builds

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// scanEvery is the time between two looks at all jobs, in units of Config.Poll.
	scanEvery = 5
	// catchUp bounds how long before the mite's start a build may have ended, and still be recorded.
	// scanDepth bounds how many builds of one job are recorded in one round.
	catchUp   = 24 * time.Hour
	scanDepth = 100
)

func (d *jenkinsDriver) watch(ctx context.Context) {
	var loops sync.WaitGroup
	cancelled := make(chan intrusion, maxUnaudited)
	loops.Go(func() { d.watchJobs(ctx) })
	loops.Go(func() { d.guardQueue(ctx, cancelled) })
	loops.Go(func() { d.recordIntrusions(ctx, cancelled) })
	loops.Go(func() { d.keepHolds(ctx) })
	loops.Wait()
}

// watchJobs finds the builds that Jenkins starts by itself. It never waits for the recorder, so that the guard
// works through an outage of that.
func (d *jenkinsDriver) watchJobs(ctx context.Context) {
	trouble := complaint{log: d.log, message: "cannot list the jobs of Jenkins, so no trigger is taken"}
	unstopped := complaint{log: d.log, message: "cannot stop the builds that other tenants have started"}
	unrecorded := complaint{log: d.log, message: "cannot record a build of Jenkins yet"}
	var scans sync.WaitGroup
	defer scans.Wait()
	var scanning atomic.Bool
	for ctx.Err() == nil {
		// A scan needs a list that is newer than all that the last one has seen.
		scanDue := !scanning.Load()
		jobs, err := d.jenkins.Activity(ctx)
		d.up.Store(err == nil)
		if trouble.note(ctx, err); err != nil {
			pace.Sleep(ctx, d.cfg.Poll)
			continue
		}
		if scanDue {
			scanning.Store(true)
			scans.Go(func() {
				defer scanning.Store(false)
				unrecorded.note(ctx, asError(d.scanAll(ctx, jobs)))
			})
		}
		unstopped.note(ctx, d.guardBuilds(ctx, jobs))
		pace.Sleep(ctx, scanEvery*d.cfg.Poll)
	}
}

// scanAll records the new builds of all jobs. Most never call the mite, and yet lastSuccessful and upstream triggers
// must know of them.
func (d *jenkinsDriver) scanAll(ctx context.Context, jobs []jenkinsapi.Activity) (problem *pb.Refusal) {
	if !await(ctx, d.adopted) {
		return nil
	}
	scanned := make(map[string]mark, len(jobs))
	for _, job := range jobs {
		if d.scanned[job.FullName] != markOf(job.Last) && problem.GetCode() != pb.Code_CODE_UNAVAILABLE {
			problem = refusal.First(d.scan(ctx, job), problem)
		}
		scanned[job.FullName] = d.scanned[job.FullName]
	}
	d.scanned = scanned
	return problem
}

// scan gives a run to each of a job's new builds. It returns only refusals that may pass.
func (d *jenkinsDriver) scan(ctx context.Context, job jenkinsapi.Activity) *pb.Refusal {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	known := d.scanned[job.FullName]
	firstLook := known == mark{}
	if firstLook && !job.Last.Building && job.Last.Ended().Before(d.born.Add(-catchUp)) {
		d.scanned[job.FullName] = markOf(job.Last)
		return nil
	}
	recorded, refused := d.completedBuilds(ctx, job.FullName)
	if passing(refused) {
		return refused
	} else if refused != nil {
		d.scanned[job.FullName] = markOf(job.Last)
		return nil
	}
	// A job's history is not news, and must fire no trigger. But if the job has had runs, what
	// followed them was built while no mite was looking.
	since := d.born
	if firstLook && len(recorded) > 0 {
		newest := slices.MaxFunc(recorded, func(a, b mark) int { return int(a.timestamp - b.timestamp) })
		since = d.born.Add(-min(max(d.born.Sub(time.UnixMilli(newest.timestamp)), 0), catchUp))
	}
	from := known.next(job.Last)
	builds, err := d.jenkins.Builds(ctx, job.FullName, from, scanDepth)
	if err != nil {
		return refusal.New(pb.Code_CODE_NOT_READY, "job %s: %v", job.FullName, err)
	}
	for _, b := range builds {
		history := firstLook && b.Over() && b.Ended().Before(since)
		seen := from == 1 && b.Timestamp <= known.timestamp
		if history || seen || slices.Contains(recorded, markOf(b)) {
			continue
		}
		// A build on a slot that is not its job's home has no run.
		if _, _, refused := d.identify(ctx, job.FullName, b, ""); passing(refused) {
			return refused
		}
	}
	if d.scanned[job.FullName] = markOf(job.Last); len(builds) > 0 {
		d.scanned[job.FullName] = markOf(builds[len(builds)-1])
	}
	return nil
}

// completedBuilds returns the builds of a job's latest completed runs on this cell.
func (d *jenkinsDriver) completedBuilds(ctx context.Context, fullName string) ([]mark, *pb.Refusal) {
	tenant, job, refused := d.cell.Resolve(fullName)
	if refused != nil {
		return nil, refused
	}
	answer, refused := call(ctx, d.cell.Recorder.ListRuns, &pb.ListRunsRequest{
		Caller: d.cell.Caller(tenant, job), Job: job, State: pb.RunState_RUN_STATE_COMPLETED, Page: &pb.Page{Limit: 2 * scanDepth},
	})
	var builds []mark
	for _, run := range answer.GetRuns() {
		if build := parseRef(run.Ref).build; build.number != 0 && run.Cell == d.cell.Name {
			builds = append(builds, build)
		}
	}
	return builds, refused
}

// identify returns the run of a build: that of the trigger that asked for it, or else one of its
// own. The task is nil if the run is over.
func (d *jenkinsDriver) identify(ctx context.Context, fullName string, b jenkinsapi.Build, upstream string) (*pb.Run, *task, *pb.Refusal) {
	for _, t := range d.tasks.ofJob(fullName) {
		for t.asking.Load() {
			if !pace.Sleep(ctx, d.cfg.Poll/50) {
				return nil, nil, refusal.Unavailable("Jenkins has not yet said which run build %d of %s belongs to", b.Number, fullName)
			}
		}
		if t.bind(b) {
			return t.run.Load(), t, nil
		}
	}
	// A run may be open with no task: it was interrupted, or its last report was refused.
	var open *task
	if refused := d.eachOpenRun(ctx, func(run *pb.Run) {
		if t := cmp.Or(d.tasks.get(run.Id), newTask(run, nil)); t.fullName == fullName && t.bind(b) {
			open = t
		}
	}); refused != nil {
		return nil, nil, refused
	} else if open != nil {
		d.tasks.add(open)
		return open.run.Load(), d.tasks.get(open.id), nil
	}
	// Runs go from open to completed, so asking in this order misses none.
	if recorded, refused := d.completedBuilds(ctx, fullName); refused != nil {
		return nil, nil, refused
	} else if slices.Contains(recorded, markOf(b)) {
		return nil, nil, refusal.New(pb.Code_CODE_RUN_ENDED, "the run of build %d of %s has ended", b.Number, fullName)
	}
	project, number := b.Actions.Upstream()
	for _, t := range d.tasks.ofJob(project) {
		if f := t.ref.Load(); f != nil && f.build.number == number {
			upstream = t.id
		}
	}
	run, refused := d.recordAndFollow(ctx,
		Build{FullName: fullName, Number: b.Number, StartedMs: b.Timestamp, URL: b.URL, Upstream: upstream},
		&ref{item: b.QueueID, build: markOf(b), intruder: d.intruder(fullName, b.Actions)})
	return run, d.tasks.get(run.GetId()), refused
}

// recordAndFollow makes a run for a build that has none that is open, and gives it a task.
func (d *jenkinsDriver) recordAndFollow(ctx context.Context, b Build, f *ref) (*pb.Run, *pb.Refusal) {
	run, refused := d.record(ctx, b, f.String())
	if refused == nil && run.State != pb.RunState_RUN_STATE_COMPLETED {
		t := newTask(run, nil)
		t.holds.complete.Store(true)
		d.tasks.add(t)
	}
	return run, refused
}

// runOf takes Jenkins's word for whose a build is, and not the run id that the build gives.
func (d *jenkinsDriver) runOf(ctx context.Context, caller Build) (*pb.Run, *pb.Refusal) {
	for _, t := range d.tasks.ofJob(caller.FullName) {
		if f := t.ref.Load(); f != nil && f.build.number == caller.Number && caller.StartedMs != 0 && t.caller.Load() == caller.StartedMs {
			return t.run.Load(), nil
		}
	}
	if _, _, refused := d.cell.Resolve(caller.FullName); refused != nil && len(d.tasks.ofJob(caller.FullName)) == 0 {
		return nil, refused
	}
	b, refused := d.buildOf(ctx, caller)
	if refused == nil {
		refused = d.refuseIntruder(ctx, caller.FullName, b)
	}
	if refused != nil {
		return nil, refused
	}
	if !await(ctx, d.adopted) {
		return nil, refusal.Unavailable("the mite has not yet heard from the recorder which runs the cell has")
	}
	run, t, refused := d.identify(ctx, caller.FullName, b, caller.Upstream)
	if t == nil {
		return run, refused
	}
	// The Placement may have arrived only since the check above.
	if f := t.ref.Load(); f != nil && f.intruder != "" {
		return nil, intrusionRefusal(f.intruder)
	}
	// The recorder must know the build before it takes a lock: a run without one may be failed.
	if run.State < pb.RunState_RUN_STATE_RUNNING || !d.mine(t) {
		answer, err := d.cell.Recorder.ReportRun(ctx, d.address(t, runningReport(t.ref.Load(), b)))
		if err != nil {
			return nil, refusal.From(err)
		}
		t.note(answer.Run)
	}
	t.caller.Store(caller.StartedMs)
	return t.run.Load(), nil
}

// buildOf checks the job's name first, since under another spelling the build would get a second run.
func (d *jenkinsDriver) buildOf(ctx context.Context, caller Build) (b jenkinsapi.Build, refused *pb.Refusal) {
	for absent := new(absence); ; {
		_, err := d.jenkins.Job(ctx, caller.FullName)
		if _, misnamed := errors.AsType[*jenkinsapi.NameError](err); misnamed {
			return b, refusalOf(caller.FullName, err)
		}
		if err == nil {
			b, err = d.jenkins.Build(ctx, caller.FullName, caller.Number)
		}
		switch gone, doubt := absent.proven(ctx, d.jenkins, jenkinsapi.Status(err) == http.StatusNotFound); {
		case err == nil:
			return b, nil
		case gone:
			return b, refusal.New(pb.Code_CODE_NOT_FOUND, "Jenkins shows the mite's user no build %d of %s", caller.Number, caller.FullName)
		case !absent.listedBefore:
			return b, refusal.Unavailable("cannot ask Jenkins about build %d of %s: %v", caller.Number, caller.FullName, cmp.Or(doubt, err))
		}
	}
}
