package server

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varroa-fleet/recorder/internal/fsm"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// ListLocks implements the gRPC method.
func (s *Server) ListLocks(ctx context.Context, req *pb.ListLocksRequest) (*pb.ListLocksResponse, error) {
	page, r := parsePage(req.Page)
	if r = refusal.First(limits.CheckFilter(req.Owner, req.Name), r); r != nil {
		return nil, refusal.Err(r)
	}
	var entries []fsm.LockEntry
	var next string
	var revision uint64
	err := s.read(ctx, req.Caller, func(v fsm.View) (r *pb.Refusal) {
		revision = v.Revision()
		entries, next, r = v.Locks(fsm.LockQuery{Caller: storedCaller(req.Caller), Owner: req.Owner, Name: req.Name, After: page.cursor, Limit: page.limit})
		return r
	})
	response := &pb.ListLocksResponse{NextCursor: encodeCursor(next), Revision: revision}
	for _, entry := range entries {
		response.Entries = append(response.Entries, publicEntry(entry))
	}
	return response, err
}

func publicEntry(entry fsm.LockEntry) *pb.LockEntry {
	lock, claim := &pb.LockName{Owner: entry.Lock.Owner, Name: entry.Lock.Name}, entry.Claim
	if f := entry.Freeze; f != nil {
		return &pb.LockEntry{Lock: lock, State: pb.LockState_LOCK_STATE_FROZEN, Note: f.Reason, Since: timestamp(f.Since), Until: optionalTimestamp(f.Until)}
	}
	return &pb.LockEntry{
		Lock:         lock,
		State:        pb.LockState(claim.State),
		Tenant:       claim.Caller.Tenant,
		Run:          claim.Run,
		Token:        claim.Token,
		Position:     entry.Position,
		Cell:         claim.Caller.Cell,
		Instance:     claim.Caller.Instance,
		Job:          claim.Caller.Job,
		TtlMs:        claim.TtlMs,
		FreeOnExpiry: claim.FreeOnExpiry,
		Since:        timestamp(claim.Since),
		Shared:       claim.Shared,
		Limit:        claim.Limit,
		Priority:     claim.Priority,
		Note:         claim.Note,
	}
}

// ListAudit implements the gRPC method.
func (s *Server) ListAudit(ctx context.Context, req *pb.ListAuditRequest) (*pb.ListAuditResponse, error) {
	page, r := parsePage(req.Page)
	from, err := strconv.ParseUint(cmp.Or(page.cursor, "0"), 10, 64)
	if err != nil {
		r = badCursor()
	}
	if r = refusal.First(checkAdmin(req.Caller, "read the audit log"), r); r != nil {
		return nil, refusal.Err(r)
	}
	response := &pb.ListAuditResponse{}
	return response, s.read(ctx, req.Caller, func(v fsm.View) *pb.Refusal {
		for id, row := range v.Audit(from) {
			if len(response.Entries) == page.limit {
				response.NextCursor = encodeCursor(strconv.FormatUint(id, 10))
				break
			}
			response.Entries = append(response.Entries, &pb.AuditEntry{
				Id: id, Time: timestamp(row.Time), Action: row.Action, Actor: row.Actor,
				Target: row.Target, Tenant: row.Tenant, Run: row.Run, Token: row.Token, Reason: row.Reason,
			})
		}
		return nil
	})
}

func timestamp(micros int64) *timestamppb.Timestamp { return timestamppb.New(time.UnixMicro(micros)) }

func optionalTimestamp(micros int64) *timestamppb.Timestamp {
	if micros == 0 {
		return nil
	}
	return timestamp(micros)
}
