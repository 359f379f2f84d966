package objects

import (
	"time"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/format"
)

// noteHeard records a heartbeat that came some time ago, unless a later one of that cell is known. Only a cell with a
// Placement gets a row, so no cell can add any.
func (w *Writer) noteHeard(instance Instance, version string, ago time.Duration) {
	at := w.tx.Now - ago.Microseconds()
	if w.tx.Format() >= format.Second && w.Placement(instance.Cell) != nil && w.heard.Get(instance.Cell).GetTime() <= at {
		w.heard.Put(instance.Cell, &stored.Heard{Instance: instance.UID, Time: at, Version: version})
	}
}

// Heard returns the last heartbeat of a cell that the log knows of, or nil. The leader may have heard a later one.
func (v *View) Heard(cell string) *stored.Heard { return v.heard.Get(cell) }

// NextCell returns the first cell, not before from, that has a Placement or an instance's row, or "".
func (v *View) NextCell(from string) string {
	placed, _ := v.placements.First("", from)
	if seen := v.instances.NextGroup("", from, 1); seen != "" && (placed == "" || seen < placed) {
		return seen
	}
	return placed
}
