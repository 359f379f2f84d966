//go:build linux

package mutants

import (
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/chaos/internal/build"
	"github.com/varroa-fleet/recorder/chaos/internal/faults"
	"github.com/varroa-fleet/recorder/internal/testing/overlay"
)

func TestEveryMutantStillFitsTheSource(t *testing.T) {
	source, err := build.Find(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range all() {
		if err := source.Check(m.edits); err != nil {
			t.Errorf("%s: %v", m.Name, err)
		}
		if _, err := faults.Select(m.faults); err != nil {
			t.Errorf("%s: %v", m.Name, err)
		}
	}
	for _, old := range []string{"no such text", "\n"} {
		if err := source.Check([]overlay.Edit{{File: "go.mod", Old: old}}); err == nil || !strings.Contains(err.Error(), "instead of once") {
			t.Errorf("an edit of %q gave %v", old, err)
		}
	}
}
