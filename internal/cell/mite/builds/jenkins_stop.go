package builds

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi"
)

// stopAgainAfter is how long a stop may leave no trace in Jenkins before it is taken for lost, in units of Config.Poll.
const stopAgainAfter = 30

type buildKey struct {
	fullName string
	mark
}

// recentStops has the stops that Jenkins may have received, and may not show yet.
type recentStops struct {
	mu sync.Mutex
	// barred has the time until which a build gets no further stop. That is zero while one is on its way.
	barred map[buildKey]time.Time
}

// begin reports whether a stop may be sent now. If so, end must follow.
func (s *recentStops) begin(build buildKey) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.barred, func(_ buildKey, until time.Time) bool { return !until.IsZero() && time.Since(until) >= 0 })
	_, barred := s.barred[build]
	if !barred {
		s.barred[build] = time.Time{}
	}
	return !barred
}

func (s *recentStops) end(build buildKey, barFor time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.barred[build] = time.Now().Add(barFor)
}

// stop sees to it that a build is interrupted once. Call it at each look at the build.
//
// A second interrupt would kill the rollback in a finally block. Jenkins notes each stop on the build, so that is
// what tells, across restarts of the mite too, whether one has arrived.
func (d *jenkinsDriver) stop(ctx context.Context, fullName string, b jenkinsapi.Build) error {
	build := buildKey{fullName, markOf(b)}
	if !b.Building || b.Actions.Stopping() || !d.stops.begin(build) {
		return nil
	}
	err := d.jenkins.Stop(ctx, fullName, b.Number)
	if errors.Is(err, jenkinsapi.ErrNotSent) || jenkinsapi.Status(err)/100 == 4 {
		d.stops.end(build, 0)
	} else {
		d.stops.end(build, stopAgainAfter*d.cfg.Poll)
	}
	if err != nil {
		return fmt.Errorf("stop build %d of %s: %w", b.Number, fullName, err)
	}
	d.log.Info("asked Jenkins to stop a build", "job", fullName, "build", b.Number)
	return nil
}
