package model

import (
	"slices"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
)

// claim is one wait or hold, as the journal tells it.
type claim struct {
	op    *history.Op
	locks history.Set
	state history.Change
	token uint64
}

// table is the whole state of one group. Its methods never change a slice in place, so that old
// tables stay valid.
type table struct {
	holders []claim // by token
	waiters []claim // by priority, then arrival
	frozen  history.Set
}

func without(claims []claim, i int) []claim { return slices.Delete(slices.Clone(claims), i, i+1) }

// enqueue returns the table with one more waiter, and that waiter's index.
func (t table) enqueue(w claim) (table, int) {
	i := slices.IndexFunc(t.waiters, func(other claim) bool { return other.op.Priority < w.op.Priority })
	if i < 0 {
		i = len(t.waiters)
	}
	w.state = history.Queued
	t.waiters = slices.Insert(slices.Clone(t.waiters), i, w)
	return t, i
}

// obstacle says why waiter i cannot be granted, or returns "".
func (t table) obstacle(i int) string {
	w := t.waiters[i]
	if t.frozen&w.locks != 0 {
		return "a lock is frozen"
	}
	if slices.ContainsFunc(t.waiters[:i], func(ahead claim) bool { return ahead.locks&w.locks != 0 }) {
		return "a waiter is ahead"
	}
	for l := range w.locks.All() {
		n, mode := 0, history.Exclusive
		for _, h := range t.holders {
			if h.locks.Has(l) {
				n, mode = n+1, h.op.Mode
			}
		}
		if !room(w.op.Mode, mode, n) {
			return "there is no room"
		}
	}
	return ""
}

// grantable returns the index of a waiter that nothing holds back, or -1.
func (t table) grantable() int {
	for i := range t.waiters {
		if t.obstacle(i) == "" {
			return i
		}
	}
	return -1
}

// doomed reports whether waiter i can never be granted. It plays out the best case: freezes end,
// a granted waiter finishes, and so does a holder once nothing nested in it waits.
func (t table) doomed(i int, within func(w, holder claim) bool) bool {
	target := t.waiters[i]
	t.frozen = 0
	for {
		t.holders = slices.DeleteFunc(slices.Clone(t.holders), func(h claim) bool {
			return !slices.ContainsFunc(t.waiters, func(w claim) bool { return within(w, h) })
		})
		next := t.grantable()
		if next < 0 || t.waiters[next] == target {
			return next < 0
		}
		t.waiters = without(t.waiters, next)
	}
}

// disagrees reports whether a counted claim meets one with another limit.
func (t table) disagrees(w claim) bool {
	other := func(c claim) bool { return c.locks&w.locks != 0 && c.op.Mode > 0 && c.op.Mode != w.op.Mode }
	return w.op.Mode > 0 && (slices.ContainsFunc(t.holders, other) || slices.ContainsFunc(t.waiters, other))
}

// lists reports whether rows are a true listing of the lock. Only the waiters' order is fixed.
func (t table) lists(l history.Lock, rows []history.Row) bool {
	rows = slices.Clone(rows)
	take := func(row history.Row) bool {
		i := slices.Index(rows, row)
		if i >= 0 {
			rows = slices.Delete(rows, i, i+1)
		}
		return i >= 0
	}
	if t.frozen.Has(l) && !take(history.Row{State: history.Frozen}) {
		return false
	}
	for _, h := range t.holders {
		if h.locks.Has(l) && !take(history.Row{State: h.state, Claim: h.op.ID, Token: h.token}) {
			return false
		}
	}
	var queue []history.Row
	for _, w := range t.waiters {
		if w.locks.Has(l) {
			queue = append(queue, history.Row{State: history.Queued, Claim: w.op.ID})
		}
	}
	return slices.Equal(rows, queue)
}
