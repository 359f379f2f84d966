package workload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/chaos/internal/model"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
)

const (
	// patience is how long a healed cluster gets for each step of the end. Only a failing run waits
	// it out.
	patience = 30 * time.Second
	poll     = 50 * time.Millisecond
	// reread bounds the events that are read once more at the end, and pasts the locks whose
	// history is.
	reread = 50_000
	pasts  = 30
)

// Report is the outcome of a run.
type Report struct {
	// Operations counts the client calls that a check examined.
	Operations int
	// LongestOutage is the longest time in which no lock was granted and no export changed.
	LongestOutage time.Duration
	// Acts counts what the careless operator did.
	Acts       history.Acts
	Splits     model.Splits
	Values     model.Values
	Pools      model.Pools
	Violations []model.Violation
}

// Finish is called once, after the faults are healed. It waits until every waiter is served, stops
// the clients and runs the checks. After a violation, Dir has the history and Porcupine's pictures.
func (w *Workload) Finish(ctx context.Context) (Report, error) {
	defer w.closeClients()
	ended := w.log.Now()
	h := &history.History{Chores: w.cfg.Chores, Drained: w.drain(ctx)}
	troubles := w.inspect(ctx, h)
	w.stopBackground()
	w.background.Wait()
	if err := ctx.Err(); err != nil {
		return Report{}, fmt.Errorf("the run was not checked: %w", err)
	}
	h.Ops, h.Stuck = w.log.Ops(), w.stuck
	for _, watcher := range w.watchers {
		h.Watches = append(h.Watches, watcher.Watch)
		if watcher.err != nil {
			detail := "a watch failed: " + watcher.err.Error()
			troubles = append(troubles, model.Violation{Check: model.Journal, Detail: detail})
		}
	}
	began := time.Now()
	verdict := model.Check(h, patience)
	report := Report{
		Operations:    verdict.Examined,
		LongestOutage: longestOutage(h.Ops, ended),
		Acts:          carelessActs(h.Ops),
		Splits:        verdict.Splits,
		Values:        verdict.Values,
		Pools:         verdict.Pools,
		Violations:    append(verdict.Violations, troubles...),
	}
	w.cfg.Logger.Info("checked the history", "calls", len(h.Ops), "examined", verdict.Examined,
		"events", len(h.Watches[0].Events), "violations", len(report.Violations), "took", time.Since(began))
	if len(report.Violations) == 0 {
		return report, nil
	}
	return report, save(w.cfg.Dir, h, verdict.Pictures)
}

// drain lets the actors finish their turns, and reports whether all did.
func (w *Workload) drain(ctx context.Context) bool {
	w.draining.Store(true)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stop := context.AfterFunc(ctx, w.abort)
	w.actors.Wait()
	defer w.abort()
	return stop() && w.ctx.Err() == nil
}

// inspect reads the state that the actors left.
func (w *Workload) inspect(ctx context.Context, h *history.History) []model.Violation {
	for _, step := range []func(context.Context, *history.History) error{w.awaitEmpty, w.catchUp, w.readPasts} {
		ctx, cancel := context.WithTimeout(ctx, patience)
		err := step(ctx, h)
		cancel()
		if err != nil {
			return []model.Violation{{Check: model.Served, Detail: "the healed cluster did not answer: " + err.Error()}}
		}
	}
	return nil
}

// awaitEmpty gives the withdrawals that clients make in the background time to arrive.
func (w *Workload) awaitEmpty(ctx context.Context, h *history.History) error {
	for {
		entries, revision, err := w.admin.LocksAt(ctx, client.LockFilter{})
		if err != nil && len(h.Leftovers) == 0 {
			return err
		} else if err != nil {
			return nil
		}
		h.Revision, h.Leftovers = revision, nil
		for _, entry := range entries {
			group, _ := w.names.place(entry.Lock.Name)
			election, pool := w.names.number("election", entry.Lock.Name), w.names.number("pool", entry.Lock.Owner)
			if ours := group != 0 || election != 0 || pool != 0; ours && h.Drained {
				h.Leftovers = append(h.Leftovers, rowOf(entry))
			}
		}
		if len(h.Leftovers) == 0 || !pace.Sleep(ctx, poll) {
			return nil
		}
	}
}

// catchUp waits for the watchers and the observers, and adds a watcher that reads the journal as it
// stands now. The checks report one that does not get there.
func (w *Workload) catchUp(ctx context.Context, h *history.History) error {
	late := &watcher{client: w.admin, until: h.Revision}
	if late.After = max(w.watchers[0].After, h.Revision-min(h.Revision, reread)); late.After < h.Revision {
		late.follow(ctx, w)
	}
	behind := func(watcher *watcher) bool { return watcher.reached.Load() < h.Revision && !watcher.stopped.Load() }
	lagging := func() bool {
		return slices.ContainsFunc(w.watchers, behind) || h.Drained && slices.ContainsFunc(w.elections, (*election).unseen)
	}
	for lagging() && ctx.Err() == nil {
		pace.Sleep(ctx, poll)
	}
	w.watchers = append(w.watchers, late)
	return nil
}

// readPasts reads the history of locks from all over the run. It needs them to be at rest.
func (w *Workload) readPasts(ctx context.Context, h *history.History) error {
	if !h.Drained || len(h.Leftovers) > 0 {
		return nil
	}
	groups := int(w.lastGroup.Load())
	for i := range min(pasts, groups) {
		past := history.Past{Group: 1 + i*groups/min(pasts, groups), Lock: history.Lock(i % history.GroupSize)}
		owner, name := w.names.lock(past.Group, past.Lock)
		for event, err := range w.admin.History(ctx, owner, name) {
			if err != nil {
				return err
			}
			past.Events = append(past.Events, w.names.event(event, 0))
		}
		h.Pasts = append(h.Pasts, past)
	}
	return nil
}

// watcher reads the whole journal through one call of Watch.
type watcher struct {
	history.Watch
	client *client.Client
	// until is the revision to stop at, or 0.
	until   uint64
	err     error
	reached atomic.Uint64
	stopped atomic.Bool
}

func (r *watcher) follow(ctx context.Context, w *Workload) {
	defer r.stopped.Store(true)
	r.reached.Store(r.After)
	for event, err := range r.client.Watch(ctx, client.LockFilter{}, r.After) {
		if err != nil {
			if ctx.Err() == nil {
				r.err = err
			}
			return
		}
		r.Events = append(r.Events, w.names.event(event, w.log.Now()))
		if r.reached.Store(event.Revision); event.Revision == r.until {
			return
		}
	}
}

func longestOutage(ops []*history.Op, ended history.Time) (longest time.Duration) {
	writes := []history.Time{0, ended}
	for _, op := range ops {
		if op.Return < ended && (op.Holds() || op.Kind == history.Slide && op.Outcome == history.OK) {
			writes = append(writes, op.Return)
		}
	}
	slices.Sort(writes)
	for i, t := range writes[1:] {
		longest = max(longest, t-writes[i])
	}
	return longest
}

func save(dir string, h *history.History, pictures []model.Picture) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return fmt.Errorf("keep the evidence: %w", err)
	}
	err := h.Save(dir)
	for _, picture := range pictures {
		file, failed := os.Create(filepath.Join(dir, "porcupine-"+picture.Name+".html"))
		if failed == nil {
			failed = errors.Join(picture.Draw(file), file.Close())
		}
		err = errors.Join(err, failed)
	}
	return err
}
