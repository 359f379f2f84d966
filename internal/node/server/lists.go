package server

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/runs"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (s *Server) ListLocks(ctx context.Context, req *pb.ListLocksRequest) (*pb.ListLocksResponse, error) {
	page, r := parsePage(req.Page)
	if _, known := pb.LockState_name[int32(req.State)]; !known {
		r = refusal.Invalid("the state %d is not one that this recorder knows", req.State)
	}
	if r = refusal.First(
		limits.CheckFilter(req.Owner, req.Name), limits.CheckOptional("text to look for", req.Contains, limits.Path), r,
	); r != nil {
		return nil, refusal.Err(r)
	}
	seen, from := openCursor(page.Cursor)
	var sight *locks.Sight
	var entries []locks.Entry
	var next string
	var revision uint64
	if err := s.read(ctx, req.Caller, func(v fsm.View) (r *pb.Refusal) {
		if sight, r = v.Locks.Sight(storedCaller(req.Caller)); r == nil {
			revision = v.Revision()
			entries, next = v.Locks.List(sight, locks.Query{
				Owner: req.Owner, Name: req.Name, Contains: req.Contains, State: req.State, After: from,
				Limit: page.Limit,
			})
		}
		return r
	}); err != nil {
		return nil, err
	}
	if len(entries) > 0 {
		seen = entries[len(entries)-1].Cursor
	}
	if !sight.All() {
		next = sealCursor(seen, next)
	}
	response := &pb.ListLocksResponse{NextCursor: encodeCursor(next), Revision: revision}
	for _, entry := range entries {
		response.Entries = append(response.Entries, publicEntry(entry))
	}
	return response, nil
}

func publicEntry(entry locks.Entry) *pb.LockEntry {
	lock, claim := &pb.LockName{Owner: entry.Lock.Owner, Name: entry.Lock.Name}, entry.Claim
	if f := entry.Freeze; f != nil {
		return &pb.LockEntry{
			Lock: lock, State: pb.LockState_LOCK_STATE_FROZEN, Note: f.Reason, Since: timestamp(f.Since),
			Until: runs.OptionalTime(f.Until),
		}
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
		Terms:        claim.Terms,
	}
}

// auditWork bounds the rows that one page of the audit log looks at.
const auditWork = 20_000

func (s *Server) ListAudit(ctx context.Context, req *pb.ListAuditRequest) (*pb.ListAuditResponse, error) {
	page, r := parsePage(req.Page)
	rows, start := fsm.View.Audit, "0"
	if req.NewestFirst {
		rows, start = fsm.View.AuditBack, strconv.Itoa(math.MaxInt)
	}
	from, err := strconv.ParseUint(cmp.Or(page.Cursor, start), 10, 64)
	if err != nil {
		r = badCursor()
	}
	if r != nil {
		return nil, refusal.Err(r)
	}
	response := &pb.ListAuditResponse{}
	return response, s.read(ctx, req.Caller, func(v fsm.View) *pb.Refusal {
		rights, work := v.Objects.Rights(storedCaller(req.Caller)), 0
		for id, row := range rows(v, from) {
			if work++; len(response.Entries) == page.Limit || work > auditWork {
				response.NextCursor = encodeCursor(strconv.FormatUint(id, 10))
				break
			}
			if access.MayAudit(rights, row) {
				response.Entries = append(response.Entries, &pb.AuditEntry{
					Id: id, Time: timestamp(row.Time), Action: row.Action, Actor: row.Actor,
					Target: row.Target, Tenant: row.Tenant, Run: row.Run, Token: row.Token, Reason: row.Reason,
				})
			}
		}
		return nil
	})
}

func timestamp(micros int64) *timestamppb.Timestamp { return timestamppb.New(time.UnixMicro(micros)) }
