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
	"github.com/varroa-fleet/recorder/internal/cli/supervise"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

// watchLocks prints the list and then each change. A signal is how it is meant to end.
func (a *app) watchLocks(ctx context.Context, o ops.Direct, filter client.LockFilter) error {
	ctx, stop := supervise.UntilInterrupted(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- a.followLocks(ctx, o, filter) }() // a full pipe must not outlast Ctrl-C
	select {
	case err := <-ended:
		if ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	return nil
}

func (a *app) followLocks(ctx context.Context, o ops.Direct, filter client.LockFilter) error {
	entries, revision, err := o.LocksAt(ctx, filter)
	if err != nil {
		return err
	}
	if len(entries) == 0 && a.format == formatTable {
		a.notes.add("no holds or waits found; watching")
	}
	out := newEventTable()
	listed := make([]view.LockEvent, len(entries))
	for i, entry := range entries {
		listed[i] = view.LockEvent{Event: "listed", Revision: revision, Lock: view.NewLock(entry)}
		out.fit(eventCells(listed[i]))
	}
	for _, v := range listed {
		if err := a.printEvent(out, v); err != nil {
			return err
		}
	}
	for event, err := range o.Watch(ctx, filter, revision) {
		if err != nil {
			return err
		}
		if err := a.printEvent(out, view.NewLockEvent(event)); err != nil {
			return err
		}
	}
	return nil
}

// printEvent makes one unbuffered write, so that a reader gets each event whole and at once.
func (a *app) printEvent(out *eventTable, v view.LockEvent) error {
	var text bytes.Buffer
	if a.format == formatTable {
		out.write(&text, eventCells(v))
	} else if encoded, err := encode(a.format, v, ""); err != nil {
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

func eventCells(v view.LockEvent) []string {
	return []string{
		v.Since.Format(time.RFC3339), v.Event, v.Lock.Lock, cmp.Or(v.Ending, v.State), v.Tenant, v.Run,
		figure(v.Token), modeCell(v.Terms), priorityCell(v.Terms), noteCell(v.Lock),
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
