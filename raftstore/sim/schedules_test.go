package sim

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule; the others follow it")
	runs      = flag.Int("runs", 0, "how many schedules to run, on all processors; 0 runs one worker for a minute")
	showTrace = flag.Bool("show", false, "print the trace of each schedule, even if it passes")
)

// defaultDuration is the simulator's share of "make test".
const defaultDuration = time.Minute

func TestSchedules(t *testing.T) {
	if os.Getenv(workerVariable) != "" {
		serveSchedules(t)
		return
	}
	if *runs < 0 {
		t.Fatalf("the number of runs is %d; it must be 1 or more", *runs)
	}
	c := campaign{program: os.Args[0], next: *firstSeed, left: *runs, workers: runtime.NumCPU()}
	if *runs == 0 {
		c.left, c.workers, c.until = 1_000_000, 1, time.Now().Add(defaultDuration)
	}
	c.run(t)
	fmt.Println(c.summary())
	if c.failure != nil {
		t.Fatal(c.failure)
	}
	// A simulator that has stopped injecting some fault would pass for ever.
	if c.schedules >= 100 {
		for _, kind := range []faultKind{
			crashBefore, crashAfter, stall, writeError, lose, reset, delay, repeat, kill, powerLoss, partition, wipe,
		} {
			if c.total.Faults[kind] == 0 {
				t.Errorf("no schedule had a %s", kind)
			}
		}
		if total := c.total; min(total.Writes, total.Reads, total.SnapshotsCopied, total.MemberChanges) == 0 {
			t.Error("the schedules left out some of the work")
		}
	}
}

// campaign runs schedules until it has none left, or one fails.
type campaign struct {
	program string
	workers int
	// until, unless it is zero, ends the campaign early.
	until time.Time

	mu        sync.Mutex
	next      uint64
	left      int
	schedules int
	total     result
	failure   *failure
}

type failure struct {
	seed      uint64
	violation *violation
	trace     []string
}

func (c *campaign) run(t *testing.T) {
	c.total.Faults = map[faultKind]int{}
	var workers sync.WaitGroup
	for range min(c.workers, c.left) {
		w, err := startWorker(c.program)
		if err != nil {
			t.Error(err)
			break
		}
		workers.Go(func() {
			defer w.stop()
			for seed, ok := c.takeSeed(); ok; seed, ok = c.takeSeed() {
				outcome, trace := w.run(seed)
				c.record(seed, outcome, trace)
			}
		})
	}
	workers.Wait()
}

func (c *campaign) takeSeed() (seed uint64, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.left == 0 || c.failure != nil || !c.until.IsZero() && time.Now().After(c.until) {
		return 0, false
	}
	c.left--
	c.next++
	return c.next - 1, true
}

func (c *campaign) record(seed uint64, outcome result, trace []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.schedules++
	for kind, count := range outcome.Faults {
		c.total.Faults[kind] += count
	}
	c.total.Writes += outcome.Writes
	c.total.Reads += outcome.Reads
	c.total.Elections += outcome.Elections
	c.total.SnapshotsCopied += outcome.SnapshotsCopied
	c.total.Transfers += outcome.Transfers
	c.total.MemberChanges += outcome.MemberChanges
	switch {
	case outcome.Violation != nil && c.failure == nil:
		c.failure = &failure{seed, outcome.Violation, trace}
	case *showTrace && !*huntMutants:
		fmt.Printf("seed %d\n%s\n", seed, condense(trace))
	case c.schedules%1000 == 0:
		fmt.Printf("%d schedules so far\n", c.schedules)
	}
}

func (c *campaign) summary() string {
	faults := 0
	var kinds strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(c.total.Faults)) {
		faults += c.total.Faults[kind]
		fmt.Fprintf(&kinds, "\n%10d  %s", c.total.Faults[kind], kind)
	}
	return fmt.Sprintf("%d schedules: %d writes, %d reads, %d elections won, %d transfers, %d changes of members, "+
		"%d snapshots installed, and %d faults:%s", c.schedules, c.total.Writes, c.total.Reads, c.total.Elections,
		c.total.Transfers, c.total.MemberChanges, c.total.SnapshotsCopied, faults, kinds.String())
}

func (f *failure) String() string {
	return fmt.Sprintf("seed %d failed\n%s\nseed %d: %s\nTo run it again: make sim SEED=%d RUNS=1",
		f.seed, condense(f.trace), f.seed, f.violation, f.seed)
}

// acknowledges begins the trace's line for a write.
const acknowledges = "acknowledges write "

// condense keeps only the last of the writes that follow each other in a trace.
func condense(trace []string) string {
	var lines []string
	skipped := 0
	for i, line := range trace {
		if strings.Contains(line, acknowledges) && i+1 < len(trace) && strings.Contains(trace[i+1], acknowledges) {
			skipped++
			continue
		}
		if skipped > 0 {
			line += fmt.Sprintf(" (and %d before it)", skipped)
			skipped = 0
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
