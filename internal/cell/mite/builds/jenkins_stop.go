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
	mu   sync.Mutex
	sent map[buildKey]time.Time
}

// reserve reports whether a stop may be sent now, and if so bars another for a while.
func (s *recentStops) reserve(build buildKey, patience time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at, ok := s.sent[build]; ok && time.Since(at) < patience {
		return false
	}
	maps.DeleteFunc(s.sent, func(_ buildKey, at time.Time) bool { return time.Since(at) >= patience })
	s.sent[build] = time.Now()
	return true
}

func (s *recentStops) forget(build buildKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sent, build)
}

// stop sees to it that a build is interrupted once. Call it at each look at the build.
//
// A second interrupt would kill the rollback in a finally block. Jenkins notes each stop on the build, so that is
// what tells, across restarts of the mite too, whether one has arrived.
func (d *jenkinsDriver) stop(ctx context.Context, fullName string, b jenkinsapi.Build) error {
	build := buildKey{fullName, markOf(b)}
	if !b.Building || b.Actions.Stopping() || !d.stops.reserve(build, stopAgainAfter*d.cfg.Poll) {
		return nil
	}
	err := d.jenkins.Stop(ctx, fullName, b.Number)
	if errors.Is(err, jenkinsapi.ErrNotSent) || jenkinsapi.Status(err)/100 == 4 {
		d.stops.forget(build)
	}
	if err != nil {
		return fmt.Errorf("stop build %d of %s: %w", b.Number, fullName, err)
	}
	d.log.Info("asked Jenkins to stop a build", "job", fullName, "build", b.Number)
	return nil
}
