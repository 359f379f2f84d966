package model

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
)

// checkLinearizable gives Porcupine one lock at a time.
func (c *checker) checkLinearizable(patience time.Duration) {
	for _, group := range slices.Sorted(maps.Keys(c.groups)) {
		p := projection{checker: c, open: map[step]bool{}}
		for _, op := range c.groups[group] {
			p.project(op)
		}
		for l := range history.Lock(history.GroupSize) {
			model, steps := lockModel(l), p.steps[l]
			switch porcupine.CheckOperationsTimeout(model, steps, patience) {
			case porcupine.Ok:
				continue
			case porcupine.Illegal:
				c.fail(Linearizable, "no order of the calls on lock %d of group %d explains their answers", l, group)
			case porcupine.Unknown:
				c.fail(Undecided, "the checker found no order for lock %d of group %d in %v", l, group, patience)
			}
			c.verdict.Pictures = append(c.verdict.Pictures, Picture{
				Name: fmt.Sprintf("group-%d-lock-%d", group, l),
				Draw: func(w io.Writer) error {
					_, info := porcupine.CheckOperationsVerbose(model, steps, patience)
					return porcupine.Visualize(model, info, w)
				},
			})
			if c.reported[Linearizable]+c.reported[Undecided] >= maxReported {
				return
			}
		}
	}
}

// projection turns the operations of one group into steps on its locks.
type projection struct {
	*checker
	steps [history.GroupSize][]porcupine.Operation
	// open has the steps that maybe has added.
	open map[step]bool
}

func (p *projection) add(source *history.Op, locks history.Set, st step, from, to history.Time) {
	p.examined[source.ID] = p.examined[source.ID] || source.Outcome != history.Unknown
	for l := range locks.All() {
		p.steps[l] = append(p.steps[l], porcupine.Operation{
			ClientId: source.Actor, Input: st, Call: int64(from), Return: int64(to), Metadata: source,
		})
	}
}

// onLock adds a step on one lock. If its outcome is unknown it stays open for ever.
func (p *projection) onLock(op *history.Op, l history.Lock, a action) {
	to := op.Return
	if op.Outcome == history.Unknown {
		to = history.Never
	}
	p.add(op, history.SetOf(l), step{action: a, subject: op}, op.Call, to)
}

// onHold adds a step on every lock of a hold.
func (p *projection) onHold(op, hold *history.Op, a action) {
	if op.Outcome == history.Unknown {
		p.maybe(op, hold, a, op.Call)
	} else {
		p.add(op, hold.Taken, step{action: a, subject: hold}, op.Call, op.Return)
	}
}

// maybe adds a step that may happen at any time from the given one, or never. Once the hold is
// known to be over the step does nothing, so it can be closed just after that.
//
// Of equal steps at most one has an effect, and the first can stand in for the later ones. Each of those would
// double the search.
func (p *projection) maybe(source, hold *history.Op, a action, from history.Time) {
	over, st := p.knownOver(hold), step{action: a, subject: hold}
	switch {
	case from > over:
	case p.open[st]:
		p.add(source, 0, st, from, over+1) // on no lock, so it only counts as examined
	default:
		p.open[st] = true
		p.add(source, hold.Taken, st, from, over+1)
	}
}

func (p *projection) project(op *history.Op) {
	if op.Outcome == history.HolderLive && op.Kind != history.Force {
		// A refusal is not remembered, so a delayed copy may take effect once the holder has gone silent.
		for _, hold := range holds(p.byRun[op.Run]) {
			p.maybe(op, hold, free, op.Call)
		}
		return
	}
	if op.Kind == history.SetValue {
		p.setValue(op)
	}
	if op.Outcome == history.CrossTenant {
		p.onLock(op, history.Gated, isRevoked)
		return
	}
	switch op.Kind {
	case history.Acquire:
		p.acquire(op)
	case history.Renew, history.Validate:
		p.read(op)
	case history.Force:
		p.force(op)
	case history.ReadValue:
		p.readValue(op, hasValue)
	case history.ReadLeader:
		p.readValue(op, hasLeader)
	case history.CheckGrant:
		if op.Outcome == history.OK {
			p.onLock(op, history.Gated, isExported)
		}
	default:
		if op.Outcome == history.OK || op.Outcome == history.Unknown {
			p.write(op)
		}
	}
}

func (p *projection) acquire(op *history.Op) {
	if op.Outcome != history.OK {
		return
	}
	for _, id := range op.Within {
		p.onHold(op, p.Op(id), isHeld)
	}
	if op.Holds() {
		p.onHold(op, op, grant)
		p.maybe(op, op, lapse, op.Leased)
	}
}

func (p *projection) read(op *history.Op) {
	switch hold := p.Op(op.Claim); op.Outcome {
	case history.OK:
		p.onHold(op, hold, isHeld)
		if op.Kind == history.Renew && op.Lock == history.Gated {
			p.onLock(op, history.Gated, isExported)
		}
	case history.LockLost, history.RunEnded:
		p.onHold(op, hold, isNotHeld)
	default:
	}
}

func (p *projection) force(op *history.Op) {
	for _, hold := range holds(p.byRun[op.Run]) {
		if op.Outcome != history.OK && hold.Taken.Has(op.Lock) {
			// Even after a refusal, which is not remembered, a delayed copy may take effect.
			p.maybe(op, hold, tryForce, op.Call)
		}
		switch own := op.Claim == hold.ID; {
		case op.Outcome == history.OK && op.Token == hold.Token:
			p.onHold(op, hold, force)
		case op.Outcome == history.NotReleasing && own:
			p.onHold(op, hold, isNotReleasing)
		case op.Outcome == history.NotFound && own:
			p.onHold(op, hold, isAbsent)
		}
	}
}

// write projects a write that succeeded, or may have.
func (p *projection) write(op *history.Op) {
	// either picks the step by what the answer said of the state before.
	either := func(changed, unchanged, unknown action) action {
		if op.Outcome == history.Unknown {
			return unknown
		} else if op.Changed {
			return changed
		}
		return unchanged
	}
	onRun := func(a action) {
		for _, hold := range holds(p.byRun[op.Run]) {
			if p.Chores && op.Kind != history.KeepHeld {
				p.onHold(op, hold, bar)
			}
			p.onHold(op, hold, a)
		}
	}
	switch op.Kind {
	case history.Release:
		p.onHold(op, p.Op(op.Claim), either(freePresent, free, free))
	case history.ReleaseHold:
		p.onHold(op, p.Op(op.Claim), either(freePresent, isAbsent, free))
	case history.Interrupt:
		onRun(interrupt)
	case history.EndRun, history.ConfirmGone:
		onRun(free)
	case history.KeepHeld:
		onRun(tryForce)
	case history.Freeze:
		p.onLock(op, op.Lock, freeze)
		if op.Timed {
			// The end is a time on the recorder's wall clock, which the faults move.
			p.add(op, history.SetOf(op.Lock), step{action: expireFreeze, subject: op}, op.Call, p.knownThawed(op)+1)
		}
	case history.Thaw:
		p.onLock(op, op.Lock, either(thawFrozen, isThawed, thaw))
	case history.Export:
		p.onLock(op, history.Gated, export)
	case history.Revoke:
		p.onLock(op, history.Gated, revoke)
	default:
	}
}

// knownThawed returns a time by which a freeze was surely over, or Never.
func (p *projection) knownThawed(freeze *history.Op) history.Time {
	for _, op := range p.groups[freeze.Group] {
		if op.Kind == history.Thaw && op.Lock == freeze.Lock && op.Outcome == history.OK && freeze.Outcome == history.OK && op.Call > freeze.Return {
			return op.Return
		}
	}
	return history.Never
}
