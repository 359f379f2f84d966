package server

import (
	"cmp"
	"context"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (s *Server) InterruptRun(ctx context.Context, req *pb.InterruptRunRequest) (*pb.InterruptRunResponse, error) {
	if r := checkRun(req.Run); r != nil {
		return nil, refusal.Err(r)
	}
	cmd := keyedCommand(req.Caller, req.Key)
	cmd.Op = &stored.Command_InterruptRun{InterruptRun: &stored.InterruptRun{Run: req.Run, MustExist: req.MustExist}}
	receipt, err := s.submitKeyed(ctx, req, cmd)
	return &pb.InterruptRunResponse{Effect: effect(receipt)}, err
}

func (s *Server) EndRun(ctx context.Context, req *pb.EndRunRequest) (*pb.EndRunResponse, error) {
	if r := refusal.First(checkResult(req.Result), checkRun(req.Run)); r != nil {
		return nil, refusal.Err(r)
	}
	cmd := keyedCommand(req.Caller, req.Key)
	cmd.Op = &stored.Command_EndRun{EndRun: &stored.EndRun{
		Run: req.Run, Result: stored.RunResult(req.Result), MustExist: req.MustExist, Force: req.Force,
	}}
	receipt, err := s.submitKeyed(ctx, req, cmd)
	return &pb.EndRunResponse{Effect: effect(receipt)}, cmp.Or(err, checkAllFreed(receipt, "the run has ended"))
}

func checkResult(result pb.RunResult) *pb.Refusal {
	if _, known := pb.RunResult_name[int32(result)]; !known || result == pb.RunResult_RUN_RESULT_UNSPECIFIED {
		return refusal.Invalid("the result must be SUCCESS, UNSTABLE, FAILURE, ABORTED, NOT_BUILT, INTERRUPTED or TRIGGER_FAILED")
	}
	return nil
}

func (s *Server) ConfirmGone(ctx context.Context, req *pb.ConfirmGoneRequest) (*pb.ConfirmGoneResponse, error) {
	if r := refusal.First(
		limits.CheckLine("cell", req.Cell, limits.Name), limits.CheckLine("instance", req.Instance, limits.Name),
	); r != nil {
		return nil, refusal.Err(r)
	}
	cmd := keyedCommand(req.Caller, req.Key)
	cmd.Op = &stored.Command_ConfirmGone{ConfirmGone: &stored.ConfirmGone{
		Cell: req.Cell, Instance: req.Instance, MustExist: req.MustExist, Force: req.Force, KeepHeld: req.KeepHeld,
	}}
	receipt, err := s.submitKeyed(ctx, req, cmd)
	return &pb.ConfirmGoneResponse{Effect: effect(receipt)}, cmp.Or(err, checkAllFreed(receipt, "the instance is fenced"))
}

// checkAllFreed keeps a command from reporting success if it has had to leave some holds.
func checkAllFreed(receipt *stored.Receipt, done string) error {
	if receipt.GetKept() == 0 {
		return nil
	}
	return refusal.Err(refusal.New(pb.Code_CODE_HOLDER_LIVE, "%s, and %d of its holds were freed. But %d more still block "+
		"their locks: they showed a sign of life meanwhile, or the caller may not free them. Run the command again to see why",
		done, receipt.Holds, receipt.Kept))
}

func effect(receipt *stored.Receipt) *pb.Effect {
	return &pb.Effect{
		Tenant: receipt.GetTenant(), Holds: receipt.GetHolds(), Waits: receipt.GetWaits(),
		EarlierResult: pb.RunResult(receipt.GetEarlierResult()),
	}
}
