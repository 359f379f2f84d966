package server

import (
	"context"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	maxLiveInstances = 100_000
	// maxInstancesOfCell keeps one cell, which needs no Placement for this, from using up that
	// limit or filling the log.
	maxInstancesOfCell = 64
)

// heartbeats times the instances that the state records as live. Only the first heartbeat and the
// silence are written to the log.
type heartbeats struct {
	leader *leader
	mu     sync.Mutex
	last   map[objects.Instance]time.Time
}

// newHeartbeats counts from now for the instances that were live under earlier leaders.
func newHeartbeats(l *leader) *heartbeats {
	h := &heartbeats{leader: l, last: map[objects.Instance]time.Time{}}
	l.Machine.Exclusive(func(v fsm.View) {
		for _, instance := range v.Objects.LiveInstances() {
			h.last[instance] = time.Now()
		}
	})
	return h
}

func (s *Server) Heartbeat(ctx context.Context, req *pb.HeartbeatRequest) (*pb.HeartbeatResponse, error) {
	l, r := s.leading()
	r = refusal.First(limits.CheckCaller(req.Caller), limits.CheckLine("cell", req.Caller.GetCell(), limits.Name), r)
	if r == nil {
		r = l.heartbeats.beat(ctx, objects.Instance{Cell: req.Caller.Cell, UID: req.Caller.Instance})
	}
	return &pb.HeartbeatResponse{}, refusal.Err(r)
}

func (h *heartbeats) beat(ctx context.Context, instance objects.Instance) *pb.Refusal {
	h.leader.absences.beat(instance, time.Now())
	h.mu.Lock()
	_, timed := h.last[instance]
	if !timed && len(h.last) >= maxLiveInstances {
		h.mu.Unlock()
		return refusal.Throttled(limits.Liveness, "the recorder has reached its limit of %d live instances", maxLiveInstances)
	}
	if !timed && h.leader.Auth != nil && h.countOf(instance.Cell) >= maxInstancesOfCell {
		h.mu.Unlock()
		return refusal.Throttled(limits.Liveness,
			"cell %s has reached its limit of %d live instances", instance.Cell, maxInstancesOfCell)
	}
	h.last[instance] = time.Now()
	h.mu.Unlock()
	caller := &stored.Caller{Cell: instance.Cell, Instance: instance.UID}
	// If it was not timed, its silence may be on the way to the log, and only a later write undoes that.
	if timed {
		live := false
		check := func(v fsm.View) *pb.Refusal {
			live = v.Objects.Live(instance)
			return v.Objects.CheckNotGone(caller)
		}
		if r := h.leader.readWith(ctx, raftstore.Essential, check); r != nil || live {
			return r
		}
	}
	cmd := &stored.Command{Caller: caller, Op: &stored.Command_MarkLive{MarkLive: &stored.MarkLive{}}}
	return h.leader.write(ctx, cmd, raftstore.Essential).Refusal
}

// silence returns how long an instance is known to have sent no heartbeat.
func (h *heartbeats) silence(instance objects.Instance) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if last, timed := h.last[instance]; timed {
		return time.Since(last)
	}
	return 0
}

func (h *heartbeats) countOf(cell string) (n int) {
	for instance := range h.last {
		if instance.Cell == cell {
			n++
		}
	}
	return n
}

func (h *heartbeats) expire(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for instance, last := range h.last {
		if now.Sub(last) <= limits.Liveness {
			continue
		}
		op := &stored.MarkSilent{Cell: instance.Cell, Instance: instance.UID}
		cmd := &stored.Command{Op: &stored.Command_MarkSilent{MarkSilent: op}}
		if h.leader.tryPropose(cmd, raftstore.Ordinary, func(fsm.Result) {}) == nil {
			delete(h.last, instance)
		}
	}
}
