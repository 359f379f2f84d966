package builds

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// jenkinsDriver keeps nothing on disk: what it knows of a build is in its run's ref.
type jenkinsDriver struct {
	*Runner
	born time.Time
	// up means that Jenkins answered the latest scan.
	up atomic.Bool
	// scanned has, by job, the newest build up to which all have their runs. It is scanAll's alone.
	scanned map[string]mark
	// guarded has the same for the builds that the guard is done with, and is guardBuilds's alone.
	guarded map[string]mark
	stops   recentStops
}

func newJenkinsDriver(r *Runner) *jenkinsDriver {
	d := &jenkinsDriver{Runner: r, born: time.Now(), scanned: map[string]mark{}}
	d.stops.barred = map[buildKey]time.Time{}
	return d
}

// mark names one build of a job for good.
type mark struct {
	number    uint64
	timestamp int64
}

func markOf(b jenkinsapi.Build) mark { return mark{b.Number, b.Timestamp} }

// next returns the number from which a job's builds may be newer than the mark.
func (m mark) next(last jenkinsapi.Build) uint64 {
	if last.Number <= m.number {
		return 1 // the newest build was deleted, or the job was made anew
	}
	return m.number + 1
}

// ref is where a run's build is to be found. Each part is 0 until it is known.
type ref struct {
	// from is the job's next build number just before the build was asked for.
	from, item uint64
	build      mark
	// intruder names the other tenant's build that started it directly, if one did.
	intruder string
}

const (
	refFormat = "jenkins from=%d item=%d build=%d at=%d"
	// refIntruder comes last, where an older mite does not look.
	refIntruder = " intruder="
)

func (f *ref) String() string {
	text := fmt.Sprintf(refFormat, f.from, f.item, f.build.number, f.build.timestamp)
	if f.intruder != "" {
		text += refIntruder + f.intruder
	}
	return text
}

func parseRef(text string) *ref {
	var f ref
	if _, err := fmt.Sscanf(text, refFormat, &f.from, &f.item, &f.build.number, &f.build.timestamp); err != nil {
		return &ref{}
	}
	_, f.intruder, _ = strings.Cut(text, refIntruder)
	return &f
}

// jenkinsState is the part of a task that others look at, to learn whose a build is.
type jenkinsState struct {
	// ref is nil once the task has given up its search, and may no longer be given a build.
	ref atomic.Pointer[ref]
	// asking is set while Jenkins may have a queue item that ref does not name yet.
	asking atomic.Bool
	// caller is the start time that the build gives when it calls the mite.
	caller atomic.Int64
	// doubt is the error that left it unknown whether the build was queued. It is the task's alone.
	doubt error
	// overSince is when the build was first seen to be over. It is the task's alone.
	overSince time.Time
	holds     buildHolds
}

func (d *jenkinsDriver) obstacle() pb.Obstacle {
	if !d.up.Load() {
		return pb.Obstacle_OBSTACLE_NO_JENKINS
	}
	return pb.Obstacle_OBSTACLE_UNSPECIFIED
}

func (d *jenkinsDriver) close() { d.jenkins.Close() }

func (d *jenkinsDriver) follow(ctx context.Context, t *task) {
	anothers := t.claim == nil && !d.mine(t)
	if t.state() == pb.RunState_RUN_STATE_PENDING && (anothers || !d.start(ctx, t)) {
		return
	}
	t.launch()
	if *t.ref.Load() == (ref{}) {
		d.loseTrack(ctx, t, "its mite restarted with another driver, and cannot learn what became of the build")
		return
	}
	switch f := t.ref.Load(); {
	case f.intruder != "" && !d.audit(ctx, t, f.intruder):
	case f.intruder != "" && f.build.number == 0: // the guard has cancelled it in the queue
		d.complete(ctx, t, pb.RunResult_RUN_RESULT_ABORTED, intrusionReason(f.intruder))
	default:
		d.track(ctx, t)
	}
}

// start asks Jenkins for the build, once, and reports whether there may now be one to follow.
func (d *jenkinsDriver) start(ctx context.Context, t *task) bool {
	t.holds.complete.Store(true)
	for _, ahead := range d.tasks.ofJob(t.fullName) {
		if ahead == t || !await(ctx, ahead.launched) {
			break
		}
	}
	job, refused := d.awaitRoom(ctx, t)
	run := d.own(ctx, t)
	if run == nil || run.State != pb.RunState_RUN_STATE_PENDING {
		return false
	}
	var form url.Values
	if refused == nil {
		form, refused = formOf(run, job)
	}
	if refused != nil {
		if !d.abortIfCancelled(ctx, t) {
			d.failToStart(ctx, t, refused)
		}
		return false
	}
	// A mite that is told to stop here sees the request through, or its outcome would be unknown.
	steady, cancel := lingering(ctx)
	defer cancel()
	asked := &ref{from: job.NextBuildNumber}
	if ctx.Err() != nil || !d.commit(steady, t, &pb.ReportRunRequest{State: pb.RunState_RUN_STATE_QUEUED, Ref: asked.String()}) {
		return false
	}
	t.ref.Store(asked)
	var err error
	for attempt := range pace.Retry(steady, pace.Fixed(d.cfg.Poll)) {
		if attempt > 0 {
			job, refused = d.awaitRoom(steady, t)
		}
		if d.abortIfCancelled(steady, t) {
			return false
		}
		if refused != nil {
			d.failToStart(steady, t, refused)
			return false
		}
		err = d.enqueue(steady, t, job, form)
		if !errors.Is(err, jenkinsapi.ErrNotSent) {
			break
		}
	}
	switch status := jenkinsapi.Status(err); {
	case err == nil:
		d.log.Info("queued a build", "run", t.id, "job", t.fullName, "item", t.ref.Load().item)
		return d.report(steady, t, &pb.ReportRunRequest{State: pb.RunState_RUN_STATE_QUEUED, Ref: t.ref.Load().String()})
	case errors.Is(err, jenkinsapi.ErrNotSent), errors.Is(err, jenkinsapi.ErrVetoed), status/100 == 4:
		d.failToStart(steady, t, refusalOf(t.fullName, err))
		return false
	default:
		d.log.Warn("Jenkins may or may not have queued a build; looking for it", "run", t.id, "job", t.fullName, "error", err)
		if t.doubt = err; status == http.StatusInternalServerError && len(run.Parameters) > 0 {
			t.doubt = fmt.Errorf("%w; it may have refused the value of a parameter, which its log would say", err)
		}
		return true
	}
}

func (d *jenkinsDriver) enqueue(ctx context.Context, t *task, job jenkinsapi.Job, form url.Values) error {
	t.asking.Store(true)
	defer t.asking.Store(false)
	item, err := d.jenkins.Enqueue(ctx, t.fullName, job, form)
	if err == nil {
		t.ref.Store(&ref{from: t.ref.Load().from, item: item})
	}
	return err
}

// absence decides when Jenkins's "not found" is believed: Jenkins must list items both before and after it.
// Asking only afterwards would be fooled by a Jenkins that has come back in between.
type absence struct{ listedBefore bool }

// proven takes the outcome of one look. An error is why Jenkins's word does not count.
func (a *absence) proven(ctx context.Context, jenkins *jenkinsapi.Client, missing bool) (proven bool, err error) {
	before := a.listedBefore
	if missing {
		err = jenkins.Ready(ctx)
	}
	a.listedBefore = missing && err == nil
	return before && a.listedBefore, err
}

// awaitRoom waits until Jenkins answers and would not merge a new build of the job with one that is
// in its queue. The run's id sets builds apart, but only in a job that declares it as a parameter.
func (d *jenkinsDriver) awaitRoom(ctx context.Context, t *task) (jenkinsapi.Job, *pb.Refusal) {
	var absent absence
	fullName := t.fullName
	for range pace.Retry(ctx, &pace.Backoff{First: d.cfg.Poll / 8, Max: d.cfg.Poll}) {
		if t.isCancelled() {
			return jenkinsapi.Job{}, refusal.New(pb.Code_CODE_RUN_ENDED, "the run was cancelled")
		}
		job, err := d.jenkins.Job(ctx, fullName)
		_, misnamed := errors.AsType[*jenkinsapi.NameError](err)
		_, setApart := job.Parameter(jenkinsapi.RunParameter)
		status := jenkinsapi.Status(err)
		unseen, _ := absent.proven(ctx, d.jenkins, status == http.StatusNotFound || status == http.StatusForbidden)
		switch {
		case misnamed, unseen:
			return job, refusalOf(fullName, err)
		case err != nil:
		case job.NextBuildNumber == 0:
			return job, refusal.New(pb.Code_CODE_NOT_FOUND, "in Jenkins, %s is a folder or the like, and not a job", fullName)
		case !job.Buildable:
			return job, refusal.New(pb.Code_CODE_CONFLICT, "the job %s is disabled in Jenkins", fullName)
		case !job.InQueue || setApart:
			return job, nil
		}
	}
	return jenkinsapi.Job{}, refusal.Unavailable("the mite stopped before Jenkins could take the build")
}

func refusalOf(fullName string, err error) *pb.Refusal {
	if misnamed, ok := errors.AsType[*jenkinsapi.NameError](err); ok {
		return refusal.New(pb.Code_CODE_NOT_FOUND, "%v", misnamed)
	}
	code := pb.Code_CODE_UNAVAILABLE
	switch status := jenkinsapi.Status(err); {
	case status == http.StatusNotFound:
		return refusal.New(pb.Code_CODE_NOT_FOUND, "Jenkins has no job %s, or hides it from the mite's user", fullName)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		code = pb.Code_CODE_PERMISSION_DENIED
	case status == http.StatusConflict || errors.Is(err, jenkinsapi.ErrVetoed):
		code = pb.Code_CODE_CONFLICT
	case status/100 == 4:
		code = pb.Code_CODE_INVALID_ARGUMENT
	}
	return refusal.New(code, "job %s: %v", fullName, err)
}
