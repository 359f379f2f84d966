package model

import (
	"slices"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
)

// Values counts what the checks of values, elections and offers had to judge.
type Values struct {
	Writes int `json:"writes"`
	Reads  int `json:"reads"`
	// StaleWrites were refused, and came from a holder that could have written earlier.
	StaleWrites int `json:"staleWrites"`
	Terms       int `json:"terms"`
	// Replaced counts the leaders that died and were followed by another.
	Replaced int `json:"replaced"`
	// Observed counts the changes of leader or value that observers got after their first answer.
	Observed int `json:"observed"`
	// Offers were ignored, and freed their locks.
	Offers int `json:"offers"`
}

// mayWrite reports whether a write has taken effect, or may yet. Only a hold that is lost stays so. Any other refusal
// is not remembered, so a delayed copy may get through.
func mayWrite(op *history.Op) bool {
	return op.Kind == history.SetValue && op.Outcome != history.LockLost
}

// written returns the value that a write leaves.
func written(op *history.Op, token uint64) history.Value {
	if op.Deletes {
		return history.Value{}
	}
	return history.Value{Write: op.ID, Token: token}
}

func (p *projection) setValue(op *history.Op) {
	hold := p.Op(op.Claim)
	st := step{action: write, subject: hold, value: written(op, hold.Token)}
	switch over := p.knownOver(hold); {
	case op.Outcome == history.OK:
		p.add(op, history.SetOf(op.Lock), st, op.Call, op.Return)
	case !alone(hold):
	case op.Outcome == history.LockLost:
		p.onHold(op, hold, isNotHeld)
	case op.Call <= over:
		st.action = tryWrite
		p.add(op, history.SetOf(op.Lock), st, op.Call, over+1)
	}
}

func (p *projection) readValue(op *history.Op, a action) {
	if op.Outcome == history.OK {
		p.verdict.Values.Reads++
		p.add(op, history.SetOf(op.Lock), step{action: a, value: op.Seen[0]}, op.Call, op.Return)
	}
}

// checkStaleWrites wants a write refused if a client knew beforehand that its hold was lost, or if it is shared.
func (c *checker) checkStaleWrites() {
	for _, op := range c.Ops {
		if op.Kind != history.SetValue || op.Outcome == history.Unknown {
			continue
		}
		c.examined[op.ID] = true
		switch hold := c.Op(op.Claim); {
		case op.Outcome == history.LockLost && alone(hold):
			c.verdict.Values.StaleWrites++
		case op.Outcome != history.OK:
		case !alone(hold):
			c.fail(StaleWrite, "%v went through under %v, which does not have the lock to itself", op, hold)
		case c.knownLost(hold) < op.Call:
			c.fail(StaleWrite, "%v went through, though its hold was known to be lost at %v", op, c.knownLost(hold))
		default:
			c.verdict.Values.Writes++
		}
	}
}

// knownLost returns the first time at which a client knew that a hold or a term was releasing or over, or Never.
func (c *checker) knownLost(hold *history.Op) history.Time {
	lost := c.knownOver(hold)
	for _, op := range slices.Concat(c.byClaim[hold.ID], c.byRun[hold.Run]) {
		refused := op.Claim == hold.ID && op.Outcome == history.LockLost
		if refused || op.Kind == history.Interrupt && op.Outcome == history.OK {
			lost = min(lost, op.Return)
		}
	}
	if next := c.successors[hold.ID]; next != nil {
		lost = min(lost, next.Call)
	}
	return lost
}

// write plays the event of a value.
func (r *replayer) write(t *transition) *Violation {
	entitled := func(h claim) bool {
		return h.op == t.op && h.token == t.Token && h.state == history.Granted && h.locks.Has(t.Lock) && alone(h.op)
	}
	if !slices.ContainsFunc(r.holders, entitled) {
		return broken(StaleWrite, "the writer is not the lock's exclusive holder in the state held")
	}
	return nil
}

// checkWrites wants one event for each write that was acknowledged, and at most one for each that may have happened.
func (c *checker) checkWrites(transitions []*transition) {
	type target struct {
		hold history.ID
		lock history.Lock
	}
	type count struct{ events, least, most int }
	counts := map[target]*count{}
	var order []target
	of := func(t target) *count {
		if counts[t] == nil {
			counts[t], order = &count{}, append(order, t)
		}
		return counts[t]
	}
	for _, t := range transitions {
		if t.Change == history.ValueSet {
			of(target{t.Claim, t.Lock}).events++
		}
	}
	for _, op := range c.Ops {
		if op.Group != 0 && mayWrite(op) {
			n := of(target{op.Claim, op.Lock})
			if n.most++; op.Outcome == history.OK {
				n.least++
			}
		}
	}
	for _, t := range order {
		if n := counts[t]; n.events < n.least || n.events > n.most {
			c.fail(Writes, "the journal has %d writes to lock %d under %v, whose client made from %d to %d",
				n.events, t.lock, c.Op(t.hold), n.least, n.most)
		}
	}
}
