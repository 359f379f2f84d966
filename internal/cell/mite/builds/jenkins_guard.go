package builds

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi"
	"github.com/varroa-fleet/recorder/internal/cell/mite/cell"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// A build that another tenant's build has started within Jenkins has gone round the owner's exports. The guard
// stops it, and needs only Jenkins for that. The build's task has it audited, and ends its run as ABORTED.

// maxUnaudited bounds the cancelled queue items that wait for the recorder.
const maxUnaudited = 1000

// intruder names the build of another tenant that has started a job directly, or returns "".
//
// Any other cause beside it clears the build. That is a person's rebuild, which copies the original's causes, or a
// request that Jenkins merged with the intruder's. To stop those would let one tenant abort the builds of another.
func (d *jenkinsDriver) intruder(fullName string, actions jenkinsapi.Actions) string {
	causes, owner := actions.Causes(), d.tenantOf(fullName)
	if len(causes) == 0 || owner == "" {
		return ""
	}
	for _, cause := range causes {
		// A Team's folder is itself in no folder, and so looks like the controller tenant's. To build it is to scan it.
		ownFolder := strings.HasPrefix(cause.UpstreamProject, fullName+"/")
		if tenant := d.tenantOf(cause.UpstreamProject); tenant == "" || tenant == owner || ownFolder {
			return ""
		}
	}
	const room = 300 // in a ref, and in the reason of a cancel
	return fmt.Sprintf("%s #%d", limits.OneLine(causes[0].UpstreamProject, room), causes[0].UpstreamBuild)
}

// tenantOf returns a job's tenant, or "". It goes by the top folder alone, so that a job cannot shed its tenant by
// having a name that the recorder would refuse.
func (d *jenkinsDriver) tenantOf(fullName string) string {
	if fullName == "" {
		return ""
	}
	sibling := "job"
	if folder, _, inFolder := strings.Cut(fullName, "/"); inFolder && limits.CheckJob(folder+"/job") == nil {
		sibling = folder + "/job"
	}
	tenant, _, _ := d.cell.Resolve(sibling)
	return tenant
}

func intrusionReason(intruder string) string {
	return "cross-tenant triggers go through Varroa. Another tenant's build, " + intruder + ", started this one directly"
}

func intrusionRefusal(intruder string) *pb.Refusal {
	return refusal.New(pb.Code_CODE_CROSS_TENANT, "%s", intrusionReason(intruder))
}

// multiTenant reports whether the cell has several tenants. If not, there is nothing to guard.
func (d *jenkinsDriver) multiTenant() bool {
	config, _ := d.cell.Config()
	return len(config.GetPlacement().GetPlacement().GetTenants()) > 1
}

// guardBuilds stops the intruding builds among those that are new since its last round.
func (d *jenkinsDriver) guardBuilds(ctx context.Context, jobs []jenkinsapi.Activity) (problem error) {
	if !d.multiTenant() {
		return nil
	}
	guarded := make(map[string]mark, len(jobs))
	for _, job := range jobs {
		known, err := d.guardJob(ctx, job, d.guarded[job.FullName])
		if guarded[job.FullName] = known; err != nil {
			problem = err
		}
	}
	d.guarded = guarded
	return problem
}

// guardJob takes and returns the newest build up to which none needs another look.
func (d *jenkinsDriver) guardJob(ctx context.Context, job jenkinsapi.Activity, known mark) (mark, error) {
	// At the first look, a job whose newest build has ended is left to the scan, which sees to any older one.
	if known == markOf(job.Last) || known == (mark{}) && !job.Last.Building {
		return markOf(job.Last), nil
	}
	builds, err := d.jenkins.Builds(ctx, job.FullName, known.next(job.Last), scanDepth)
	cleared := true
	for _, b := range builds {
		intruding := d.intruder(job.FullName, b.Actions) != ""
		if intruding {
			err = errors.Join(err, d.stop(ctx, job.FullName, b))
		}
		undecided := len(b.Actions.Causes()) == 0
		if b.Building && (undecided || intruding && !b.Actions.Stopping()) {
			cleared = false
		}
		if cleared {
			known = markOf(b)
		}
	}
	return known, err
}

// intrusion is a queue item that an intruder has made.
type intrusion struct {
	item     jenkinsapi.Item
	intruder string
}

// guardQueue cancels intruding queue items. It looks often, since a quiet period is 5 s by default.
func (d *jenkinsDriver) guardQueue(ctx context.Context, cancelled chan<- intrusion) {
	trouble := complaint{log: d.log, message: "cannot keep other tenants' triggers out of the queue of Jenkins"}
	// open has the items of which it is not yet known how they left the queue.
	open := map[uint64]intrusion{}
	pace.Every(ctx, d.cfg.Poll, func() {
		if !d.multiTenant() || !d.up.Load() {
			return
		}
		queue, problem := d.jenkins.QueueCauses(ctx)
		for _, item := range queue {
			if intruder := d.intruder(item.Task.FullName, item.Actions); intruder != "" {
				open[item.ID] = intrusion{item, intruder}
				if err := d.jenkins.CancelItem(ctx, item.ID); err != nil {
					problem = err
				}
			}
		}
		for id, i := range open {
			left, err := d.followUp(ctx, i, cancelled)
			if left {
				delete(open, id)
			}
			if err != nil {
				problem = err
			}
		}
		trouble.note(ctx, problem)
	})
}

// followUp reports whether an item has left the queue. If it has become a build, the scan has that audited.
func (d *jenkinsDriver) followUp(ctx context.Context, i intrusion, cancelled chan<- intrusion) (left bool, err error) {
	fullName := i.item.Task.FullName
	item, err := d.jenkins.Item(ctx, i.item.ID)
	switch {
	case jenkinsapi.Status(err) == http.StatusNotFound:
		return true, nil
	case err != nil:
		return false, err
	case d.intruder(item.Task.FullName, item.Actions) == "" && !item.Cancelled:
		return true, nil // a rightful request was merged with it
	case item.Cancelled:
		d.log.Warn("cancelled a queue item that another tenant's build had made", "job", fullName, "by", i.intruder)
		select {
		case cancelled <- i:
			return true, nil
		default:
			return true, errors.New("too many cancelled items wait for the recorder, so some are not audited")
		}
	case item.Executable.Number == 0:
		return false, nil
	}
	b, err := d.jenkins.Build(ctx, item.Task.FullName, item.Executable.Number)
	if err == nil {
		err = d.stop(ctx, item.Task.FullName, b)
	}
	return true, err
}

// recordIntrusions gives a run to each queue item that the guard has cancelled.
func (d *jenkinsDriver) recordIntrusions(ctx context.Context, cancelled <-chan intrusion) {
	for {
		select {
		case <-ctx.Done():
			return
		case i := <-cancelled:
			// The item's id and time stand in for those of a build.
			origin := Build{FullName: i.item.Task.FullName, Number: i.item.ID, StartedMs: i.item.InQueueSince}
			var refused *pb.Refusal
			for range pace.Retry(ctx, pace.Fixed(d.cfg.Poll)) {
				attempt, cancel := context.WithTimeout(ctx, cell.CallTimeout)
				_, refused = d.recordAndFollow(attempt, origin, &ref{item: i.item.ID, intruder: i.intruder})
				if cancel(); !passing(refused) {
					break
				}
			}
			if refused != nil {
				d.log.Warn("cannot audit a cancelled queue item", "job", origin.FullName, "error", asError(refused))
			}
		}
	}
}

// audit cancels the run of an intruding build, which writes the audit record. It reports false if ctx has ended.
func (d *jenkinsDriver) audit(ctx context.Context, t *task, intruder string) bool {
	if t.isCancelled() {
		return true
	}
	d.log.Warn("another tenant's build has started a job directly", "run", t.id, "job", t.fullName, "by", intruder)
	request := &pb.CancelRunRequest{Caller: d.cell.Caller(t.tenant, ""), Run: t.id, Reason: intrusionReason(intruder)}
	for range pace.Retry(ctx, pace.Fixed(d.cfg.Poll)) {
		answer, refused := call(ctx, d.cell.Recorder.CancelRun, request)
		if refused == nil {
			t.note(answer.Run)
			return true
		}
		// An upgrade may take days, and the run must not stay open for that.
		if !passing(refused) || refused.Code == pb.Code_CODE_UPGRADE_PENDING {
			d.log.Warn("cannot audit a run; its reason says what happened", "run", t.id, "error", asError(refused))
			return true
		}
	}
	return false
}

// refuseIntruder stops an intruding build that calls the mite, and denies it a run, and so any lock.
func (d *jenkinsDriver) refuseIntruder(ctx context.Context, fullName string, b jenkinsapi.Build) *pb.Refusal {
	intruder := d.intruder(fullName, b.Actions)
	if intruder == "" {
		return nil
	}
	_ = d.stop(ctx, fullName, b) // the guard's next round tries again, and says why not
	return intrusionRefusal(intruder)
}
