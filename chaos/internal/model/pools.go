package model

import (
	"maps"
	"slices"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
)

// Pools counts what the checks of pools had to judge.
type Pools struct {
	// Grants are from a pool, and Several those of them that had more than one member and had waited.
	Grants  int `json:"grants"`
	Several int `json:"several"`
	ByName  int `json:"byName"`
	Edits   int `json:"edits"`
	// Removed counts the holds that had a member when an edit removed it.
	Removed int `json:"removed"`
	// Outlasted counts the reservations that ended while a guest held their lock.
	Reservations int `json:"reservations"`
	Outlasted    int `json:"outlasted"`
	// Thawed counts the freezes by pattern that had kept a free member from a waiter.
	Thawed int `json:"thawed"`
	// Limited counts the holders that worked until they were stopped, under a maxHold and with true clocks.
	Limited int `json:"limited"`
}

// selected returns the members that meet a selector.
func selected(d history.Definition, s history.Selector) history.Members {
	return d.Members & map[history.Selector]history.Members{
		history.Any: d.Members, history.Red: d.Red, history.NotRed: ^d.Red,
		history.GPU: d.GPU, history.NoGPU: ^d.GPU, history.RedGPU: d.Red & d.GPU,
	}[s]
}

// usable returns the members that an acquire could be given. One for which the pool has too few can use none.
func usable(d history.Definition, op *history.Op) history.Members {
	if op.Named != 0 {
		return op.Named
	}
	if members := selected(d, op.Selector); members.Len() >= op.Quantity {
		return members
	}
	return 0
}

func editsOf(ops []*history.Op) []*history.Op {
	return slices.DeleteFunc(slices.Clone(ops), func(op *history.Op) bool { return op.Kind != history.EditPool })
}

// checkPoolClients judges what the callers of each pool were told.
func (c *checker) checkPoolClients() {
	for _, pool := range slices.Sorted(maps.Keys(c.pools)) {
		edits := editsOf(c.pools[pool])
		c.verdict.Pools.Edits += len(edits)
		var holds []*history.Op
		for _, op := range c.pools[pool] {
			switch {
			case op.Kind != history.TakeMembers:
			case op.Outcome == history.Invalid:
				c.checkTooFew(op, edits)
			case op.Outcome == history.OK && !op.Reserves:
				holds = append(holds, op)
				c.checkMaxHold(op)
			}
		}
		c.checkMemberBeliefs(holds)
	}
}

// checkTooFew wants a refused acquire to have been impossible at some moment of its call.
func (c *checker) checkTooFew(op *history.Op, edits []*history.Op) {
	c.examined[op.ID] = true
	for i, edit := range edits {
		replaced := i+1 < len(edits) && edits[i+1].Outcome == history.OK && edits[i+1].Return < op.Call
		if edit.Call <= op.Return && !replaced && usable(edit.Definition, op) == 0 {
			return
		}
	}
	c.fail(Answers, "the pool had enough members throughout %v %s", op, op.Error)
}

// checkMaxHold counts from the answer, which is later than the grant. The limit is by the leader's wall clock.
func (c *checker) checkMaxHold(op *history.Op) {
	limit := op.MaxHold
	if op.Got.Has(history.CappedMember) && (limit == 0 || limit > history.PolicyMaxHold) {
		limit = history.PolicyMaxHold
	}
	if limit == 0 || op.ClockJumped {
		return
	}
	if op.Overstayed {
		c.verdict.Pools.Limited++
	}
	if until := max(op.Believed, op.Leased); until > op.Return+limit {
		c.fail(MaxHold, "%v has a limit of %v, and its holder was let work until %v", op, limit, until)
	}
}

func (c *checker) checkMemberBeliefs(holds []*history.Op) {
	slices.SortFunc(holds, func(a, b *history.Op) int { return int(a.Return - b.Return) })
	var longest [history.PoolSize]*history.Op
	for _, op := range holds {
		c.examined[op.ID] = true
		for member := range op.Got.All() {
			other := longest[member]
			if other != nil && op.Believed >= op.Return && other.Believed > op.Return {
				c.fail(Exclusion, "%v got member %d, which %v believed it held until %v", op, member, other, other.Believed)
			}
			if other == nil || op.Believed > other.Believed {
				longest[member] = op
			}
		}
	}
}
