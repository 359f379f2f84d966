package api

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// handle is a run as pipelines see it. What is not known yet is null.
type handle struct {
	RunID       string     `json:"runId"`
	Tenant      string     `json:"tenant"`
	Job         string     `json:"job"`
	BuildNumber uint64     `json:"buildNumber"`
	State       string     `json:"state"`
	Result      *string    `json:"result"`
	Reason      string     `json:"reason"`
	Summary     string     `json:"summary"`
	StartedAt   *time.Time `json:"startedAt"`
	EndedAt     *time.Time `json:"endedAt"`
	URL         string     `json:"url"`
	Artifacts   []file     `json:"artifacts"`
}

func handleOf(run *pb.Run) handle {
	h := handle{
		RunID: run.Id, Tenant: run.Tenant, Job: run.Job, BuildNumber: run.BuildNumber,
		State:  strings.ToLower(strings.TrimPrefix(run.State.String(), "RUN_STATE_")),
		Reason: run.Reason, Summary: run.Summary, StartedAt: timeOf(run.Started), EndedAt: timeOf(run.Ended),
		URL: run.Url, Artifacts: []file{},
	}
	if run.Result != pb.RunResult_RUN_RESULT_UNSPECIFIED {
		h.Result = new(strings.TrimPrefix(run.Result.String(), "RUN_RESULT_"))
	}
	for _, a := range run.Artifacts {
		h.Artifacts = append(h.Artifacts, fileOf(a))
	}
	return h
}

func timeOf(t *timestamppb.Timestamp) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.AsTime())
}
