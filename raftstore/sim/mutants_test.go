package sim

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/varroa-fleet/recorder/internal/testing/overlay"
)

var huntMutants = flag.Bool("mutants", false, "build each mutant, and run schedules until one finds its bug")

// defaultHunt is how many schedules a mutant may survive, unless -runs says otherwise.
const defaultHunt = 30_000

// mutant is a bug that the first release had.
type mutant struct {
	name  string
	edits []overlay.Edit
	// breaks are the properties whose violation counts as finding it.
	breaks []property
}

var mutants = []mutant{{
	// A vote is stored in two writes: its term, and then its candidate.
	name: "torn-vote",
	edits: []overlay.Edit{{
		File: "stablestore.go",
		Old:  "		s.nextVoteTerm = term\n		return nil\n",
		New:  "		s.nextVoteTerm = term\n		return s.saveVote(vote{term, s.vote.candidate})\n",
	}},
	breaks: []property{noLostWrite, equalStates, oneLeader, noStaleRead},
}, {
	// A follower looks in its log for entries that only its snapshot has.
	name: "resend-after-snapshot",
	edits: []overlay.Edit{{
		File: "inbox.go",
		Old:  "		skipSnapshotted(req, in.snapshots.index.Load())\n",
		New:  "",
	}},
	breaks: []property{recovery},
}, {
	// The lead is handed to any voter that is within 64 entries, and Raft waits for it as long as it likes.
	name: "transfer-to-hung-disk",
	edits: []overlay.Edit{{
		File: "transfer.go",
		Old:  "	_, index, err := commit(&entry{}, func() {})\n",
		New:  "	index, err := applied, error(nil)\n",
	}, {
		File: "transfer.go",
		Old:  "if s.transport.hasStored(id, l.term, index) {",
		New:  "if true {",
	}, {
		File: "transfer.go",
		Old:  "answer.applied >= applied {",
		New:  "caughtUp(answer.applied, index) {",
	}, {
		File: "transport.go",
		Old:  "context.WithTimeout(t.ctx, t.electionTimeout)",
		New:  "context.WithCancel(t.ctx)",
	}},
	breaks: []property{noWriteStall},
}}

// Without -mutants this only checks that the edits still fit the source.
func TestMutants(t *testing.T) {
	source, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			files := overlay.Files{}
			if err := files.Apply(source, m.edits); err != nil {
				t.Fatal(err)
			}
			if *huntMutants {
				m.hunt(t, files)
			}
		})
	}
}

func (m mutant) hunt(t *testing.T, files overlay.Files) {
	dir := t.TempDir()
	index, err := files.Write(dir)
	if err != nil {
		t.Fatal(err)
	}
	c := campaign{program: filepath.Join(dir, "sim.test"), next: *firstSeed, left: *runs, workers: runtime.NumCPU()}
	if c.left == 0 {
		c.left = defaultHunt
	}
	build := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-c", "-overlay", index, "-o", c.program, ".")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	c.run(t)
	switch {
	case c.failure == nil:
		t.Errorf("it survived %d schedules", c.schedules)
	case !slices.Contains(m.breaks, c.failure.violation.Property):
		t.Errorf("it was stopped by a check that is not its own:\n%s", c.failure)
	default:
		if *showTrace {
			fmt.Println(condense(c.failure.trace))
		}
		fmt.Printf("%s: found in %d schedules, by seed %d, %s\n", m.name, c.schedules, c.failure.seed, c.failure.violation)
	}
}
