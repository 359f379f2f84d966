package server

import (
	"context"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (s *Server) CancelRun(ctx context.Context, req *pb.CancelRunRequest) (*pb.CancelRunResponse, error) {
	if r := refusal.First(
		limits.CheckCaller(req.Caller), checkRun(req.Run), limits.CheckOptional("reason", req.Reason, limits.Note),
	); r != nil {
		return nil, refusal.Err(r)
	}
	op := &stored.CancelRun{Run: req.Run, Reason: req.Reason}
	cmd := &stored.Command{Caller: storedCaller(req.Caller), Op: &stored.Command_CancelRun{CancelRun: op}}
	// It ends work, so it is served while new runs are turned away.
	run, err := s.writeRun(ctx, cmd, raftstore.Essential)
	return &pb.CancelRunResponse{Run: run}, err
}

func (s *Server) PollCancels(ctx context.Context, req *pb.PollCancelsRequest) (*pb.PollCancelsResponse, error) {
	page, r := parsePage(&pb.Page{Cursor: req.Cursor})
	if r = refusal.First(checkCellCaller(req.Caller), r); r != nil {
		return nil, refusal.Err(r)
	}
	response := &pb.PollCancelsResponse{}
	return response, s.poll(ctx, req.Caller, req.ParkMs, func(v fsm.View) (topics []txn.Topic, r *pb.Refusal) {
		var next string
		response.Runs, next, topics, r = v.Runs.Cancelled(storedCaller(req.Caller), page.Cursor)
		response.Cursor = encodeCursor(next)
		return topics, r
	})
}
