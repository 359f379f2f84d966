package builds

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// modelBuild works, then waits for its children if it has any, and then ends.
type modelBuild struct {
	run    *pb.Run
	parent *modelBuild
	// fans has how many children it triggers, how many each of those does, and so on.
	fans           []int
	started        bool
	openChildren   int
	hasItsChildren bool
}

// forest is some trees of builds, each of which is of a random one of the tenants.
type forest struct {
	roots   int
	fans    []int
	tenants []string
	// mayGetStuck means that a child may be refused.
	mayGetStuck bool
}

// play runs the builds to their ends, in a random order. Each tenant has a cell of its own, or they share one.
func (c forest) play(t *testing.T, seed uint64, limit int, twoCells bool) {
	random, made := rand.New(rand.NewPCG(seed, 0)), 0
	var stuck []*pb.Run
	var open []*modelBuild
	trigger := func(parent *modelBuild, fans []int) {
		made++
		run := &pb.Run{Id: fmt.Sprintf("%09d", made), Tenant: c.tenants[random.IntN(len(c.tenants))], Cause: pb.Cause_CAUSE_TRIGGER}
		if parent != nil {
			run.Upstream = &pb.RunLink{Tenant: parent.run.Tenant}
		}
		open = append(open, &modelBuild{run: run, parent: parent, fans: fans})
	}
	fill := func(cell ...string) {
		s := newSlots(limit)
		var waiting []*pb.Run
		for _, b := range open {
			switch {
			case !slices.Contains(cell, b.run.Tenant):
			case !b.started:
				waiting = append(waiting, b.run)
			case b.openChildren > 0:
				s.count(b.run.Tenant, usage{forRuns: 1})
			default:
				s.count(b.run.Tenant, usage{working: 1})
			}
		}
		chosen := s.fill(waiting, true)
		stuck = slices.AppendSeq(stuck, maps.Values(s.stuck(waiting)))
		for _, b := range open {
			b.started = b.started || slices.Contains(chosen, b.run)
		}
		if len(chosen) > 0 && s.cell.working > limit {
			t.Fatalf("seed %d: %d builds are at work", seed, s.cell.working)
		}
		if most := max(s.tenants["a"].total(), s.tenants["b"].total()); most > buildsPerSlot*limit+limits.Depth {
			t.Fatalf("seed %d: a tenant has %d builds", seed, most)
		}
	}
	for range c.roots {
		trigger(nil, c.fans)
	}
	for len(open) > 0 {
		if stuck = nil; twoCells {
			fill("a")
			fill("b")
		} else {
			fill("a", "b")
		}
		working := slices.DeleteFunc(slices.Clone(open), func(b *modelBuild) bool { return !b.started || b.openChildren > 0 })
		if len(working) == 0 && len(stuck) > 0 && c.mayGetStuck {
			refused := open[slices.IndexFunc(open, func(b *modelBuild) bool { return b.run == stuck[0] })]
			refused.fans, working = nil, append(working, refused)
		}
		if len(working) == 0 {
			t.Fatalf("seed %d: %d runs are stuck", seed, len(open))
		}
		b := working[random.IntN(len(working))]
		if len(b.fans) > 0 && !b.hasItsChildren {
			b.hasItsChildren, b.openChildren = true, b.fans[0]
			for range b.fans[0] {
				trigger(b, b.fans[1:])
			}
			continue
		}
		if open = slices.DeleteFunc(open, func(other *modelBuild) bool { return other == b }); b.parent != nil {
			b.parent.openChildren--
		}
	}
}

func TestTreesOfWaitingBuildsEndWithinTheBound(t *testing.T) {
	t.Parallel()
	one, two, longest := []string{"a"}, []string{"a", "b"}, slices.Repeat([]int{1}, limits.Depth)
	for name, c := range map[string]forest{
		"many parents":                  {100, []int{1}, two, false},
		"a wide tree":                   {2, []int{60, 1, 1}, two, false},
		"a bushy tree":                  {2, []int{3, 3, 3, 3}, two, false},
		"the longest chains":            {12, longest, one, false},
		"the longest chains to and fro": {12, longest, two, true},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(12) {
				c.play(t, seed, []int{1, 2, 16}[seed%3], seed%2 == 0)
			}
		})
	}
}

func TestATenantAtItsLimitHoldsBackNoOther(t *testing.T) {
	s := newSlots(2)
	s.count("deep", usage{forRuns: buildsPerSlot*2 + limits.Depth})
	child := &pb.Run{Id: "1", Tenant: "deep", Cause: pb.Cause_CAUSE_TRIGGER, Upstream: &pb.RunLink{Tenant: "deep"}}
	other := &pb.Run{Id: "2", Tenant: "other"}
	if got := s.fill([]*pb.Run{child, other}, true); !slices.Equal(got, []*pb.Run{other}) {
		t.Fatalf("started %v", got)
	}
}

// childOf triggers a job as a build does that talks to the recorder itself.
func (f *fixture) childOf(parent, job string) string {
	f.Helper()
	run, err := f.user.Trigger(f.Context(), client.Trigger{Job: job, Upstream: parent})
	f.must(err)
	return run.Id
}

func TestAChildPassesTheParentsThatFillThePoll(t *testing.T) {
	f := execFixture(t, gated, `{name: quick, definition: {script: "true"}}`)
	f.cfg.MaxBuilds = 1
	var parents []string
	for range fullPoll + 2 {
		parents = append(parents, f.trigger("gated"))
	}
	f.start("a")
	f.awaitFile("starts")
	first := strings.TrimSpace(f.file("starts"))
	f.runner.NoteWait(first, Wait{ForRun, "elsewhere"}, time.Hour)
	f.ends(f.childOf(first, "quick"), "SUCCESS", "")
	f.startedOnce(parents[0])
}

func TestTheChildOfAStuckTenantIsRefused(t *testing.T) {
	f := execFixture(t, counted)
	f.cfg.MaxBuilds, f.cfg.Poll = 1, 2*time.Millisecond
	f.start("a")
	// Tasks that are counted, and that no goroutine follows, stand in for the waiting builds.
	f.runner.tasks.mu.Lock()
	for i := range buildsPerSlot + limits.Depth {
		parent := newTask(&pb.Run{Id: fmt.Sprint(i), Tenant: f.name}, nil)
		parent.waits.note(Wait{ForRun, "elsewhere"}, time.Hour)
		f.runner.tasks.byID[parent.id] = parent
	}
	f.runner.tasks.mu.Unlock()
	child := f.trigger("count")
	f.waitsFor(child, pb.Obstacle_OBSTACLE_NO_SLOT)
	f.runner.NoteWait("0", Wait{ForRun, child}, time.Hour)
	f.ends(child, "TRIGGER_FAILED", "has reached its limit of 36 builds")
	f.startedOnce()
}
