package objects

import (
	"cmp"
	"slices"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Any one access comes from at most one object of each kind, such as a binding, its role, a Placement and an
// export. So no part gives access that neither the old objects nor the new ones give, if the parts go in this order:
//
//  1. changes that only take access away, after which there is no more than before;
//  2. changes that both take and give, in one part unless they are all of one kind;
//  3. changes that only give, before which there is no more than afterwards.
//
// If only objects of one kind change access, any order is safe. It is then the reverse, so that what moves from
// one object to another has no gap.

// plan cuts the objects of an apply into parts.
type plan struct {
	caller  *stored.Caller
	manager string

	// whole is the load of all objects, and writes has those that change.
	whole  load
	writes []write
	// These are the fields of each ApplyPart.
	narrowsCaller, replaces bool
}

type write struct {
	// index is the object's among those that were checked, and version the one that it replaces.
	index   int
	version uint64
	kind    stored.Kind
	effect  access.Effect
	load    load
}

// load is what objects ask of one log entry.
type load struct{ objects, bytes, oldBytes, checkRows int }

func (l load) plus(other load) load {
	return load{l.objects + other.objects, l.bytes + other.bytes, l.oldBytes + other.oldBytes, l.checkRows + other.checkRows}
}

func (l load) fits() bool {
	if l.objects <= 1 {
		return true
	}
	// A stored object has its version and status besides.
	small := l.bytes <= limits.PartBytes && l.oldBytes <= 2*limits.PartBytes
	return small && l.objects <= limits.PartObjects && l.checkRows <= limits.CheckRows
}

func loadOf(writes []write) (sum load) {
	for _, w := range writes {
		sum = sum.plus(w.load)
	}
	return sum
}

// add notes an object that has passed its checks.
func (p *plan) add(v *View, index int, c access.Change, checkRows int) {
	key := c.Key()
	w := write{index: index, version: c.Before.GetVersion(), kind: key.Kind}
	w.load = load{1, content(c.After).SizeVT(), c.Before.SizeVT(), checkRows + indexRows(c.After.GetTeam())}
	if p.whole = p.whole.plus(w.load); leavesAsItIs(c, p.manager) {
		return
	}
	// A new role gives nothing until something refers to it.
	if c.Before != nil || !key.IsRole() || v.policy.Refers(key) {
		w.effect = access.EffectOf(c)
	}
	p.writes = append(p.writes, w)
	if c.Before != nil && key.Kind != stored.Kind_KIND_TEAM {
		p.replaces = true
		p.narrowsCaller = p.narrowsCaller || w.effect.Takes && access.MayServe(c.Before, p.caller)
	}
}

// parts returns the writes in their order, cut into parts.
func (p *plan) parts() ([][]write, *pb.Refusal) {
	oneKind := ofOneKind(p.writes)
	rank := func(w write) int {
		switch {
		case w.effect == access.Effect{}:
			return 0
		case w.effect.Gives && w.effect.Takes:
			return 2
		case w.effect.Takes != oneKind:
			return 1
		}
		return 3
	}
	var stages [4][]write
	for _, w := range p.writes {
		stages[rank(w)] = append(stages[rank(w)], w)
	}
	var c cutter
	for i, stage := range stages {
		if i == 2 && !ofOneKind(stage) {
			if !loadOf(stage).fits() {
				return nil, refusal.Invalid("the apply both gives and takes access in %d stored objects of several kinds. "+
					"Those must change together, which is past the limit of %d objects and %d KiB; apply one kind at a time",
					len(stage), limits.PartObjects, limits.PartBytes>>10)
			}
			c.add(stage...)
			continue
		}
		// A role goes before what refers to it.
		slices.SortStableFunc(stage, func(a, b write) int { return cmp.Compare(roleOrder[a.kind], roleOrder[b.kind]) })
		for _, w := range stage {
			c.add(w)
		}
	}
	return append(c.parts, c.last), nil
}

var roleOrder = map[stored.Kind]int{stored.Kind_KIND_JENKINS_ROLE: -2, stored.Kind_KIND_VARROA_ROLE: -1}

// ofOneKind reports whether the writes that change access are all of one kind.
func ofOneKind(writes []write) bool {
	kinds := map[stored.Kind]bool{}
	for _, w := range writes {
		if w.effect != (access.Effect{}) {
			kinds[w.kind] = true
		}
	}
	return len(kinds) <= 1
}

type cutter struct {
	parts [][]write
	last  []write
	load  load
}

// add puts writes into one part.
func (c *cutter) add(writes ...write) {
	more := loadOf(writes)
	if !c.load.plus(more).fits() {
		c.parts, c.last, c.load = append(c.parts, c.last), nil, load{}
	}
	c.last, c.load = append(c.last, writes...), c.load.plus(more)
}
