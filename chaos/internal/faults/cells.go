//go:build linux

package faults

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/varroa-fleet/recorder/chaos/internal/cluster"
	"github.com/varroa-fleet/recorder/chaos/internal/job"
	"github.com/varroa-fleet/recorder/chaos/internal/network"
	"github.com/varroa-fleet/recorder/internal/pace"
)

// aimPatience bounds the wait for a mite to be at the work that a fault is aimed at.
const aimPatience = 8 * time.Second

func (s *scene) anyMite() cluster.Mite { return s.Mites[s.random.IntN(len(s.Mites))] }

func killGateways(count int) func(*scene, context.Context) (Outcome, error) {
	return func(s *scene, ctx context.Context) (Outcome, error) {
		var victims []*cluster.Node
		for _, i := range s.random.Perm(len(s.Gateways))[:count] {
			victims = append(victims, s.Gateways[i])
		}
		killed := cluster.Kill(victims...)
		return Outcome{killed == count, fmt.Sprintf("killed %v", victims)}, s.restart(ctx, victims)
	}
}

// cutMites lets claims and reports take effect unanswered.
func (s *scene) cutMites(ctx context.Context) (Outcome, error) {
	var rules []network.Rule
	for _, g := range s.Gateways {
		rules = append(rules, network.Rule{From: g.Party, To: network.Mites, Percent: 100})
	}
	return s.cut(ctx, rules, "the gateways cannot send to the mites")
}

func (s *scene) pauseMite(ctx context.Context) (Outcome, error) {
	m := s.anyMite()
	wardens, frozen := m.Freeze()
	pace.Sleep(ctx, s.length)
	m.Signal(syscall.SIGCONT)
	return Outcome{frozen, fmt.Sprintf("%s stopped for %s, with %d builds under way", m, s.length, len(wardens))}, nil
}

// killBusyMite strikes just after a build has begun or has reached its end.
func killBusyMite(withWardens bool) func(*scene, context.Context) (Outcome, error) {
	return func(s *scene, ctx context.Context) (Outcome, error) {
		m := s.anyMite()
		var wardens []int
		seen := m.Evidence().Size()
		busy := await(ctx, aimPatience, func() bool {
			if size := m.Evidence().Size(); size != seen {
				seen = size
				if wardens, _ = m.Freeze(); len(wardens) == 0 {
					m.Signal(syscall.SIGCONT)
				}
			}
			return len(wardens) > 0
		})
		if !busy {
			return Outcome{false, fmt.Sprintf("%s had no build", m)}, nil
		}
		detail := fmt.Sprintf("killed %s and its %d wardens", m, len(wardens))
		if !withWardens {
			detail, wardens = fmt.Sprintf("killed %s, with %d builds under way", m, len(wardens)), nil
		}
		m.KillWith(wardens)
		return Outcome{true, detail}, s.restart(ctx, []*cluster.Node{m.Node})
	}
}

// killStoppingMite strikes when a cancelled build has had its TERM, and still has a process. Half of the time the
// wardens die too. The release's mite stops no build on a cancel, so any build will do there.
func (s *scene) killStoppingMite(ctx context.Context) (Outcome, error) {
	withWardens := s.random.IntN(2) == 0
	if slices.ContainsFunc(s.Mites, cluster.Mite.Released) {
		return killBusyMite(withWardens)(s, ctx)
	}
	seen := map[cluster.Mite]int64{}
	for _, m := range s.Mites {
		seen[m] = m.Evidence().Size()
	}
	var victim cluster.Mite
	var detail string
	strike := func(m cluster.Mite) bool {
		for line := range strings.Lines(m.Evidence().Since(seen[m])) {
			f := strings.Fields(line)
			if seen[m] += int64(len(line)); len(f) != 3 || f[0] != job.TermLine {
				continue
			}
			wardens, frozen := m.Freeze()
			if !frozen || !job.LivesIn(s.Dir).Alive(f[1]) {
				m.Signal(syscall.SIGCONT)
				continue
			}
			if !withWardens {
				wardens = nil
			}
			m.KillWith(wardens)
			victim, detail = m, fmt.Sprintf("killed %s and %d wardens as it stopped run %s (%s)", m, len(wardens), f[1], f[2])
			return true
		}
		return false
	}
	if !await(ctx, aimPatience, func() bool { return slices.ContainsFunc(s.Mites, strike) }) {
		return Outcome{false, "no mite was caught as it stopped a build"}, nil
	}
	return Outcome{true, detail}, s.restart(ctx, []*cluster.Node{victim.Node})
}

// killStartingMite strikes when a run has its folder, which follows the claim, and no log, which
// precedes the start. Between the two the mite reports the run and starts its warden.
func (s *scene) killStartingMite(ctx context.Context) (Outcome, error) {
	m := s.anyMite()
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return Outcome{}, fmt.Errorf("watch for claims: %w", err)
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer func() { _ = events.Close() }()
	if _, err := unix.InotifyAddWatch(fd, m.RunsDir(), unix.IN_CREATE); err != nil {
		return Outcome{}, fmt.Errorf("watch %s: %w", m.RunsDir(), err)
	}
	aiming, cancel := context.WithTimeout(ctx, aimPatience)
	defer cancel()
	context.AfterFunc(aiming, func() { _ = events.SetReadDeadline(time.Now()) })
	buffer := make([]byte, 4096)
	for {
		n, err := events.Read(buffer)
		if err != nil {
			return Outcome{false, fmt.Sprintf("%s was never caught between a claim and a start", m)}, nil
		}
		run, _, _ := strings.Cut(string(buffer[unix.SizeofInotifyEvent:n]), "\x00")
		delay := between(s.random, 0, 20*time.Millisecond)
		time.Sleep(delay)
		m.Signal(syscall.SIGSTOP)
		if _, err := os.Stat(filepath.Join(m.RunsDir(), run, "log")); err == nil {
			m.Signal(syscall.SIGCONT)
			continue
		}
		killed := cluster.Kill(m.Node)
		return Outcome{killed == 1, fmt.Sprintf("killed %s %s after it claimed run %s", m, delay, run)}, s.restart(ctx, []*cluster.Node{m.Node})
	}
}
