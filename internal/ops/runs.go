package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// RunQuery selects runs.
type RunQuery struct {
	Tenant string `json:"tenant,omitempty" jsonschema:"only this tenant's runs"`
	Job    string `json:"job,omitempty" jsonschema:"only runs of this job, by its path within the tenant"`
	State  string `json:"state,omitempty" jsonschema:"only runs in this state: pending, queued, running, interrupted or completed"`
	Page
}

// Runs is a page of runs, newest first, without their artifacts and parameters.
type Runs struct {
	Runs []view.Run `json:"runs"`
	More
}

// ListRuns lists recorded runs.
func (o Ops) ListRuns(ctx context.Context, q RunQuery) (list Runs, r *pb.Refusal) {
	state, r := parseState(q.State, "RUN_STATE_", pb.RunState_name)
	if r != nil {
		return list, r
	}
	// The recorder would ask for an owner, which this query does not have.
	if q.Job != "" && q.Tenant == "" && o.caller.Tenant == "" {
		return list, refusal.Invalid("a job's path is unique only within its tenant; give tenant too")
	}
	list.Runs, list.More, r = fill(q.Page, view.NewRun, func(page *pb.Page) ([]*pb.Run, string, error) {
		response, err := o.recorder.ListRuns(ctx, &pb.ListRunsRequest{Caller: o.caller, Page: page, Owner: q.Tenant, Job: q.Job, State: pb.RunState(state)})
		return response.GetRuns(), response.GetNextCursor(), err
	})
	return list, r
}

// RunRef names one run.
type RunRef struct {
	Run string `json:"run" jsonschema:"the run's id"`
}

// GetRun reads a run, with the run that started it and the first that it started.
func (o Ops) GetRun(ctx context.Context, ref RunRef) (view.LinkedRun, *pb.Refusal) {
	response, err := o.recorder.GetRun(ctx, &pb.GetRunRequest{Caller: o.caller, Run: ref.Run})
	if err != nil {
		return view.LinkedRun{}, refusal.From(err)
	}
	return view.NewLinkedRun(response), nil
}

// DownstreamQuery selects the runs that a run started.
type DownstreamQuery struct {
	RunRef
	Page
}

// Downstream is a page of links, newest first.
type Downstream struct {
	Downstream []view.RunLink `json:"downstream"`
	More
}

// ListDownstream lists the runs that a run started.
func (o Ops) ListDownstream(ctx context.Context, q DownstreamQuery) (list Downstream, r *pb.Refusal) {
	list.Downstream, list.More, r = fill(q.Page, view.NewRunLink, func(page *pb.Page) ([]*pb.RunLink, string, error) {
		response, err := o.recorder.ListDownstream(ctx, &pb.ListDownstreamRequest{Caller: o.caller, Page: page, Run: q.Run})
		return response.GetDownstream(), response.GetNextCursor(), err
	})
	return list, r
}

// Trigger asks for a build.
type Trigger struct {
	JobRef
	Parameters map[string]string `json:"parameters,omitempty" jsonschema:"the build's parameters"`
	Key        string            `json:"key,omitempty" jsonschema:"makes the call safe to repeat: the same job and key give the same run"`
	As         string            `json:"as,omitempty" jsonschema:"the tenant to act as, to which the job's owner must export it; the default is the owner"`
}

// TriggerRun asks for a build, and does not wait for it.
func (o Ops) TriggerRun(ctx context.Context, in Trigger) (view.Run, *pb.Refusal) {
	request := &pb.TriggerRunRequest{Caller: proto.CloneOf(o.caller), Key: o.newKey(), Owner: in.Tenant, Job: in.Job, TriggerKey: in.Key}
	request.Caller.Tenant = cmp.Or(in.As, o.caller.Tenant, in.Tenant)
	for _, name := range slices.Sorted(maps.Keys(in.Parameters)) {
		request.Parameters = append(request.Parameters, &pb.Parameter{Name: name, Value: in.Parameters[name]})
	}
	response, err := o.recorder.TriggerRun(ctx, request)
	if err != nil {
		return view.Run{}, refusal.From(err)
	}
	return view.NewRun(response.Run), nil
}

// ArtifactRef names one artifact.
type ArtifactRef struct {
	RunRef
	Path string `json:"path" jsonschema:"the artifact's path"`
}

// Download says where an artifact can be had.
type Download struct {
	view.Artifact
	URL     string    `json:"url" jsonschema:"takes a GET, with no credentials, until it expires"`
	Expires time.Time `json:"expires"`
}

// SignDownload returns a short-lived URL of an artifact.
func (o Ops) SignDownload(ctx context.Context, ref ArtifactRef) (Download, *pb.Refusal) {
	response, err := o.recorder.SignDownload(ctx, &pb.SignDownloadRequest{Caller: o.caller, Run: ref.Run, Path: ref.Path})
	a := response.GetArtifact()
	return Download{view.Artifact{Path: a.GetPath(), Size: a.GetSize(), SHA256: a.GetSha256()}, response.GetUrl(), response.GetExpires().AsTime()}, refusal.From(err)
}

// JobQuery selects jobs.
type JobQuery struct {
	Tenant string `json:"tenant,omitempty" jsonschema:"only this tenant's jobs"`
	Page
}

// Jobs is a page of jobs, by tenant and name, without their downstream dependencies.
type Jobs struct {
	Jobs []view.Job `json:"jobs"`
	More
}

// ListJobs lists the jobs that have had a run or declare a trigger.
func (o Ops) ListJobs(ctx context.Context, q JobQuery) (list Jobs, r *pb.Refusal) {
	list.Jobs, list.More, r = fill(q.Page, view.NewJob, func(page *pb.Page) ([]*pb.Job, string, error) {
		response, err := o.recorder.ListJobs(ctx, &pb.ListJobsRequest{Caller: o.caller, Page: page, Owner: q.Tenant})
		return response.GetJobs(), response.GetNextCursor(), err
	})
	return list, r
}

// JobRef names one job.
type JobRef struct {
	Tenant string `json:"tenant" jsonschema:"the tenant that owns the job"`
	Job    string `json:"job" jsonschema:"the job's path within that tenant"`
}

// GetJob reads a job and its dependencies.
func (o Ops) GetJob(ctx context.Context, ref JobRef) (view.Job, *pb.Refusal) {
	response, err := o.recorder.GetJob(ctx, &pb.GetJobRequest{Caller: o.caller, Owner: ref.Tenant, Job: ref.Job})
	if err != nil {
		return view.Job{}, refusal.From(err)
	}
	return view.NewJob(response.Job), nil
}
