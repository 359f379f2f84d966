package builds

import (
	"context"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/version"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	heartbeatEvery = 15 * time.Second
	// The obstacle is looked at looksPerPoll times in each Config.Poll. A new one counts once steadyLooks in a row
	// have seen it, and is sent no sooner than looksBetween after the last heartbeat.
	looksPerPoll, steadyLooks, looksBetween = 4, 3, 8
)

// obstacle says why the mite starts no further build at present, if that is so.
func (r *Runner) obstacle() pb.Obstacle {
	switch {
	case r.driver == nil:
		return pb.Obstacle_OBSTACLE_NO_DRIVER
	case !r.ready():
		return r.driver.obstacle()
	case r.heldBack.Load() || !r.countSlots().free():
		return pb.Obstacle_OBSTACLE_NO_SLOT
	}
	return pb.Obstacle_OBSTACLE_UNSPECIFIED
}

// beat sends the heartbeat at its interval, and early when the obstacle has changed.
func (r *Runner) beat(ctx context.Context, obstacle func() pb.Obstacle) {
	trouble := complaint{log: r.log, message: "cannot send the heartbeat"}
	var steady steadyObstacle
	if r.driver == nil {
		steady.value = obstacle() // a driver, by contrast, needs a moment to get ready
	}
	for ctx.Err() == nil {
		next, sent := time.Now().Add(heartbeatEvery), steady.value
		_, refused := call(ctx, r.cell.Recorder.Heartbeat, &pb.HeartbeatRequest{
			Caller: r.cell.Caller("", ""), Version: limits.OneLine(version.String(), limits.Version), Obstacle: sent,
		})
		if trouble.note(ctx, asError(refused)); refused.GetCode() == pb.Code_CODE_UNAVAILABLE {
			next = time.Now().Add(r.cfg.Poll)
		}
		for looks := 1; time.Now().Before(next) && pace.Sleep(ctx, r.cfg.Poll/looksPerPoll); looks++ {
			if steady.see(obstacle()); steady.value != sent && looks >= looksBetween {
				break
			}
		}
	}
}

// steadyObstacle passes over short changes, such as the moment between two builds of a busy cell.
type steadyObstacle struct {
	value, seen pb.Obstacle
	times       int
}

func (s *steadyObstacle) see(o pb.Obstacle) {
	if o != s.seen {
		s.seen, s.times = o, 0
	}
	if s.times++; s.times >= steadyLooks {
		s.value = o
	}
}
