package server

import (
	"cmp"
	"context"
	"encoding/base64"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/runs"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// leading returns the leader's state. The interceptor has just found some, but it may be gone.
func (s *Server) leading() (*leader, *pb.Refusal) {
	if l := s.leader.Load(); l != nil {
		return l, nil
	}
	return nil, storeRefusal(raftstore.ErrNotLeader)
}

// unary serves a unary call with the handler that sessions use.
func unary[R any](ctx context.Context, s *Server, start func(*leader, replyFunc[R])) (response R, err error) {
	l, r := s.leading()
	if r == nil {
		response, r = wait(ctx, func(reply replyFunc[R]) { start(l, reply) })
	}
	return response, refusal.Err(r)
}

// read checks the caller's form, and runs a confirmed read.
func (s *Server) read(ctx context.Context, caller *pb.Caller, read func(fsm.View) *pb.Refusal) error {
	l, r := s.leading()
	if r = refusal.First(limits.CheckCaller(caller), r); r == nil {
		r = l.read(ctx, storedCaller(caller), read)
	}
	return refusal.Err(r)
}

type keyedRequest interface {
	GetCaller() *pb.Caller
	GetKey() *pb.RequestKey
}

// submitKeyed checks a request's caller and key, and commits its command.
func (s *Server) submitKeyed(ctx context.Context, req keyedRequest, cmd *stored.Command) (*stored.Receipt, error) {
	l, r := s.leading()
	if r = refusal.First(limits.CheckCaller(req.GetCaller()), checkKey(req.GetKey()), r); r != nil {
		return nil, refusal.Err(r)
	}
	result := l.commit(ctx, cmd, raftstore.Essential)
	return result.Receipt, refusal.Err(result.Refusal)
}

func keyedCommand(caller *pb.Caller, key *pb.RequestKey) *stored.Command {
	return &stored.Command{Caller: storedCaller(caller), RequestId: key.GetId(), Stamp: key.GetStamp()}
}

func checkKey(key *pb.RequestKey) *pb.Refusal {
	return limits.CheckLine("request id", key.GetId(), limits.Name)
}

func checkRun(run string) *pb.Refusal { return limits.CheckLine("run id", run, limits.Name) }

// checkOwnedLock checks a lock of a call that need not act as a tenant, and so may lack an owner.
func checkOwnedLock(lock *stored.LockName) *pb.Refusal {
	return checkOwned(pb.LockKind_LOCK_KIND_UNSPECIFIED, lock)
}

// checkOwned is checkOwnedLock for a call that also takes a pool, or a pattern.
func checkOwned(kind pb.LockKind, lock *stored.LockName) *pb.Refusal {
	bare := &pb.LockName{Name: lock.Name, Kind: pb.LockKind(lock.Kind)}
	return refusal.First(limits.CheckLockOr(kind, bare), limits.CheckLine("lock's owner", lock.Owner, limits.Name))
}

func storedCaller(c *pb.Caller) *stored.Caller {
	caller := &stored.Caller{
		Tenant: c.GetTenant(), Cell: c.GetCell(), Instance: c.GetInstance(), Generation: c.GetGeneration(),
		Job: c.GetJob(),
	}
	if id := c.GetIdentity(); id != nil {
		caller.Identity = &stored.Identity{Kind: stored.IdentityKind(id.Kind), Name: id.Name, Groups: id.Groups}
	}
	return caller
}

func storedLock(lock *pb.LockName, caller *pb.Caller) *stored.LockName {
	return &stored.LockName{
		Owner: cmp.Or(lock.GetOwner(), caller.GetTenant()), Name: lock.GetName(), Kind: stored.LockKind(lock.GetKind()),
	}
}

func parsePage(p *pb.Page) (runs.Page, *pb.Refusal) {
	if p.GetLimit() > limits.Page {
		return runs.Page{}, refusal.Invalid("a page of %d rows is past the limit of %d", p.GetLimit(), limits.Page)
	}
	cursor, ok := decodeCursor(p.GetCursor())
	if !ok || len(cursor) > 2*limits.Path {
		return runs.Page{}, badCursor()
	}
	return runs.Page{Limit: int(cmp.Or(p.GetLimit(), limits.Page)), Cursor: cursor}, nil
}

func badCursor() *pb.Refusal { return refusal.Invalid("the cursor is not one that this list returned") }

func encodeCursor(cursor string) string { return base64.RawURLEncoding.EncodeToString([]byte(cursor)) }

func decodeCursor(encoded string) (cursor string, ok bool) {
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	return string(decoded), err == nil
}
