package server

import (
	"context"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (s *Server) SetValue(ctx context.Context, req *pb.SetValueRequest) (*pb.SetValueResponse, error) {
	l, r := s.leading()
	r = refusal.First(limits.CheckSetValue(req), checkKey(req.Key), r, s.checkCurrent(pb.Code_CODE_LOCK_LOST))
	if r != nil {
		return nil, refusal.Err(r)
	}
	cmd := keyedCommand(req.Caller, req.Key)
	cmd.Op = &stored.Command_SetValue{SetValue: &stored.SetValue{
		Lock: storedLock(req.Lock, req.Caller), Token: req.Token, Value: req.Value,
	}}
	return &pb.SetValueResponse{}, refusal.Err(l.commit(ctx, cmd, raftstore.Ordinary).Refusal)
}

func (s *Server) GetValue(ctx context.Context, req *pb.GetValueRequest) (*pb.GetValueResponse, error) {
	lock := storedLock(req.Lock, req.Caller)
	if r := checkOwnedLock(lock); r != nil {
		return nil, refusal.Err(r)
	}
	response := &pb.GetValueResponse{ClusterId: s.cfg.Store.Cluster()}
	return response, s.read(ctx, req.Caller, func(v fsm.View) (r *pb.Refusal) {
		var value *stored.Value
		if value, response.LeaderToken, r = v.Locks.Value(storedCaller(req.Caller), lock); value != nil {
			response.Value = publicValue(lock, value)
			response.Value.Value = value.Text
		}
		response.Revision = v.Revision()
		return refusal.First(r, s.checkCurrent(pb.Code_CODE_NOT_READY))
	})
}

// publicValue leaves out the text.
func publicValue(lock *stored.LockName, value *stored.Value) *pb.LockValue {
	return &pb.LockValue{
		Lock: publicLock(lock), Token: value.Token, Tenant: value.Tenant, Updated: timestamp(value.Updated),
		Size: uint32(len(value.Text)),
	}
}

func (s *Server) ListValues(ctx context.Context, req *pb.ListValuesRequest) (*pb.ListValuesResponse, error) {
	page, r := parsePage(req.Page)
	if r = refusal.First(limits.CheckFilter(req.Owner, ""), r); r != nil {
		return nil, refusal.Err(r)
	}
	response := &pb.ListValuesResponse{}
	next, err := s.readInSight(ctx, req.Caller, page.Cursor, func(v fsm.View, sight *locks.Sight, from string) (string, string) {
		values, next := v.Locks.Values(sight, locks.Query{Owner: req.Owner, After: from, Limit: page.Limit})
		var last string
		for _, value := range values {
			response.Values, last = append(response.Values, publicValue(value.Lock, value.Value)), value.Cursor
		}
		return last, next
	})
	response.NextCursor = next
	return response, err
}
