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
	if req.Name != "" {
		r = refusal.First(limits.CheckLockName(req.Name), r)
	}
	if r = refusal.First(r, limits.CheckOptional("owner", req.Owner, limits.Name)); r != nil {
		return nil, refusal.Err(r)
	}
	var entries []fsm.LockEntry
	var next string
	err := s.read(ctx, req.Caller, func(v fsm.View) (r *pb.Refusal) {
		entries, next, r = v.Locks(fsm.LockQuery{Caller: storedCaller(req.Caller), Owner: req.Owner, Name: req.Name, After: page.cursor, Limit: page.limit})
		return r
	})
	response := &pb.ListLocksResponse{NextCursor: encodeCursor(next)}
	for _, entry := range entries {
		response.Entries = append(response.Entries, publicEntry(entry))
	}
	return response, err
}

func publicEntry(entry fsm.LockEntry) *pb.LockEntry {
	claim := entry.Claim
	return &pb.LockEntry{
		Lock:         &pb.LockName{Owner: entry.Lock.Owner, Name: entry.Lock.Name},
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
