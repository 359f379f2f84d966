package server

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	busyRetry     = 50 * time.Millisecond
	pruneInterval = time.Minute
	thawInterval  = 200 * time.Millisecond
)

// leader is all that this node knows only as the leader of one term. None of it outlives the term.
type leader struct {
	*Config
	term       *raftstore.Leadership[fsm.Result]
	leases     *leaseManager
	heartbeats *heartbeats
	rates      *rates
	payers     *payers
	turns      *turns
	polls      *polls
	absences   absences
	chores     chores
	sets       setLocks
	cluster    *clusterService
	gate       atomic.Pointer[formatGate]

	// clocksAgree means that the last survey of this term could set the clock.
	clocksAgree atomic.Bool
	vetWarnings rate.Sometimes
}

// lead serves one term.
func (s *Server) lead(term *raftstore.Leadership[fsm.Result]) {
	ctx := term.Context()
	l := &leader{Config: &s.cfg, term: term, rates: newRates(s.cfg.TenantRate), cluster: &clusterService{server: s}}
	term.SetMeter(raftstore.Meter[fsm.Result]{
		Budget: int(cmp.Or(l.EntryBudget, limits.Budget)),
		Read:   func(r *fsm.Result) (int, bool) { return r.Cost, r.Postponed },
		Behind: l.Machine.Behind,
	})
	l.payers, l.turns = newPayers(), newTurns(l.Machine, term.HasLightLane)
	var reading sync.WaitGroup
	reading.Go(l.turns.run)
	defer reading.Wait()
	defer l.turns.close()
	l.gate.Store(&formatGate{current: l.Machine.Format()})
	l.vetWarnings.Interval = 30 * time.Second
	l.leases, l.heartbeats = newLeaseManager(l), newHeartbeats(l)
	l.Machine.Observe(l.leases.observe)
	l.absences.silentAfter, l.absences.replacedAfter = l.InterruptSilentAfter, l.InterruptReplacedAfter
	l.polls = newPolls()
	l.chores.leader, l.chores.waiting = l, map[txn.Payer][]choreCall{}
	l.Machine.Listen(l.polls.announce)
	defer l.Machine.Listen(nil)
	defer l.leases.close()
	defer l.Machine.Observe(nil)

	s.lookOutFirst(ctx)
	l.floorClock()
	// A new or restored cluster has its format before its first call. A failover does not wait for that.
	var opened bool
	if l.Machine.Exclusive(func(v fsm.View) { opened = v.Opened() }); !opened {
		l.survey()
	}
	l.open()
	s.leader.Store(l)
	s.changed.Notify()

	var loops sync.WaitGroup
	loops.Go(func() { term.TendMembers(l.vet, l.noteAdmitted) })
	loops.Go(func() {
		l.survey()
		pace.Every(ctx, surveyInterval, l.survey)
	})
	loops.Go(func() { l.leases.adoptAll(ctx) })
	loops.Go(l.chores.adoptAll)
	loops.Go(func() { l.heartbeats.adoptAll(ctx) })
	loops.Go(func() { pace.Every(ctx, expiryInterval, l.leases.expire) })
	loops.Go(func() { pace.Every(ctx, revokedInterval, l.leases.refuseRevoked) })
	loops.Go(func() { pace.Every(ctx, time.Second, func() { l.heartbeats.expire(time.Now()) }) })
	loops.Go(func() { pace.Every(ctx, time.Second, l.interruptAbsent) })
	loops.Go(func() {
		l.whenDue(pruneInterval, fsm.View.PruneDue, &stored.Command{Op: &stored.Command_Prune{Prune: &stored.Prune{}}})
	})
	loops.Go(func() {
		l.whenDue(thawInterval, fsm.View.ThawDue, &stored.Command{Op: &stored.Command_ThawDue{ThawDue: &stored.ThawDue{}}})
	})
	loops.Go(func() { pace.Every(ctx, time.Second, l.yieldIfShort) })
	loops.Go(func() { pace.Every(ctx, lookoutInterval, l.recordSuccessor) })
	<-ctx.Done()
	s.leader.Store(nil)
	s.changed.Notify()
	loops.Wait()
	l.chores.close()
}

// whenDue commits a command, which does a bounded step, for as long as the state has work for it.
// It waits while the clocks disagree, and while the cluster is paused: a restored node is at first alone with its clock.
func (l *leader) whenDue(interval time.Duration, isDue func(fsm.View, time.Time) bool, cmd *stored.Command) {
	ctx := l.term.Context()
	pace.Every(ctx, interval, func() {
		for {
			var due bool
			l.Machine.Exclusive(func(v fsm.View) { due = l.clocksAgree.Load() && !v.Paused() && isDue(v, l.Clock.Now()) })
			if !due || l.write(ctx, cmd, raftstore.Ordinary).Refusal != nil {
				return
			}
		}
	})
}

// tryPropose queues a command in its payer's lane. Unless it returns a refusal, done gets the result, in which a
// failure to commit is a refusal too.
func (l *leader) tryPropose(cmd *stored.Command, urgency raftstore.Urgency, done func(fsm.Result)) *pb.Refusal {
	data, r := l.encode(cmd)
	if r != nil {
		return r
	}
	queued := urgency
	switch cmd.Op.(type) {
	case *stored.Command_Release, *stored.Command_Withdraw, *stored.Command_Expire, *stored.Command_Tidy:
		// Other tenants may be waiting for the locks that these free.
		queued = raftstore.Pressing
	}
	propose := l.term.Propose
	if idempotent(cmd) {
		propose = l.term.ProposeIdempotent
	}
	return queueRefusal(urgency, propose(l.payers.laneOf(cmd), data, queued, func(result fsm.Result, err error) {
		switch {
		case err != nil:
			done(fsm.Result{Refusal: storeRefusal(err)})
		case result.Chore != "":
			l.chores.add(result.Chore.Payer(), choreCall{result, done})
		default:
			done(result)
		}
	}))
}

// idempotent reports whether a command's caller may send it again, with no further effect.
func idempotent(cmd *stored.Command) bool {
	return cmd.RequestId != "" || cmd.GetReportRun() != nil || cmd.GetCancelRun() != nil
}

// propose queues a command, and passes its result or refusal to done.
func (l *leader) propose(cmd *stored.Command, urgency raftstore.Urgency, done func(fsm.Result)) {
	if r := l.tryPropose(cmd, urgency, done); r != nil {
		done(fsm.Result{Refusal: r})
	}
}

// write proposes a command, and waits for its result.
func (l *leader) write(ctx context.Context, cmd *stored.Command, urgency raftstore.Urgency) fsm.Result {
	result, r := wait(ctx, func(reply replyFunc[fsm.Result]) {
		l.propose(cmd, urgency, func(result fsm.Result) { reply(result, result.Refusal) })
	})
	result.Refusal = r
	return result
}

// replyFunc answers a call, once, with a response or a refusal. It does not block.
type replyFunc[R any] func(R, *pb.Refusal)

// wait starts a call and waits for its reply.
func wait[R any](ctx context.Context, start func(replyFunc[R])) (response R, r *pb.Refusal) {
	type answer struct {
		response R
		refusal  *pb.Refusal
	}
	answers := make(chan answer, 1)
	start(func(response R, r *pb.Refusal) { answers <- answer{response, r} })
	select {
	case a := <-answers:
		return a.response, a.refusal
	case <-ctx.Done():
		return response, refusal.Unavailable("the call ended before a quorum confirmed it")
	}
}

// queueRefusal never throttles essential work. A leader that has no room even for that is not serving.
func queueRefusal(urgency raftstore.Urgency, err error) *pb.Refusal {
	if urgency == raftstore.Essential && errors.Is(err, raftstore.ErrBusy) {
		return refusal.Unavailable("%v", err)
	}
	return storeRefusal(err)
}

func storeRefusal(err error) *pb.Refusal {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raftstore.ErrBusy):
		return refusal.Throttled(busyRetry, "%v", err)
	case errors.Is(err, raftstore.ErrNoSuchNode):
		return refusal.New(pb.Code_CODE_NOT_FOUND, "%v", err)
	case errors.Is(err, raftstore.ErrUnsafe):
		return refusal.Invalid("%v", err)
	default:
		return refusal.Unavailable("%v", err)
	}
}

// checkRoom refuses new work while the disk is short.
func (l *leader) checkRoom() *pb.Refusal {
	if problem := l.DiskProblem(); problem != "" {
		return refusal.Throttled(time.Second, "the leader takes no new work: %s", problem)
	}
	return nil
}
