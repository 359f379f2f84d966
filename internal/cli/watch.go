package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/supervise"
)

// eventView is a line of a watch: a row of the first list, or a change.
type eventView struct {
	Event    string `json:"event"`
	Revision uint64 `json:"revision"`
	lockView
	outcomeView
}

// watchLocks prints the list and then each change. A signal is how it is meant to end.
func (a *app) watchLocks(ctx context.Context, c *client.Client, filter client.LockFilter) error {
	ctx, stop := supervise.UntilInterrupted(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- a.followLocks(ctx, c, filter) }() // a full pipe must not outlast Ctrl-C
	select {
	case err := <-ended:
		if ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	return nil
}

func (a *app) followLocks(ctx context.Context, c *client.Client, filter client.LockFilter) error {
	entries, revision, err := c.LocksAt(ctx, filter)
	if err != nil {
		return err
	}
	if len(entries) == 0 && a.format == formatTable {
		a.notes.add("no holds or waits found; watching")
	}
	out := newEventTable()
	listed := make([]eventView, len(entries))
	for i, entry := range entries {
		row, _ := newLockView(entry)
		listed[i] = eventView{Event: "listed", Revision: revision, lockView: row}
		out.fit(listed[i].cells())
	}
	for _, view := range listed {
		if err := a.printEvent(out, view); err != nil {
			return err
		}
	}
	for event, err := range c.Watch(ctx, filter, revision) {
		if err != nil {
			return err
		}
		row, _ := newLockView(event.Entry)
		if err := a.printEvent(out, eventView{word(event.Kind, "EVENT_KIND_"), event.Revision, row, newOutcomeView(event)}); err != nil {
			return err
		}
	}
	return nil
}

// printEvent makes one unbuffered write, so that a reader gets each event whole and at once.
func (a *app) printEvent(out *eventTable, view eventView) error {
	var text bytes.Buffer
	if a.format == formatTable {
		out.write(&text, view.cells())
	} else if encoded, err := encode(a.format, view, ""); err != nil {
		return printFailure(err)
	} else if a.format == formatYAML {
		text.WriteString("---\n" + string(encoded))
	} else {
		must(json.Compact(&text, encoded))
		text.WriteByte('\n')
	}
	_, err := text.WriteTo(a.stdout)
	return printFailure(err)
}

func (v eventView) cells() []string {
	return []string{
		v.Since.Format(time.RFC3339), v.Event, v.Lock, cmp.Or(v.Ending, v.State), v.Tenant, v.Run,
		figure(v.Token), v.modeCell(), v.priorityCell(), v.noteCell(),
	}
}

// eventTable aligns rows that it cannot see in advance. Its columns only ever widen.
type eventTable struct {
	header []string // nil once written
	widths []int
}

func newEventTable() *eventTable {
	return &eventTable{
		header: []string{"TIME", "EVENT", "LOCK", "STATE", "TENANT", "RUN", "TOKEN", "MODE", "PRIORITY", "NOTE"},
		widths: []int{20, 9, 4, 9, 6, 3, 16, 9, 8, 4},
	}
}

func (t *eventTable) fit(row []string) {
	for i, cell := range row {
		t.widths[i] = max(t.widths[i], utf8.RuneCountInString(tableCell(cell)))
	}
}

func (t *eventTable) write(w *bytes.Buffer, row []string) {
	t.fit(row)
	if header := t.header; header != nil {
		t.header = nil
		t.write(w, header)
	}
	var line strings.Builder
	for i, cell := range row {
		fmt.Fprintf(&line, "%-*s  ", t.widths[i], tableCell(cell))
	}
	w.WriteString(strings.TrimRight(line.String(), " ") + "\n")
}
