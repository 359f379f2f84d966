package model

import (
	"fmt"
	"slices"
	"sort"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
)

// replayer plays the journal of one group against the rules.
type replayer struct {
	*checker
	table
	// spent has the acquires that made a claim. Only its lapse entitles the client to another.
	spent  map[history.ID]bool
	lapsed map[uint64]bool // by token
	// due has the waiters that nothing holds back, and by when a chore must have granted each.
	due map[*history.Op]history.Time
}

// replay stops at a group's first broken rule, since all that follows would be noise.
func (c *checker) replay(transitions []*transition, ops []*history.Op) {
	r := &replayer{checker: c, spent: map[history.ID]bool{}, lapsed: map[uint64]bool{}}
	tables := make([]table, 1, len(transitions)+1)
	for _, t := range transitions {
		if v := r.play(t); v != nil {
			c.fail(v.Check, "at %v: %s; the claim is %v", t.Event, v.Detail, t.op)
			return
		}
		tables = append(tables, r.table)
		r.noteDue(t)
	}
	c.countSplits(transitions, tables)
	if v := r.settled(nil); v != nil {
		c.fail(v.Check, "at the journal's end: %s", v.Detail)
	}
	if left := slices.Concat(r.holders, r.waiters); c.Drained && len(left) > 0 {
		c.fail(Leftovers, "the journal never ends %v", left[0].op)
	}
	for _, op := range ops {
		if explains := c.explanation(op); explains != nil {
			c.examined[op.ID] = true
			from := sort.Search(len(transitions), func(i int) bool { return transitions[i].latest >= op.Call })
			to := sort.Search(len(transitions), func(i int) bool { return transitions[i].earliest > op.Return })
			if !slices.ContainsFunc(tables[min(from, to):to+1], explains) {
				c.fail(Answers, "no state of the locks during %v explains its answer %s%v", op, op.Error, op.Rows)
			}
		}
	}
}

func broken(check, format string, args ...any) *Violation {
	return &Violation{check, fmt.Sprintf(format, args...)}
}

// settled wants every hand-over done. The journal does not mark where a command ends, so this is
// asked only where a new one surely begins, or with nil at the end. A new one may overtake a chore.
func (r *replayer) settled(next *transition) *Violation {
	for _, w := range r.waiters {
		if due, grantable := r.due[w.op]; grantable && (!r.Chores || next == nil || due < next.earliest) {
			return broken(Rules, "nothing holds back %v, but it still waits", w.op)
		}
	}
	return nil
}

func (r *replayer) play(t *transition) *Violation {
	if t.Change == history.Thawed {
		r.frozen &^= t.locks
		return nil
	}
	if t.Change == history.Frozen {
		v := r.settled(t)
		r.frozen |= t.locks
		return v
	}
	if t.Change == history.ValueSet {
		return r.write(t)
	}
	r.examined[t.Claim] = true
	if want, _, _ := r.split(t.op); t.locks != want {
		return broken(Rules, "the change covers locks %03b of %03b, not all or none", t.locks, want)
	}
	waiter := slices.IndexFunc(r.waiters, func(w claim) bool { return w.op == t.op })
	switch {
	case t.Change == history.Queued, t.Change == history.Granted && waiter < 0:
		return r.arrive(t)
	case t.Change == history.Granted:
		return r.grant(waiter, t.Token)
	case t.Token != 0:
		return r.changeHold(t)
	case waiter < 0 || t.Change != history.Ended:
		return broken(Rules, "there is no such waiter")
	}
	r.waiters = without(r.waiters, waiter)
	r.spent[t.Claim] = t.Ending != history.Lapsed
	return nil
}

func (r *replayer) arrive(t *transition) *Violation {
	if r.spent[t.Claim] {
		return broken(Once, "one acquire made a second claim")
	}
	r.spent[t.Claim] = true
	if v := r.settled(t); v != nil {
		return v
	}
	w := claim{op: t.op, locks: t.locks}
	if r.disagrees(w) {
		return broken(Rules, "the lock has a claim with another limit")
	}
	var i int
	r.table, i = r.enqueue(w)
	switch {
	case t.Change == history.Granted:
		return r.grant(i, t.Token)
	case t.op.Try && r.obstacle(i) != "":
		return broken(Rules, "a try joined the queue")
	case r.doomed(i, r.nested):
		return broken(Rules, "the wait is a deadlock, and was not refused")
	}
	return nil
}

func (r *replayer) grant(i int, token uint64) *Violation {
	if obstacle := r.obstacle(i); obstacle != "" {
		return broken(Rules, "granted although %s", obstacle)
	}
	h := r.waiters[i]
	h.state, h.token = history.Granted, token
	r.waiters, r.holders = without(r.waiters, i), append(slices.Clip(r.holders), h)
	return nil
}

func (r *replayer) changeHold(t *transition) *Violation {
	i := slices.IndexFunc(r.holders, func(h claim) bool { return h.op == t.op && h.token == t.Token })
	switch {
	case i < 0:
		return broken(Rules, "there is no such holder")
	case t.Ending == history.Lapsed && t.told() && !t.op.FreeOnExpiry:
		return broken(Lease, "a lapse freed a lock whose holder had been told, and had not asked for that")
	case t.Ending == history.Forced && r.holders[i].state != history.Releasing:
		return broken(Rules, "a lock that was still held was forced")
	case r.slips(t) && (r.holders[i].state != history.Releasing || t.latest < t.op.Leased):
		return broken(Guards, "another's call freed the lock before its holder's lease had lapsed")
	}
	if (t.Change == history.Releasing || t.Ending == history.Lapsed) && !t.told() && !r.lapsed[t.Token] {
		r.spent[t.Claim], r.lapsed[t.Token] = false, true
	}
	if t.Change == history.Ended {
		r.holders = without(r.holders, i)
	} else {
		r.holders = slices.Clone(r.holders)
		r.holders[i].state = history.Releasing
	}
	return nil
}

// slips reports whether a transition is the end of a hold by a call that must be refused while the hold is alive.
func (c *checker) slips(t *transition) bool {
	byOthers := t.Ending == history.InstanceGone || t.Ending == history.RunOver && c.ownEnd(t.op) > t.latest
	return byOthers && t.told() && t.op.Guarded
}

// nested reports whether a waiter runs inside a hold.
func (c *checker) nested(w, holder claim) bool {
	return holder.token == holder.op.Token && slices.Contains(w.op.Within, holder.op.ID)
}

// explanation returns a test that some state during the call must pass, or nil if the answer
// does not depend on the queue.
func (c *checker) explanation(op *history.Op) func(table) bool {
	switch op.Kind {
	case history.List:
		if op.Outcome == history.OK {
			return func(t table) bool { return t.lists(op.Lock, op.Rows) }
		}
	case history.DropWaiter:
		if op.Outcome == history.OK || op.Outcome == history.NotFound {
			named := func(w claim) bool { return w.op.Run == op.Run && w.locks.Has(op.Lock) }
			return func(t table) bool { return slices.ContainsFunc(t.waiters, named) == (op.Outcome == history.OK) }
		}
	case history.EndRun, history.ConfirmGone, history.KeepHeld, history.Force:
		if op.Outcome == history.HolderLive {
			ofRun := func(h claim) bool { return h.op.Run == op.Run }
			return func(t table) bool { return slices.ContainsFunc(t.holders, ofRun) }
		}
	case history.Acquire:
		locks, _, weak := c.split(op)
		w := claim{op: op, locks: locks}
		switch op.Outcome {
		case history.Invalid:
			return func(t table) bool { return t.disagrees(claim{op: op, locks: op.Locks}) }
		case history.Busy:
			return func(t table) bool { t, i := t.enqueue(w); return t.obstacle(i) != "" }
		case history.Deadlock:
			return func(t table) bool { t, i := t.enqueue(w); return weak || t.doomed(i, c.nested) }
		default:
		}
	default:
	}
	return nil
}
