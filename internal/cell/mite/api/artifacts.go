package api

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/artifact"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	maxCopies = 64
	// copyPatience is how long a copy goes on, or its outcome is kept, with no one asking for it.
	copyPatience = time.Minute
)

type file view.Artifact

func (f file) artifact() *pb.Artifact {
	return &pb.Artifact{Path: f.Path, Size: f.Size, Sha256: f.SHA256}
}

type download struct {
	file
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expiresAt"`
}

func (s *server) signDownload(c *call) (reply, *pb.Refusal) {
	query, r := c.query("path")
	run, path := c.request.PathValue("run"), query.Get("path")
	w, r := s.identify(c, r, checkRunID(run), limits.CheckArtifactPath(path))
	if r != nil {
		return reply{}, r
	}
	signed, err := s.Cell.Recorder.SignDownload(c.ctx, &pb.SignDownloadRequest{Caller: s.as(w), Run: run, Path: path})
	if err != nil {
		return reply{}, refusal.From(err)
	}
	return done(download{file(view.NewArtifact(signed.Artifact)), signed.Url, signed.Expires.AsTime()})
}

type copyRequest struct {
	Path   string `json:"path" jsonschema:"The artifact's path in its run."`
	Dir    string `json:"dir" jsonschema:"An absolute folder that the copy cannot leave."`
	Target string `json:"target,omitempty" jsonschema:"A file or a folder within dir. The default is the artifact's path."`
	longPoll
}

type copying struct {
	State string `json:"state" enum:"copying"`
}

type copied struct {
	State string `json:"state" enum:"copied"`
	Path  string `json:"path" jsonschema:"The copy's absolute path."`
}

// copyArtifact copies in the background, because a large file takes longer than a reply may.
func (s *server) copyArtifact(c *call, body *copyRequest) (reply, *pb.Refusal) {
	run := c.request.PathValue("run")
	w, r := s.identify(c, s.checkCopy(body), checkRunID(run), limits.CheckArtifactPath(body.Path))
	if r != nil {
		return reply{}, r
	}
	order := copyOrder{by: w.run, run: run, path: body.Path, dir: body.Dir, target: body.Target}
	job := s.copies.find(order)
	if job == nil {
		req := &pb.SignDownloadRequest{Caller: s.as(w), Run: run, Path: body.Path}
		signed, err := s.Cell.Recorder.SignDownload(c.ctx, req)
		if err != nil {
			return reply{}, refusal.From(err)
		}
		if job, r = s.copies.start(s.life, order, signed); r != nil {
			return reply{}, r
		}
	}
	pace.SleepOrWake(c.ctx, time.Until(s.holdUntil(c, body.WaitMs)), job.ended)
	select {
	case <-job.ended:
		s.copies.forget(order, job)
		return job.outcome()
	default:
		return notYet(copying{State: "copying"})
	}
}

func (s *server) checkCopy(body *copyRequest) *pb.Refusal {
	switch {
	case !s.SharesFiles:
		return refusal.New(pb.Code_CODE_NOT_CONFIGURED, "the mite writes files only with --driver exec; GET /v1/runs/{run}/artifact gives a URL to fetch")
	case !filepath.IsAbs(body.Dir):
		return refusal.Invalid("dir must be the absolute path of a folder, such as the job's $PWD")
	}
	return refusal.First(limits.CheckLine("dir", body.Dir, 4*limits.Path), limits.CheckOptional("target", body.Target, 4*limits.Path))
}

// copyOrder is all that tells one copy from another, so a repeat needs no request id.
type copyOrder struct{ by, run, path, dir, target string }

type copyJob struct {
	stop      context.CancelFunc
	abandoned *time.Timer
	ended     chan struct{}
	path      string
	err       error
}

func (j *copyJob) outcome() (reply, *pb.Refusal) {
	refused, isRefused := errors.AsType[*artifact.RefusedError](j.err)
	switch {
	case j.err == nil:
		return done(copied{State: "copied", Path: j.path})
	case isRefused:
		return reply{}, refused.Refusal
	case errors.Is(j.err, artifact.ErrTarget):
		return reply{}, refusal.Invalid("%v", j.err)
	case errors.Is(j.err, artifact.ErrChanged):
		return reply{}, refusal.New(pb.Code_CODE_INTERNAL, "%v", j.err)
	}
	return reply{}, refusal.Unavailable("%v", j.err)
}

type copies struct {
	mu   sync.Mutex
	jobs map[copyOrder]*copyJob
}

func (c *copies) find(order copyOrder) *copyJob {
	c.mu.Lock()
	defer c.mu.Unlock()
	job := c.jobs[order]
	if job != nil {
		job.abandoned.Reset(copyPatience)
	}
	return job
}

func (c *copies) start(ctx context.Context, order copyOrder, signed *pb.SignDownloadResponse) (*copyJob, *pb.Refusal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.jobs[order] != nil:
		return c.jobs[order], nil
	case len(c.jobs) >= maxCopies:
		return nil, refusal.Throttled(time.Second, "the mite has reached its limit of %d copies at one time", maxCopies)
	}
	ctx, stop := context.WithCancel(ctx)
	job := &copyJob{stop: stop, ended: make(chan struct{})}
	job.abandoned = time.AfterFunc(copyPatience, func() { c.forget(order, job) })
	c.jobs[order] = job
	go func() {
		defer close(job.ended)
		job.path, job.err = artifact.Copy(ctx, signed.Url, signed.Artifact, order.dir, order.target)
	}()
	return job, nil
}

func (c *copies) forget(order copyOrder, job *copyJob) {
	c.mu.Lock()
	defer c.mu.Unlock()
	job.abandoned.Stop()
	job.stop()
	if c.jobs[order] == job {
		delete(c.jobs, order)
	}
}
