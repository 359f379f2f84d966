package server

import (
	"context"
	"time"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	maxDetached      = 4096
	detachedPatience = 10 * time.Minute
)

func (s *Server) Withdraw(ctx context.Context, req *pb.WithdrawRequest) (*pb.WithdrawResponse, error) {
	if req.Detach {
		return &pb.WithdrawResponse{}, refusal.Err(s.detach(req))
	}
	return unary(ctx, s, func(l *leader, reply replyFunc[*pb.WithdrawResponse]) { l.withdraw(req, reply) })
}

func checkWithdraw(req *pb.WithdrawRequest) *pb.Refusal {
	r := refusal.First(limits.CheckTenant(req.Caller), checkRun(req.Run),
		limits.CheckLine("request id", req.RequestId, limits.Name))
	if req.Lock != nil {
		r = refusal.First(limits.CheckLockOrPool(req.Lock), r)
	}
	return r
}

func (l *leader) withdraw(req *pb.WithdrawRequest, reply replyFunc[*pb.WithdrawResponse]) {
	if r := checkWithdraw(req); r != nil {
		reply(nil, r)
		return
	}
	cmd := &stored.Command{
		Caller:    storedCaller(req.Caller),
		RequestId: req.RequestId,
		Op:        &stored.Command_Withdraw{Withdraw: &stored.Withdraw{Run: req.Run}},
	}
	if req.Lock != nil {
		l.startRead(readTerms{caller: cmd.Caller, urgency: raftstore.Essential},
			&namedWithdrawal{leader: l, req: req, cmd: cmd, reply: reply})
		return
	}
	l.screenAndPropose(cmd, raftstore.Essential, func(result fsm.Result) { reply(result.Withdrawn, result.Refusal) })
}

// namedWithdrawal is the read before a withdrawal that names its lock. It learns what is about to end.
type namedWithdrawal struct {
	leader *leader
	req    *pb.WithdrawRequest
	cmd    *stored.Command
	reply  replyFunc[*pb.WithdrawResponse]

	claim   *stored.Claim
	refused *pb.Refusal
}

func (w *namedWithdrawal) step(v fsm.View) bool {
	hold := &pb.Hold{Lock: w.req.Lock, Run: w.req.Run, Key: w.req.RequestId}
	var meant *stored.LockName
	w.claim, meant = v.Locks.Find(named(w.req.Caller.Tenant, hold))
	w.refused = v.Locks.CheckWithdraw(w.cmd, &locks.Screening{Renewed: w.leader.leases.renewed})
	if w.refused == nil && w.claim != nil && meant == nil {
		w.refused = refusal.Invalid("run %s has used that key for another lock than %s", w.req.Run, w.req.Lock.Name)
	}
	return true
}

func (w *namedWithdrawal) finish(r *pb.Refusal) {
	if r = refusal.First(r, w.refused); r != nil {
		w.reply(nil, r)
		return
	}
	w.leader.propose(w.cmd, raftstore.Essential, func(result fsm.Result) {
		ending := result.Withdrawn.GetEnding()
		if ending == pb.Ending_ENDING_RELEASED || ending == pb.Ending_ENDING_WITHDRAWN {
			result.Withdrawn.Locks, result.Withdrawn.Token = convertAll(w.claim.GetLocks(), publicLock), w.claim.GetToken()
		}
		w.reply(result.Withdrawn, result.Refusal)
	})
}

// detach takes over a withdrawal from a client that cannot wait for a leader. Its acquire may lie
// in some log, to be committed by the next one, and would then block the lock with no holder.
func (s *Server) detach(req *pb.WithdrawRequest) *pb.Refusal {
	if r := checkWithdraw(req); r != nil {
		return r
	}
	done, r := takeShare(s.detached, req.Caller)
	if r != nil {
		return refusal.Unavailable("%s", r.Message) // so that the client tries another node
	}
	attached := &pb.WithdrawRequest{Caller: req.Caller, Run: req.Run, RequestId: req.RequestId, Lock: req.Lock}
	s.running.Go(func() {
		defer done()
		ctx, cancel := context.WithTimeout(s.ctx, detachedPatience)
		defer cancel()
		_, err := s.atLeader(ctx, detachedPatience, pb.RecorderService_Withdraw_FullMethodName, attached,
			func(ctx context.Context, _ any) (any, error) { return s.Withdraw(ctx, attached) })
		if err != nil {
			s.cfg.Logger.Warn("gave up on a client's withdrawal", "tenant", req.Caller.Tenant, "run", req.Run, "error", err)
		}
	})
	return nil
}
