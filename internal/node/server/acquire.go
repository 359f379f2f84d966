package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// acquireCall is one copy of an acquire, from its arrival to its answer.
type acquireCall struct {
	leader *leader
	// ctx ends when the caller has gone.
	ctx   context.Context
	cmd   *stored.Command
	reply replyFunc[*pb.AcquireResponse]
	// denied means that the local state has refused the caller.
	denied bool

	// wantsOffer is the request's. offering means that the answer has been held back, so that it applies.
	wantsOffer, offering bool
	// accepts is the token of the offer that the caller has heard of, or 0.
	accepts uint64

	park time.Duration
	// knownPosition is nil unless the caller wants to hear of its position.
	knownPosition *uint32
	timer         *time.Timer
	claim         *stored.Claim
}

func (s *Server) Acquire(ctx context.Context, req *pb.AcquireRequest) (*pb.AcquireResponse, error) {
	return unary(ctx, s, func(l *leader, reply replyFunc[*pb.AcquireResponse]) { l.acquire(ctx, req, reply) })
}

func (l *leader) acquire(ctx context.Context, req *pb.AcquireRequest, reply replyFunc[*pb.AcquireResponse]) {
	ttl := cmp.Or(time.Duration(req.TtlMs)*time.Millisecond, limits.DefaultLease)
	if r := refusal.First(limits.CheckAcquire(req), checkKey(req.Key), limits.CheckLease(ttl)); r != nil {
		reply(nil, r)
		return
	}
	if r := l.cluster.server.checkCurrent(pb.Code_CODE_NOT_READY); r != nil {
		reply(nil, r)
		return
	}
	call := &acquireCall{
		leader:        l,
		ctx:           ctx,
		reply:         reply,
		park:          min(time.Duration(req.ParkMs)*time.Millisecond, limits.Park, ttl/2),
		knownPosition: req.KnownPosition,
		wantsOffer:    req.WantsOffer,
		accepts:       req.Accepts,
		cmd:           keyedCommand(req.Caller, req.Key),
	}
	call.cmd.Op = &stored.Command_Acquire{Acquire: l.storedAcquire(req, ttl)}
	switch {
	case req.Accepts != 0:
		terms := readTerms{caller: call.cmd.Caller, urgency: raftstore.Sustaining, bytes: call.cmd.SizeVT(), unconfirmed: true}
		l.startRead(terms, &acceptance{call: call})
	case req.Queued:
		l.recall(call, raftstore.Sustaining, nil)
	case needsScreen(call.cmd):
		terms := readTerms{caller: call.cmd.Caller, bytes: call.cmd.SizeVT(), unconfirmed: true}
		l.startRead(terms, (*acquireScreen)(call))
	default:
		l.submitOrRecall(call)
	}
}

// acquireScreen is the read that checks an acquire against the local state, which may be stale.
type acquireScreen acquireCall

func (s *acquireScreen) step(v fsm.View) bool {
	s.denied = v.Screen(s.cmd, nil) != nil
	return true
}

func (s *acquireScreen) finish(r *pb.Refusal) {
	switch call := (*acquireCall)(s); {
	case r != nil:
		call.unconfirmed(r)
	case s.denied:
		s.leader.recall(call, raftstore.Ordinary, nil)
	default:
		s.leader.submitOrRecall(call)
	}
}

// acceptance is the read that turns an offer into a grant that was sent. It needs no quorum, because it promises
// nothing new: the grant is committed, the caller counts its lease from the copy that got the offer, and only
// the leader of one term would ever free the lock as unsent. Any other case takes a confirmed read.
type acceptance struct {
	call     *acquireCall
	answered bool
}

func (a *acceptance) step(v fsm.View) bool {
	result, _ := v.Recall(a.call.cmd)
	if a.answered = result.Standing.Claim.GetToken() == a.call.accepts; a.answered {
		a.call.leader.leases.answer(v, a.call, result)
	}
	return true
}

func (a *acceptance) finish(r *pb.Refusal) {
	switch {
	case r != nil:
		a.call.unconfirmed(r)
	case !a.answered:
		a.call.leader.recall(a.call, raftstore.Sustaining, nil)
	}
}

// submitOrRecall proposes an acquire. A copy of a known one is no new work: it needs no write, and is never
// throttled. So a refusal takes a read, in the payer's lane.
func (l *leader) submitOrRecall(call *acquireCall) {
	if r := l.submit(call); r != nil {
		l.recall(call, raftstore.Ordinary, r)
	}
}

// storedAcquire turns a checked request into its command, with the leader's quotas.
func (p *Policy) storedAcquire(req *pb.AcquireRequest, ttl time.Duration) *stored.Acquire {
	return &stored.Acquire{
		Locks:        storedLocks(req),
		Run:          req.Run,
		TtlMs:        uint32(ttl.Milliseconds()),
		FreeOnExpiry: req.FreeOnExpiry,
		NoQueue:      req.NoQueue,
		MaxWaiters:   p.MaxWaiters,
		MaxClaims:    p.MaxClaims,
		Shared:       req.Shared,
		Limit:        req.Limit,
		Priority:     req.Priority,
		Note:         req.Note,
		Terms:        withUser(req.Terms, req.Caller.Identity),
		Within: convertAll(req.Within, func(hold *pb.Hold) *stored.Enclosing {
			return &stored.Enclosing{Lock: storedLock(hold.Lock, req.Caller), Run: hold.Run, Token: hold.Token}
		}),
	}
}

// withUser has the terms name the verified user, and no one else. It changes them in place.
func withUser(terms *pb.Terms, id *pb.Identity) *pb.Terms {
	if id.GetKind() == pb.IdentityKind_IDENTITY_KIND_USER {
		terms = cmp.Or(terms, &pb.Terms{})
		terms.Holder = cmp.Or(terms.Holder, &pb.HolderDetails{})
		terms.Holder.User = id.Name
	} else if holder := terms.GetHolder(); holder != nil {
		holder.User = ""
	}
	return terms
}

// storedLocks returns each lock of an acquire once.
func storedLocks(req *pb.AcquireRequest) []*stored.LockName {
	locks := []*stored.LockName{storedLock(req.Lock, req.Caller)}
	for _, also := range req.Also {
		lock := storedLock(also, req.Caller)
		same := func(l *stored.LockName) bool { return l.Owner == lock.Owner && l.Name == lock.Name }
		if !slices.ContainsFunc(locks, same) {
			locks = append(locks, lock)
		}
	}
	return locks
}

// submit proposes an acquire whose caller may act as its tenant, unless new work is being turned away.
func (l *leader) submit(call *acquireCall) *pb.Refusal {
	if r := l.checkRoom(); r != nil {
		return r
	}
	if r := l.rates.take(call.cmd.Caller.Tenant); r != nil {
		return r
	}
	return l.tryPropose(call.cmd, raftstore.Ordinary, func(result fsm.Result) {
		if result.Refusal != nil {
			call.reply(nil, result.Refusal)
			return
		}
		l.Machine.Exclusive(func(v fsm.View) {
			// Later entries may have granted or ended the claim, and the result is then out of date.
			timer := l.leases.timers.Get(string(result.Standing.Key))
			// A chore may also have yet to end a hold whose run is over, which only a recall would notice.
			suspect := v.Chores() > 0 && result.Standing.Claim.Token != 0 && !result.Standing.Reentered
			if timer != nil && timer.Token == result.Standing.Claim.Token && !suspect && !result.Standing.Copy {
				l.leases.answer(v, call, result)
			} else {
				l.leases.recall(v, call)
			}
		})
	})
}

// recall answers a call from a confirmed read. A request that is allowed and new gets the refusal ifNew, or with nil
// is proposed.
func (l *leader) recall(call *acquireCall, urgency raftstore.Urgency, ifNew *pb.Refusal) {
	terms := readTerms{caller: call.cmd.Caller, urgency: urgency, bytes: call.cmd.SizeVT()}
	l.startRead(terms, &acquireRecall{call: call, ifNew: ifNew})
}

type acquireRecall struct {
	call  *acquireCall
	ifNew *pb.Refusal
	known bool
}

func (a *acquireRecall) step(v fsm.View) bool {
	var result fsm.Result
	if result, a.known = v.Recall(a.call.cmd); a.known {
		a.call.leader.leases.answer(v, a.call, result)
	}
	return true
}

func (a *acquireRecall) finish(r *pb.Refusal) {
	switch {
	case r != nil:
		a.call.unconfirmed(r)
	case a.known:
	case a.ifNew != nil:
		a.call.reply(nil, a.ifNew)
	default:
		if r := a.call.leader.submit(a.call); r != nil {
			a.call.reply(nil, r)
		}
	}
}

// unconfirmed refuses a call that may be a copy of a request that has succeeded.
func (c *acquireCall) unconfirmed(r *pb.Refusal) {
	if r.Code == pb.Code_CODE_THROTTLED {
		// THROTTLED would say that the request has left nothing behind, which is not known.
		r = refusal.Unavailable("%s", r.Message)
	}
	c.reply(nil, r)
}
