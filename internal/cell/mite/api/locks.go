package api

import (
	"cmp"
	"context"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// defaultLease outlasts the 5 minutes for which a block may go on unconfirmed.
	defaultLease = 6 * time.Minute
	// leastAssumedLease is those 5 minutes, and the time that a watchdog may take to notice their end.
	leastAssumedLease = 5*time.Minute + 30*time.Second
	retryPause        = 250 * time.Millisecond
)

type lockName struct {
	Name   string `json:"name" jsonschema:"The bare name, with no slash."`
	Tenant string `json:"tenant,omitempty" jsonschema:"The owner. The default is the caller's tenant."`
}

type hold struct {
	lockName
	Token uint64 `json:"token" jsonschema:"The fencing token, below 2^53."`
}

func (h hold) of(w caller) *pb.Hold {
	return &pb.Hold{Lock: &pb.LockName{Owner: h.Tenant, Name: h.Name}, Run: w.run, Token: h.Token}
}

type lockRequest struct {
	Name   string `json:"name,omitempty" jsonschema:"The bare name, with no slash. Give either this or pool."`
	Tenant string `json:"tenant,omitempty" jsonschema:"The owner of the lock or the pool. The default is the caller's tenant."`
	poolRequest
	identified
	Also         []lockName `json:"also,omitempty" jsonschema:"Up to 15 more locks, granted together. Their tenant defaults to the first's."`
	Shared       bool       `json:"shared,omitempty" jsonschema:"Hold it together with other shared holders."`
	Limit        uint32     `json:"limit,omitempty" jsonschema:"Hold it as one of at most this many, up to 1000."`
	Priority     int32      `json:"priority,omitempty" jsonschema:"A higher priority passes the waiters of a lower one."`
	Note         string     `json:"note,omitempty" jsonschema:"One line for people, of at most 512 bytes."`
	Within       []hold     `json:"within,omitempty" jsonschema:"Up to 64 holds that this one runs inside, for re-entry and deadlock checks."`
	NoQueue      bool       `json:"noQueue,omitempty" jsonschema:"Answer TIMEOUT instead of waiting."`
	FreeOnExpiry bool       `json:"freeOnExpiry,omitempty" jsonschema:"Free the lock if the lease lapses, instead of leaving it releasing."`
	LeaseMs      uint32     `json:"leaseMs,omitempty" jsonschema:"Of the wait and of the hold: 1 s to 24 h. The default is 6 minutes."`
	MaxHold      *string    `json:"maxHold,omitempty" jsonschema:"No renew extends the hold past this: 90s, 30m, 2d, or a number of seconds. The owner's policy may set less."`
	longPoll
}

type held struct {
	State string `json:"state" enum:"held"`
	hold
	Hold      hold       `json:"hold" jsonschema:"What to renew, and to list in within: the first lock that no enclosing hold had."`
	LeaseMs   uint32     `json:"leaseMs" jsonschema:"Less than was asked for if maxHold leaves no more. It is then the last lease."`
	Reentered bool       `json:"reentered" jsonschema:"The holds in within already had all the locks."`
	Members   []member   `json:"members" jsonschema:"What the pool has granted, or else those of the named locks that are in a pool."`
	Until     *time.Time `json:"until,omitempty" jsonschema:"The limit that maxHold sets, by the recorder's clock."`
}

type waiting struct {
	State    string `json:"state" enum:"waiting"`
	Position uint32 `json:"position" jsonschema:"From 1, or 0 while the recorder answers NOT_READY or THROTTLED."`
	Reason   string `json:"reason" jsonschema:"What is in the way."`
}

// acquire takes a lock, or keeps the request's place in the queue. It withdraws nothing itself,
// even when a refusal says that the claim remains: the caller may be at work under it.
func (s *server) acquire(c *call, body *lockRequest) (answer reply, r *pb.Refusal) {
	until := s.holdUntil(c, body.WaitMs)
	retrying, cancel := context.WithDeadline(c.ctx, until)
	defer cancel()
	backoff := pace.Fixed(retryPause)
	for range pace.Retry(retrying, backoff) {
		answer, r = s.askForLock(c, body, until)
		busy := r.GetCode() == pb.Code_CODE_NOT_READY || r.GetCode() == pb.Code_CODE_THROTTLED
		if body.NoQueue || !busy {
			return answer, r
		}
		backoff.AtLeast(time.Duration(r.RetryAfterMs) * time.Millisecond)
	}
	return notYet(waiting{State: "waiting", Reason: refusal.Name(r.Code) + ": " + r.Message})
}

func (s *server) askForLock(c *call, body *lockRequest, until time.Time) (reply, *pb.Refusal) {
	maxHoldMs, badMaxHold := parseMaxHold(body.MaxHold)
	w, r := s.identify(c, body.checkTarget(), badMaxHold, checkRequestID(body.RequestID))
	if r != nil {
		return reply{}, r
	}
	owner := cmp.Or(body.Tenant, w.tenant)
	req := &pb.AcquireRequest{
		Caller:       s.as(w),
		Lock:         &pb.LockName{Owner: owner, Name: body.Name},
		Run:          w.run,
		TtlMs:        cmp.Or(body.LeaseMs, uint32(defaultLease.Milliseconds())),
		FreeOnExpiry: body.FreeOnExpiry,
		NoQueue:      body.NoQueue,
		Shared:       body.Shared,
		Limit:        body.Limit,
		Priority:     body.Priority,
		Note:         body.Note,
		Terms:        &pb.Terms{Holder: s.holderDetails(c, w), MaxHoldMs: maxHoldMs},
		WantsOffer:   true,
		// The mite cannot tell a first request from a repeat, and most are repeats. A new request
		// pays one read for this, and each repeat is spared a write.
		Queued: true,
	}
	body.addPoolTo(req)
	for _, also := range body.Also {
		req.Also = append(req.Also, &pb.LockName{Owner: cmp.Or(also.Tenant, owner), Name: also.Name})
	}
	for _, outer := range body.Within {
		req.Within = append(req.Within, outer.of(w))
	}
	if r := limits.CheckAcquire(req); r != nil {
		return reply{}, r
	}
	answer, r := keyed(s, body.RequestID, func(key *pb.RequestKey) (*pb.AcquireResponse, error) {
		req.Key, req.ParkMs = key, parkMs(until)
		answer, err := s.Cell.Recorder.Acquire(c.ctx, req)
		if answer.GetOffer() == 0 {
			return answer, err
		}
		// If the build has hung up or the mite is cut off, this never arrives, and the grant lapses by itself.
		req.Accepts, req.ParkMs = answer.Offer, 0
		return s.Cell.Recorder.Acquire(c.ctx, req)
	})
	s.noteLockWait(w, body.RequestID, r == nil && answer.State != pb.LockState_LOCK_STATE_HELD)
	switch {
	case r != nil:
		return reply{}, r
	case answer.State != pb.LockState_LOCK_STATE_HELD:
		return notYet(waiting{State: "waiting", Position: answer.Position, Reason: answer.Blocker})
	}
	if r := checkAssumedLease(c, body, answer); r != nil {
		return reply{}, r
	}
	return s.granted(c, req, answer)
}

func (s *server) granted(c *call, req *pb.AcquireRequest, answer *pb.AcquireResponse) (reply, *pb.Refusal) {
	lock, r := s.claimed(c, req, answer)
	if r != nil {
		return reply{}, r
	}
	if !answer.Reentered {
		s.Granted(&pb.Hold{Lock: lock, Run: req.Run, Token: answer.Token})
	}
	grant := held{
		State: "held", hold: hold{lockName{req.Lock.Name, req.Lock.Owner}, answer.Token},
		Hold:    hold{lockName{lock.Name, lock.Owner}, answer.Token},
		LeaseMs: answer.TtlMs, Reentered: answer.Reentered, Members: view.Each(answer.Members, newMember),
	}
	if asksForPool(req) {
		grant.hold = grant.Hold
	}
	if answer.Until != nil {
		grant.Until = new(answer.Until.AsTime())
	}
	return done(grant)
}

// claimed returns a lock under which the new hold can be renewed. That is not the first one asked
// for if an enclosing hold already has it, and only the recorder knows all that those have.
func (s *server) claimed(c *call, req *pb.AcquireRequest, answer *pb.AcquireResponse) (*pb.LockName, *pb.Refusal) {
	if asksForPool(req) {
		return firstMember(req, answer)
	}
	if answer.Reentered || len(req.Within) == 0 || len(req.Also) == 0 {
		return req.Lock, nil
	}
	var holds []*pb.Hold
	for _, lock := range append([]*pb.LockName{req.Lock}, req.Also...) {
		holds = append(holds, &pb.Hold{Lock: lock, Run: req.Run, Token: answer.Token})
	}
	response, err := s.Cell.Recorder.Renew(c.ctx, &pb.RenewRequest{Caller: req.Caller, Holds: holds})
	if err != nil {
		return nil, refusal.From(err)
	}
	for i, renewal := range response.Renewals {
		if stillHeld(renewal.Refusal) {
			return holds[i].Lock, nil
		}
	}
	return nil, response.Renewals[0].Refusal
}

type renewed struct {
	LeaseMs uint32 `json:"leaseMs"`
}

func (s *server) renew(c *call, body *hold) (reply, *pb.Refusal) {
	w, r := s.identify(c, limits.CheckLockName(body.Name))
	if r != nil {
		return reply{}, r
	}
	leaseMs, r := s.renewHold(c, w, body.of(w))
	if r != nil {
		return reply{}, r
	}
	return done(renewed{leaseMs})
}

func (s *server) renewHold(c *call, w caller, hold *pb.Hold) (leaseMs uint32, r *pb.Refusal) {
	response, err := s.Cell.Recorder.Renew(c.ctx, &pb.RenewRequest{Caller: s.as(w), Holds: []*pb.Hold{hold}})
	if err != nil {
		return 0, refusal.From(err)
	}
	return response.Renewals[0].TtlMs, response.Renewals[0].Refusal
}
