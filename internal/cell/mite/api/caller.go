package api

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/mite/builds"
	"github.com/varroa-fleet/recorder/internal/cell/mite/cell"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/limits/share"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	runHeader   = "Varroa-Run"
	buildHeader = "Varroa-Build"

	maxCallers = 10_000
	// warmUp is how long after its start a mite waits for its Placement, rather than refuse.
	warmUp = 3 * time.Second
)

// caller is the run that makes a call.
type caller struct{ run, tenant, job, url string }

// scoped keeps the request ids of two runs apart, however plain they are.
func (w caller) scoped(requestID string) string { return w.run + "/" + requestID }

func (s *server) as(w caller) *pb.Caller { return s.Cell.Caller(w.tenant, w.job) }

// callers remembers whose run a build is, which never changes. It grants nothing: the recorder
// checks each call. But a holder can thus still release once its tenant has left the Placement.
type callers struct {
	mu    sync.Mutex
	known map[builds.Build]caller
}

func (c *callers) find(b builds.Build) (caller, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, ok := c.known[b]
	return w, ok
}

func (c *callers) keep(b builds.Build, w caller) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for other := range c.known {
		if len(c.known) < maxCallers {
			break
		}
		delete(c.known, other)
	}
	c.known[b] = w
}

// identify returns the run that the headers name, unless one of the request's checks has failed.
// From here on the call counts against that run's tenant.
func (s *server) identify(c *call, checks ...*pb.Refusal) (caller, *pb.Refusal) {
	build, r := c.build()
	if r := refusal.First(refusal.First(checks...), r); r != nil {
		return caller{}, r
	}
	if w, ok := s.callers.find(build); ok {
		return w, c.place.chargeTo(share.Tenant(w.tenant))
	}
	if config, changed := s.Cell.Config(); config == nil {
		pace.SleepOrWake(c.ctx, min(warmUp, s.Budgets.Mite/2)-time.Since(s.started), changed)
	}
	var run *pb.Run
	if build.FullName == "" {
		run, r = s.findRun(c.ctx, build.RunID)
	} else {
		run, r = s.RunOf(c.ctx, build)
	}
	if r != nil {
		return caller{}, r
	}
	w := caller{run: run.Id, tenant: run.Tenant, job: run.Job, url: cmp.Or(build.URL, run.Url)}
	s.callers.keep(build, w)
	return w, c.place.chargeTo(share.Tenant(w.tenant))
}

func (c *call) build() (builds.Build, *pb.Refusal) {
	return parseBuild(c.request.Header.Get(runHeader), c.request.Header.Get(buildHeader))
}

func parseBuild(runID, header string) (builds.Build, *pb.Refusal) {
	build := builds.Build{RunID: runID}
	switch {
	case header == "" && runID == "":
		return build, refusal.Invalid("say which build is calling: send VARROA_RUN_ID in the header %s", runHeader)
	case header == "":
		return build, checkRunID(runID)
	}
	values, r := parseQuery("header "+buildHeader, header, "job", "number", "started", "url", "upstream")
	if r != nil {
		return build, r
	}
	build.FullName, build.Upstream = values.Get("job"), values.Get("upstream")
	build.URL = lineOrNothing(values.Get("url"), limits.Text)
	build.Number, _ = strconv.ParseUint(values.Get("number"), 10, 64)
	build.StartedMs, _ = strconv.ParseInt(values.Get("started"), 10, 64)
	if build.Number < 1 || build.Number >= limits.Token || build.StartedMs < 1 || build.StartedMs >= limits.Token {
		return build, refusal.Invalid("the header %s needs the build's number, and in started the milliseconds since 1970", buildHeader)
	}
	return build, refusal.First(
		limits.CheckJob(build.FullName),
		limits.CheckOptional("run id", runID, limits.Name),
		limits.CheckOptional("upstream run id", build.Upstream, limits.Name),
	)
}

// findRun returns a run of this cell. A cell reads only as one of its tenants, so it tries each.
func (s *server) findRun(ctx context.Context, id string) (*pb.Run, *pb.Refusal) {
	config, _ := s.Cell.Config()
	if config == nil {
		return nil, refusal.New(pb.Code_CODE_NOT_READY, "cell %s has no Placement, or has not yet heard of it", s.Cell.Name)
	}
	unknown := refusal.New(pb.Code_CODE_NOT_FOUND, "the header %s names %s, which is not a run of cell %s", runHeader, id, s.Cell.Name)
	for _, slot := range config.Placement.GetPlacement().GetTenants() {
		if slot.Standby {
			continue
		}
		response, err := s.Cell.Recorder.GetRun(ctx, &pb.GetRunRequest{Caller: s.Cell.Caller(slot.Name, ""), Run: id})
		if r := refusal.From(err); r.GetCode() == pb.Code_CODE_NOT_FOUND || r.GetCode() == pb.Code_CODE_CROSS_TENANT {
			continue
		} else if r != nil {
			return nil, r
		}
		run := response.Run
		tenant, job, r := s.Cell.Resolve(cell.FullName(run.Tenant, run.Job))
		if run.Cell != s.Cell.Name || r != nil || tenant != run.Tenant || job != run.Job {
			break
		}
		return run, nil
	}
	return nil, unknown
}
