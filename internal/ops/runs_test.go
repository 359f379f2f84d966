package ops

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// unfiltered lists runs as a node of format 1 does, whatever result is asked for.
type unfiltered struct{ pb.RecorderServiceClient }

func (unfiltered) ListRuns(context.Context, *pb.ListRunsRequest, ...grpc.CallOption) (*pb.ListRunsResponse, error) {
	return &pb.ListRunsResponse{Runs: []*pb.Run{
		{Id: "open"}, {Id: "red", Result: pb.RunResult_RUN_RESULT_FAILURE}, {Id: "green", Result: pb.RunResult_RUN_RESULT_SUCCESS},
	}}, nil
}

func TestResultFiltersTheAnswerOfAnOlderNode(t *testing.T) {
	list, err := Ops{caller: &pb.Caller{}, recorder: unfiltered{}}.ListRuns(t.Context(), RunQuery{Result: "failure"})
	if err != nil || len(list.Runs) != 1 || list.Runs[0].RunID != "red" {
		t.Errorf("got %+v and %v", list.Runs, err)
	}
}

// unreadable accepts the cancel of a build that stops at some time, and refuses to show it until another.
type unreadable struct {
	pb.RecorderServiceClient
	code              pb.Code
	stopped, readable time.Time
}

func (u unreadable) run() *pb.Run {
	if time.Now().Before(u.stopped) {
		return &pb.Run{State: pb.RunState_RUN_STATE_RUNNING, Cancellation: &pb.Cancellation{}}
	}
	return &pb.Run{State: pb.RunState_RUN_STATE_COMPLETED, Result: pb.RunResult_RUN_RESULT_ABORTED, Cancellation: &pb.Cancellation{}}
}

func (u unreadable) CancelRun(context.Context, *pb.CancelRunRequest, ...grpc.CallOption) (*pb.CancelRunResponse, error) {
	return &pb.CancelRunResponse{Run: u.run()}, nil
}

func (u unreadable) GetRun(context.Context, *pb.GetRunRequest, ...grpc.CallOption) (*pb.GetRunResponse, error) {
	if time.Now().Before(u.readable) {
		return nil, refused(refusal.New(u.code, "not now"))
	}
	return &pb.GetRunResponse{Run: u.run()}, nil
}

func TestCancelStandsWhenItsEndCannotBeRead(t *testing.T) {
	for name, c := range map[string]struct {
		code     pb.Code
		lasts    time.Duration
		stopping string // empty if the end is seen
	}{
		"a short outage":     {pb.Code_CODE_UNAVAILABLE, 10 * time.Second, ""},
		"a long outage":      {pb.Code_CODE_UNAVAILABLE, time.Hour, "could not be seen: UNAVAILABLE"},
		"no right to read":   {pb.Code_CODE_PERMISSION_DENIED, time.Hour, ""},
		"a withdrawn export": {pb.Code_CODE_CROSS_TENANT, time.Hour, ""},
		"no tenant's right":  {pb.Code_CODE_NOT_FOUND, time.Hour, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			o := Ops{recorder: unreadable{code: c.code, stopped: time.Now().Add(5 * time.Second), readable: time.Now().Add(c.lasts)}}
			got, err := o.CancelRun(t.Context(), Cancel{RunRef{"r"}, CancelTerms{Wait: 30}})
			if err != nil || got.EndedByCancel() != (c.stopping == "") || !strings.Contains(got.Stopping, c.stopping) {
				t.Errorf("%s: got %+v and %v", name, got, err)
			}
		})
	}
}
