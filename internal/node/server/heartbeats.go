package server

import (
	linked "container/list"
	"context"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/limits/share"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/raftstore"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	maxLiveInstances = 100_000
	// maxInstancesOfCell keeps one cell, which needs no Placement for this, from filling the log.
	maxInstancesOfCell = 64
	// maxSilencing bounds the silences in the log's queue.
	maxSilencing = 256
)

// heartbeats times the instances that the state records as live. Only the first heartbeat and the
// silence are written to the log.
type heartbeats struct {
	leader *leader
	shares *share.Pool

	mu sync.Mutex
	// byAge has a lastBeat for each instance in timed, the oldest first. newest has each cell's last one among them.
	byAge  linked.List
	timed  map[objects.Instance]*linked.Element
	newest map[string]*lastBeat
	// silencing counts the silences on their way to the log. backlog means that more are due.
	silencing int
	backlog   bool
}

type lastBeat struct {
	instance objects.Instance
	at       time.Time
	// heard is false for an instance that was live under an earlier leader, and has sent this one nothing yet.
	heard    bool
	version  string
	obstacle pb.Obstacle
}

func beatOf(e *linked.Element) *lastBeat {
	beat, _ := e.Value.(*lastBeat)
	return beat
}

func newHeartbeats(l *leader) *heartbeats {
	shares := share.NewPool(maxLiveInstances, "live instances")
	return &heartbeats{
		leader: l, shares: shares, timed: map[objects.Instance]*linked.Element{}, newest: map[string]*lastBeat{},
	}
}

// adoptAll counts from now for the instances that were live under earlier leaders.
func (h *heartbeats) adoptAll(ctx context.Context) {
	var from string
	h.leader.inSteps(ctx, func(v fsm.View) (done bool) {
		var live []objects.Instance
		live, from = v.Objects.LiveInstances(from)
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, instance := range live {
			if h.timed[instance] == nil {
				h.shares.Adopt(share.Cell(instance.Cell))
				h.push(&lastBeat{instance: instance, at: time.Now()})
			}
		}
		return from == ""
	})
}

// push makes a heartbeat the latest of its instance, and of its cell.
func (h *heartbeats) push(beat *lastBeat) {
	if e := h.timed[beat.instance]; e != nil {
		h.byAge.Remove(e)
	}
	h.timed[beat.instance], h.newest[beat.instance.Cell] = h.byAge.PushBack(beat), beat
}

// latest returns the last heartbeat of a live instance or, if uid is empty, of any live instance of the cell.
func (h *heartbeats) latest(cell, uid string) (beat lastBeat, live bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e := h.timed[objects.Instance{Cell: cell, UID: uid}]; e != nil {
		return *beatOf(e), true
	}
	if newest := h.newest[cell]; newest != nil && uid == "" {
		return *newest, true
	}
	return lastBeat{}, false
}

func (s *Server) Heartbeat(ctx context.Context, req *pb.HeartbeatRequest) (*pb.HeartbeatResponse, error) {
	l, r := s.leading()
	r = refusal.First(limits.CheckCaller(req.Caller), limits.CheckLine("cell", req.Caller.GetCell(), limits.Name),
		limits.CheckOptional("version", req.Version, limits.Version), r)
	if r == nil {
		beat := &lastBeat{
			instance: objects.Instance{Cell: req.Caller.Cell, UID: req.Caller.Instance},
			heard:    true, version: req.Version, obstacle: req.Obstacle,
		}
		r = l.heartbeats.beat(ctx, beat)
	}
	return &pb.HeartbeatResponse{}, refusal.Err(r)
}

func (h *heartbeats) beat(ctx context.Context, beat *lastBeat) *pb.Refusal {
	instance := beat.instance
	h.leader.absences.beat(instance, time.Now())
	timed, r := h.restart(beat)
	if r != nil {
		return r
	}
	caller := &stored.Caller{Cell: instance.Cell, Instance: instance.UID}
	// If it was not timed, its silence may be on the way to the log. Only a later write in the cell's lane undoes that.
	if timed {
		live := false
		check := func(v fsm.View) *pb.Refusal {
			live = v.Objects.Live(instance)
			return v.Objects.CheckNotGone(caller)
		}
		if r := h.leader.readWith(ctx, readTerms{caller: caller, urgency: raftstore.Essential}, check); r != nil || live {
			return r
		}
	}
	cmd := &stored.Command{Caller: caller, Op: &stored.Command_MarkLive{MarkLive: &stored.MarkLive{Version: beat.version}}}
	return h.leader.write(ctx, cmd, raftstore.Essential).Refusal
}

// restart times an instance from now, and reports whether it was timed already.
func (h *heartbeats) restart(beat *lastBeat) (timed bool, _ *pb.Refusal) {
	h.mu.Lock()
	defer h.mu.Unlock()
	instance := beat.instance
	if beat.at = time.Now(); h.timed[instance] != nil {
		h.push(beat)
		return true, nil
	}
	cell := share.Cell(instance.Cell)
	if h.leader.Auth != nil && h.shares.Held(cell) >= maxInstancesOfCell {
		return false, refusal.Throttled(limits.Liveness,
			"cell %s has reached its limit of %d live instances", instance.Cell, maxInstancesOfCell)
	}
	if err := h.shares.Take(cell); err != nil {
		return false, refusal.Throttled(limits.Liveness, "%v", err)
	}
	h.push(beat)
	return false, nil
}

// silence returns how long an instance is known to have sent no heartbeat.
func (h *heartbeats) silence(instance objects.Instance) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e := h.timed[instance]; e != nil {
		return time.Since(beatOf(e).at)
	}
	return 0
}

// expire proposes the silence of the instances whose time is up. Each that arrives makes room for the next.
func (h *heartbeats) expire(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	arrived := func(fsm.Result) {
		h.mu.Lock()
		h.silencing--
		backlog := h.backlog
		h.mu.Unlock()
		if backlog {
			h.expire(now)
		}
	}
	isDue := func(e *linked.Element) bool { return e != nil && now.Sub(beatOf(e).at) > limits.Liveness }
	e := h.byAge.Front()
	for tries := h.silencing; tries < maxSilencing && isDue(e); tries++ {
		beat, next := beatOf(e), e.Next()
		instance := beat.instance
		op := &stored.MarkSilent{Cell: instance.Cell, Instance: instance.UID}
		if beat.heard {
			op.Version, op.SilentMs = beat.version, uint32(now.Sub(beat.at).Milliseconds())
		}
		cmd := &stored.Command{Op: &stored.Command_MarkSilent{MarkSilent: op}}
		// If its cell's lane is full, it stays for the next round.
		if h.leader.tryPropose(cmd, raftstore.Ordinary, arrived) == nil {
			h.silencing++
			h.byAge.Remove(e)
			delete(h.timed, instance)
			if h.newest[instance.Cell] == beat {
				delete(h.newest, instance.Cell)
			}
			h.shares.Return(share.Cell(instance.Cell))
		}
		e = next
	}
	h.backlog = isDue(e)
}
