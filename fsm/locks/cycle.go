package locks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/stored"
)

// maxCycleText bounds the steps of a cycle that are spelt out.
const maxCycleText = 12

// dependency is one step of a cycle: a waiter is kept from a lock by a holder or by a waiter ahead
// of it, or, with no lock, a holder waits for a claim that is nested in it.
type dependency struct {
	from, on *claimNode
	lock     *lockNode
}

// cycle returns a shortest way from the newcomer back to itself, through claims that simulate has
// left unfinished. There is one: without the newcomer they would all have finished. It returns
// none if a large pool makes the way too long to find, or a change of a pool has just brought another deadlock.
func (g *waitGraph) cycle() []dependency {
	reachedBy := map[*claimNode]dependency{}
	frontier := []*claimNode{g.newcomer}
	for ; len(frontier) > 0 && reachedBy[g.newcomer].from == nil && !g.tooLarge(); frontier = frontier[1:] {
		for _, d := range g.dependencies(frontier[0]) {
			if _, seen := reachedBy[d.on]; !seen && !d.on.finished {
				reachedBy[d.on], frontier = d, append(frontier, d.on)
			}
		}
	}
	var steps []dependency
	for d := reachedBy[g.newcomer]; d.from != nil; d = reachedBy[d.from] {
		if steps = append(steps, d); d.from == g.newcomer {
			break
		}
	}
	slices.Reverse(steps)
	return steps
}

// dependencies returns what holds a claim up. Of the waiters ahead of it, the first that is stuck
// stands for all, unless the newcomer is among them. The holders of a lock are returned only once.
func (g *waitGraph) dependencies(node *claimNode) []dependency {
	var all []dependency
	if node.Token != 0 {
		for _, inner := range node.inner {
			all = append(all, dependency{from: node, on: inner})
		}
		return all
	}
	if node.pool != nil {
		return node.pool.dependencies(g, node)
	}
	for _, lock := range node.locks {
		all = append(all, g.blockers(node, lock)...)
		if wait, found := g.poolWaiterAhead(node, lock); found {
			all = append(all, dependency{node, lock.pool.nodeOf(g, wait), lock})
		}
		if lock.pool != nil && lock.pool == g.newcomer.pool && g.newcomerPasses(node) && g.usable.Has(lock.member) {
			all = append(all, dependency{node, g.newcomer, lock})
		}
	}
	return all
}

func (g *waitGraph) newcomerPasses(node *claimNode) bool {
	return sortKey(g.newcomer.Claim) < sortKey(node.Claim)
}

// blockers returns what keeps a waiter from one lock, among its holders and those who wait for it by name.
func (g *waitGraph) blockers(node *claimNode, lock *lockNode) (all []dependency) {
	if lock.full(node) && !lock.traced {
		lock.traced = true
		for _, holder := range lock.holders {
			all = append(all, dependency{node, holder, lock})
		}
	}
	if rest := lock.queue[lock.served:]; len(rest) > 0 && sortKey(rest[0].Claim) < sortKey(node.Claim) {
		all = append(all, dependency{node, rest[0], lock})
	}
	if slices.Contains(g.newcomer.locks, lock) && g.newcomerPasses(node) {
		all = append(all, dependency{node, g.newcomer, lock})
	}
	return all
}

// describeCycle words a cycle for one caller. Of what the caller may read, it names the locks that
// its tenant may use, and the runs that are its tenant's or that stand in the way on such a lock.
func (v *View) describeCycle(caller *stored.Caller, steps []dependency) string {
	tenant := caller.Tenant
	var text strings.Builder
	fmt.Fprintf(&text, "run %s", steps[0].from.Run)
	steps = slices.DeleteFunc(steps, func(d dependency) bool { return d.lock == nil })
	for i, d := range steps {
		if i == maxCycleText {
			fmt.Fprintf(&text, ", and so on for %d more steps", len(steps)-i)
			break
		}
		lock, run := "a lock of another tenant", "a run of another tenant"
		owner := d.lock.name.owner()
		mayNameEither := v.mayName(caller, owner, d.from.Claim) || v.mayName(caller, owner, d.on.Claim)
		visible := mayNameEither && v.checkExport(d.lock.name.lock(), tenant) == nil
		if visible {
			lock = d.lock.name.String()
		}
		if visible && d.from.pool != nil && d.lock != d.from.pool.row {
			lock = fmt.Sprintf("a member of %s, such as %s", d.from.pool.name, lock)
		}
		if own := d.on.Caller.Tenant == tenant; own && v.mayName(caller, owner, d.on.Claim) {
			run = "run " + d.on.Run
		} else if own || visible {
			run = v.describeRun(caller, owner, d.on.Claim)
		}
		verb, relation := ", which waits for", "held by"
		if i == 0 {
			verb = " wants"
		}
		if d.on.Token == 0 {
			relation = "behind"
		}
		fmt.Fprintf(&text, "%s %s, %s %s", verb, lock, relation, run)
		if first := steps[0].from; i == len(steps)-1 && v.awaits(d.on.Key, first.Claim) {
			fmt.Fprintf(&text, ", which waits for run %s to end", buildOf(first.Claim))
		}
	}
	return text.String()
}
