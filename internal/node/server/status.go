package server

import (
	"context"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (s *Server) SetStatus(ctx context.Context, req *pb.SetStatusRequest) (*pb.SetStatusResponse, error) {
	var r *pb.Refusal
	if n := len(req.Updates); n > limits.Page || req.SizeVT() > limits.Apply {
		r = refusal.Invalid("%d updates of %d bytes are past the limits of %d and %d MiB",
			n, req.SizeVT(), limits.Page, limits.Apply>>20)
	}
	for _, update := range req.Updates {
		r = refusal.First(r, checkStatusUpdate(update))
	}
	if r != nil {
		return nil, refusal.Err(r)
	}
	cmd := keyedCommand(req.Caller, req.Key)
	cmd.Op = &stored.Command_SetStatus{SetStatus: &stored.SetStatus{Updates: convertAll(req.Updates, storedUpdate)}}
	_, err := s.submitKeyed(ctx, req, cmd)
	return &pb.SetStatusResponse{}, err
}

func storedUpdate(u *pb.StatusUpdate) *stored.StatusUpdate { return twin(&stored.StatusUpdate{}, u) }

func checkStatusUpdate(u *pb.StatusUpdate) *pb.Refusal {
	r := limits.CheckLine("name", u.Name, limits.Name)
	switch {
	case r != nil:
		return r
	case u.Kind != pb.Kind_KIND_VARROA_ROLE && u.Kind != pb.Kind_KIND_VARROA_ROLE_BINDING:
		return refusal.Invalid("only a VarroaRole or a VarroaRoleBinding has a status")
	case u.Status.SizeVT() > limits.Object:
		return refusal.Invalid("the status of %s has %d bytes; the limit is %d KiB",
			u.Name, u.Status.SizeVT(), limits.Object>>10)
	}
	for _, hive := range u.Status.GetFederation() {
		_, known := pb.FederationState_name[int32(hive.State)]
		badTime := hive.LastTransitionTime != nil && !hive.LastTransitionTime.IsValid()
		if !known || badTime {
			return refusal.Invalid("the status of %s has an unknown state or an invalid time", u.Name)
		}
		r = refusal.First(r, limits.CheckLine("hive's cluster", hive.Cluster, limits.Name),
			limits.CheckOptional("hive's reason", hive.Reason, limits.Name))
	}
	return r
}
