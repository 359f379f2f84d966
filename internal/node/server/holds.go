package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// renewStep is how much work a renew may do in one turn.
const renewStep = limits.ReadStep / 4

func (s *Server) Renew(ctx context.Context, req *pb.RenewRequest) (*pb.RenewResponse, error) {
	return unary(ctx, s, func(l *leader, reply replyFunc[*pb.RenewResponse]) { l.renew(req, reply) })
}

// renew extends a lease only after a quorum has confirmed this leader. Any later leader is then elected
// after the client sent the renew, and restarts the lease, so the lease never ends before the client expects.
func (l *leader) renew(req *pb.RenewRequest, reply replyFunc[*pb.RenewResponse]) {
	r := limits.CheckTenant(req.Caller)
	if n := len(req.Holds); n == 0 || n > limits.Page {
		r = refusal.Invalid("a renew names %d holds; the limits are 1 and %d", n, limits.Page)
	}
	if r != nil {
		reply(nil, r)
		return
	}
	caller := storedCaller(req.Caller)
	l.startRead(readTerms{caller: caller, urgency: raftstore.Essential, bytes: req.SizeVT()},
		&renewCall{leader: l, req: req, caller: caller, reply: reply})
}

// renewCall is the read that answers a renew.
type renewCall struct {
	leader   *leader
	req      *pb.RenewRequest
	caller   *stored.Caller
	reply    replyFunc[*pb.RenewResponse]
	renewals []*pb.Renewal
}

func (c *renewCall) step(v fsm.View) bool {
	holds := c.req.Holds[len(c.renewals):]
	c.renewals = slices.Grow(c.renewals, len(holds))
	until := v.Work() + renewStep
	for _, hold := range holds {
		if v.Work() >= until {
			return false
		}
		c.renewals = append(c.renewals, c.leader.renewOne(v, c.caller, hold))
	}
	return true
}

func (c *renewCall) finish(r *pb.Refusal) {
	if r != nil {
		c.reply(nil, r)
		return
	}
	c.reply(&pb.RenewResponse{Renewals: c.renewals}, nil)
}

func (l *leader) renewOne(v fsm.View, caller *stored.Caller, hold *pb.Hold) *pb.Renewal {
	if r := refusal.First(limits.CheckRenewed(hold), l.cluster.server.checkCurrent(pb.Code_CODE_LOCK_LOST)); r != nil {
		return &pb.Renewal{Refusal: r}
	}
	renewal := &pb.Renewal{}
	lock, token := storedLock(hold.Lock, &pb.Caller{Tenant: caller.Tenant}), hold.Token
	if hold.Key != "" || hold.Lock.Owner == "" || lock.Kind == stored.LockKind_LOCK_KIND_POOL {
		if claim, meant := v.Locks.Find(named(caller.Tenant, hold)); meant != nil {
			lock, token = meant, claim.Token
			renewal.Hold = &pb.Hold{Lock: publicLock(lock), Run: hold.Run, Token: token}
		}
	}
	standing, r := v.Locks.CheckRenew(caller, lock, hold.Run, token)
	if token == 0 && r.GetCode() == pb.Code_CODE_LOCK_LOST {
		r.Message = fmt.Sprintf("run %s does not hold %s/%s with that key: it is still waiting, or its hold is over",
			hold.Run, lock.Owner, lock.Name)
	}
	if r != nil {
		return &pb.Renewal{Refusal: r}
	}
	// A client counts on a whole lease or on none. Even a refused renew shows that the holder is alive.
	left, length := l.leases.leaseLeft(standing.Claim), ttlOf(standing.Claim)
	if left < length {
		renewal.Refusal, length = atMaxHold(standing.Claim, left), 0
	}
	timer, r := l.leases.extend(standing, length)
	if r != nil {
		return &pb.Renewal{Refusal: cmp.Or(renewal.Refusal, r)}
	}
	timer.Unsent, timer.NeverRenewed, renewal.TtlMs = false, false, uint32(length.Milliseconds())
	return renewal
}

func named(tenant string, hold *pb.Hold) locks.Named {
	return locks.Named{
		Lock: storedLock(hold.Lock, nil), Tenant: tenant, Run: hold.Run,
		Token: hold.Token, RequestID: hold.Key,
	}
}

// peek reads the leader's own state, with no quorum. That is enough to learn the locks of a claim, which never
// change, for a command that is about to be proposed: if the state is stale, that command fails.
func (s *Server) peek(ctx context.Context, caller *pb.Caller, read func(fsm.View)) *pb.Refusal {
	l, r := s.leading()
	if r = refusal.First(limits.CheckCaller(caller), r); r != nil {
		return r
	}
	terms := readTerms{caller: storedCaller(caller), urgency: raftstore.Essential, unconfirmed: true}
	return l.readWith(ctx, terms, func(v fsm.View) *pb.Refusal {
		read(v)
		return nil
	})
}

func (s *Server) Release(ctx context.Context, req *pb.ReleaseRequest) (*pb.ReleaseResponse, error) {
	if r := refusal.First(limits.CheckHold(req.Hold), limits.CheckTenant(req.Caller)); r != nil {
		return nil, refusal.Err(r)
	}
	var claim *stored.Claim
	var meant *stored.LockName
	if r := s.peek(ctx, req.Caller, func(v fsm.View) {
		claim, meant = v.Locks.Find(named(req.Caller.Tenant, req.Hold))
	}); r != nil {
		return nil, refusal.Err(r)
	}
	cmd := keyedCommand(req.Caller, req.Key)
	cmd.Op = &stored.Command_Release{Release: &stored.Release{
		Lock: cmp.Or(meant, storedLock(req.Hold.Lock, req.Caller)), Run: req.Hold.Run, Token: req.Hold.Token,
	}}
	receipt, err := s.submitKeyed(ctx, req, cmd)
	if !receipt.GetChanged() {
		return &pb.ReleaseResponse{}, err
	}
	return &pb.ReleaseResponse{Released: true, Locks: convertAll(claim.GetLocks(), publicLock)}, err
}

func (s *Server) ForceRelease(ctx context.Context, req *pb.ForceReleaseRequest) (*pb.ForceReleaseResponse, error) {
	lock := storedLock(req.Lock, req.Caller)
	r := refusal.First(checkOwnedLock(lock), limits.CheckOptional("holder's tenant", req.HolderTenant, limits.Name))
	if req.Run != "" || req.Token == 0 {
		r = refusal.First(r, checkRun(req.Run))
	}
	if r = refusal.First(r, limits.CheckText("reason", req.Reason)); r != nil {
		return nil, refusal.Err(r)
	}
	command := func(tenant string, token uint64) *stored.Command {
		cmd := keyedCommand(req.Caller, req.Key)
		cmd.Op = &stored.Command_ForceRelease{ForceRelease: &stored.ForceRelease{
			Lock: lock, Run: req.Run, Reason: req.Reason, HolderTenant: tenant, Token: token,
		}}
		return cmd
	}
	cmd := command(req.HolderTenant, req.Token)
	var hold locks.KeyedClaim
	if r := s.peek(ctx, req.Caller, func(v fsm.View) {
		hold, _ = v.Locks.FindToForce(cmd, cmd.GetForceRelease()) // the command gets the refusal
	}); r != nil {
		return nil, refusal.Err(r)
	}
	receipt, err := s.submitKeyed(ctx, req, s.plainer(cmd, command("", 0)))
	response := &pb.ForceReleaseResponse{Token: receipt.GetToken()}
	if hold.GetToken() == response.Token {
		response.Locks = convertAll(hold.GetLocks(), publicLock)
	}
	return response, err
}

func (s *Server) ValidateToken(ctx context.Context, req *pb.ValidateTokenRequest) (*pb.ValidateTokenResponse, error) {
	lock := storedLock(req.Lock, req.Caller)
	if r := checkOwnedLock(lock); r != nil {
		return nil, refusal.Err(r)
	}
	return &pb.ValidateTokenResponse{}, s.read(ctx, req.Caller, func(v fsm.View) *pb.Refusal {
		return refusal.First(v.Locks.CheckToken(storedCaller(req.Caller), lock, req.Token),
			v.Locks.CheckLimit(lock, req.Token, s.cfg.Clock.Now().UnixMicro()), s.checkCurrent(pb.Code_CODE_LOCK_LOST))
	})
}
