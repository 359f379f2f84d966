package api

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/mite/builds"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// parameter is a build parameter's value. A number keeps its spelling: 1.10 is a version.
type parameter string

func (p *parameter) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		return json.Unmarshal(data, (*string)(p))
	case '{', '[', 'n':
		return errors.New("the value of a parameter must be a string, a number, true or false")
	}
	*p = parameter(data)
	return nil
}

type buildRequest struct {
	identified
	Tenant string               `json:"tenant,omitempty" jsonschema:"The job's owner. The default is the caller's tenant."`
	Job    string               `json:"job" jsonschema:"The job's path within that tenant."`
	Params map[string]parameter `json:"params,omitempty" jsonschema:"At most 256, of 64 KiB in all. The build gets each value as text."`
	longPoll
}

func (s *server) build(c *call, body *buildRequest) (reply, *pb.Refusal) {
	var parameters []*pb.Parameter
	for _, name := range slices.Sorted(maps.Keys(body.Params)) {
		parameters = append(parameters, &pb.Parameter{Name: name, Value: string(body.Params[name])})
	}
	wait, r := c.runWait(body.WaitMs)
	w, r := s.identify(c, r, checkRequestID(body.RequestID), limits.CheckJob(body.Job), limits.CheckParameters(parameters))
	if r != nil {
		return reply{}, r
	}
	response, r := keyed(s, "", func(key *pb.RequestKey) (*pb.TriggerRunResponse, error) {
		return s.Cell.Recorder.TriggerRun(c.ctx, &pb.TriggerRunRequest{
			Caller: s.as(w), Key: key, Owner: body.Tenant, Job: body.Job, Parameters: parameters,
			TriggerKey: w.scoped(body.RequestID), Upstream: w.run, Awaiting: wait.awaiting(w),
		})
	})
	if r != nil {
		return reply{}, r
	}
	run := response.Run
	if !wait.waits() {
		s.NoteWait(w.run, builds.Wait{Kind: builds.NotForRun, ID: run.Id}, pollPatience)
	}
	// The trigger stands even if this look fails, and the caller should learn its run.
	if later, r := s.awaitRun(c, w, run, wait, s.holdUntil(c, body.WaitMs)); r == nil {
		run = later
	}
	if !over(run) {
		return notYet(view.NewRun(run))
	}
	return done(view.NewRun(run))
}

func over(run *pb.Run) bool { return run.State >= pb.RunState_RUN_STATE_INTERRUPTED }

func (s *server) getRun(c *call, w caller, id string, until time.Time) (*pb.Run, *pb.Refusal) {
	response, err := s.Cell.Recorder.GetRun(c.ctx, &pb.GetRunRequest{Caller: s.as(w), Run: id, ParkMs: parkMs(until)})
	return response.GetRun(), refusal.From(err)
}

func (s *server) refresh(c *call) (reply, *pb.Refusal) {
	query, r := c.query("waitMs")
	var parsed uint64
	if query.Has("waitMs") {
		var err error
		if parsed, err = strconv.ParseUint(query.Get("waitMs"), 10, 32); err != nil {
			r = refusal.Invalid("waitMs takes a whole number of milliseconds")
		}
	}
	id, waitMs := c.request.PathValue("run"), new(uint32(parsed))
	wait, badWait := c.runWait(waitMs)
	w, r := s.identify(c, r, badWait, checkRunID(id))
	if r != nil {
		return reply{}, r
	}
	// A first look, so that no slot is yielded for a run that is over.
	run, r := s.getRun(c, w, id, time.Time{})
	if r == nil {
		run, r = s.awaitRun(c, w, run, wait, s.holdUntil(c, waitMs))
	}
	if r != nil {
		return reply{}, r
	}
	return done(view.NewRun(run))
}

type cancelRequest struct {
	Reason string `json:"reason,omitempty" jsonschema:"One line of at most 512 bytes, for the run and the audit log."`
}

func (s *server) cancel(c *call) (reply, *pb.Refusal) {
	var body cancelRequest
	var r *pb.Refusal
	if c.request.ContentLength != 0 {
		body, r = decodeBody[cancelRequest](c, nil)
	}
	id := c.request.PathValue("run")
	w, r := s.identify(c, r, checkRunID(id), limits.CheckOptional("reason", body.Reason, limits.Note))
	if r != nil {
		return reply{}, r
	}
	response, err := s.Cell.Recorder.CancelRun(c.ctx, &pb.CancelRunRequest{Caller: s.as(w), Run: id, Reason: body.Reason})
	if err != nil {
		return reply{}, refusal.From(err)
	}
	return done(view.NewRun(response.Run))
}

func (s *server) lastSuccessful(c *call) (reply, *pb.Refusal) {
	query, r := c.query("tenant", "job")
	owner, job := query.Get("tenant"), query.Get("job")
	w, r := s.identify(c, r, limits.CheckOptional("tenant", owner, limits.Name), limits.CheckJob(job))
	if r != nil {
		return reply{}, r
	}
	response, err := s.Cell.Recorder.LastSuccessful(c.ctx, &pb.LastSuccessfulRequest{Caller: s.as(w), Owner: owner, Job: job})
	switch {
	case err != nil:
		return reply{}, refusal.From(err)
	case response.Run == nil:
		return done(nil)
	}
	return done(view.NewRun(response.Run))
}
