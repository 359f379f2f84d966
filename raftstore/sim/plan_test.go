package sim

import (
	"fmt"
	"strings"
	"time"
)

// stepKind is a kind of step at which a fault can strike.
type stepKind string

const (
	stableWrite   stepKind = "term and vote"
	logWrite      stepKind = "log"
	snapshotWrite stepKind = "snapshot"
	identityWrite stepKind = "identity"
	// A rare message is part of an election, a transfer or the sending of a snapshot.
	rareMessage   stepKind = "rare message"
	commonMessage stepKind = "common message"
)

// faultKind is what goes wrong.
type faultKind string

const (
	noFault faultKind = ""

	crashBefore faultKind = "crash before a write"
	crashAfter  faultKind = "crash after a write"
	stall       faultKind = "stalled write"
	writeError  faultKind = "failed write"

	lose   faultKind = "lost message"
	reset  faultKind = "reset connection"
	delay  faultKind = "late message"
	repeat faultKind = "repeated message"

	kill      faultKind = "killed node"
	powerLoss faultKind = "power loss"
	partition faultKind = "partition"
	refusal   faultKind = "refused connections"
	wipe      faultKind = "wiped node"
)

// step is one write or one message.
type step struct {
	kind stepKind
	// node is the writer, or the sender.
	node *node
	what string
	// fresh marks the first write of a node after its state was replaced by a snapshot's.
	fresh bool
}

type fault struct {
	kind faultKind
	// lasts is the length of a stall or a delay, or the time until a crashed node starts again.
	lasts time.Duration
	// untilRestart ends a stall early, as soon as any node starts. What the stalled node had in mind is then most out
	// of date, and the other has just forgotten all that was not on its disk.
	untilRestart bool
}

// plan is the character of a schedule. Each seed turns some faults up and leaves others out, which reaches rare
// states sooner than a steady mix of all would.
type plan struct {
	nodes int
	// length is how long the faults go on.
	length time.Duration
	// writePause and actionPause are the longest pauses of a client and of the operator. 0 leaves the actor out.
	writePause, actionPause time.Duration
	actions                 []action

	snapshotEntries int64
	trailingEntries uint64

	rates                     map[stepKind]float64
	diskFaults, messageFaults []faultKind
	// slowApplies is the share of entries that take long to apply. A follower can then show one before its leader does.
	slowApplies float64
	// ailments, unless it is nil, gives each node disk faults of its own, or none.
	ailments map[string]ailment
	// These bound fault.lasts.
	shortestStall, longestStall, longestDowntime time.Duration
}

// ailment is the faults of one node's disk, at those writes whose names have a prefix.
type ailment struct {
	writes string
	kinds  []faultKind
}

const ms = time.Millisecond

// randomPlan gives half of the schedules any mix of faults. The others press on one part of Raft, and leave the rest
// of the cluster well enough to keep that part busy.
func randomPlan(r *random) plan {
	p := plan{
		nodes:           oneOf(r, 3, 3, 5),
		length:          7 * time.Second,
		writePause:      oneOf(r, 100*ms, 300*ms, 1000*ms),
		actionPause:     oneOf(r, 100*ms, 400*ms, 1500*ms),
		snapshotEntries: oneOf[int64](r, 6, 20, 60, 1000),
		trailingEntries: oneOf[uint64](r, 1, 3, 10),
		rates: map[stepKind]float64{
			stableWrite:   oneOf(r, 0, 0.03, 0.1, 0.2),
			logWrite:      oneOf(r, 0, 0.005, 0.03),
			snapshotWrite: oneOf(r, 0, 0.05, 0.2),
			identityWrite: oneOf(r, 0, 0.1),
			rareMessage:   oneOf(r, 0, 0.05, 0.2),
			commonMessage: oneOf(r, 0, 0, 0.003, 0.02),
		},
		diskFaults:      someOf(r, crashBefore, crashAfter, stall, stall, writeError),
		messageFaults:   someOf(r, lose, reset, delay, repeat),
		slowApplies:     0.05,
		shortestStall:   50 * ms,
		longestStall:    oneOf(r, 1000*ms, 3000*ms, 8000*ms),
		longestDowntime: oneOf(r, 30*ms, 500*ms, 4000*ms),
	}
	p.actions = someOf[action](r, transferLead, transferLead, killNode, cutPower, splitNetwork, feignDeath, removeNode, wipeNode)
	if r.chance(0.5) {
		oneOf(r, p.pressElections, p.pressElections, p.pressCatchingUp, p.pressCatchingUp, p.pressSlowDisks)(r)
	}
	return p
}

func (p *plan) pressElections(r *random) {
	p.actions, p.actionPause = []action{transferLead}, 50*ms
	p.rates = map[stepKind]float64{stableWrite: 0.35, rareMessage: oneOf(r, 0, 0, 0.1)}
	// One machine has a slow disk, and another keeps crashing.
	p.ailments = map[string]ailment{}
	slow := oneOf(r, 0, 1, 2)
	p.ailments[nodeName(slow)] = ailment{oneOf(r, "term", "a vote"), []faultKind{stall}}
	p.ailments[nodeName((slow+oneOf(r, 1, 2))%3)] = ailment{oneOf(r, "", "a vote"), []faultKind{crashBefore, crashAfter}}
	p.writePause = 100 * ms
	p.messageFaults = []faultKind{lose, delay}
	p.shortestStall, p.longestStall, p.longestDowntime = electionTimeout, 1000*ms, 30*ms
}

func (p *plan) pressCatchingUp(r *random) {
	p.actions = someOf[action](r, killNode, splitNetwork, wipeNode)
	p.snapshotEntries, p.trailingEntries = oneOf[int64](r, 10, 30), 1
	p.rates = map[stepKind]float64{logWrite: 0.05, snapshotWrite: 0.05, rareMessage: 0.1, commonMessage: 0.01}
	p.longestDowntime = 2000 * ms
}

func (p *plan) pressSlowDisks(r *random) {
	p.rates = map[stepKind]float64{stableWrite: 0.02, logWrite: oneOf(r, 0.003, 0.02), snapshotWrite: 0.1}
	p.diskFaults, p.shortestStall, p.longestStall = []faultKind{stall}, 1000*ms, 20_000*ms
}

// someOf returns at least one of the choices.
func someOf[T any](r *random, choices ...T) (some []T) {
	for len(some) == 0 {
		for _, choice := range choices {
			if r.chance(0.6) {
				some = append(some, choice)
			}
		}
	}
	return some
}

// draw decides what happens at a step.
func (p plan) draw(r *random, s step) fault {
	// A fresh step comes about once in a schedule, so at the usual rate it would almost never be struck.
	rate := p.rates[s.kind]
	if s.fresh && rate > 0 {
		rate = 0.5
	}
	if !r.chance(rate) {
		return fault{}
	}
	kinds := p.diskFaults
	if s.kind == rareMessage || s.kind == commonMessage {
		kinds = p.messageFaults
	} else if p.ailments != nil {
		ailment, ill := p.ailments[s.node.name]
		if !ill || !strings.HasPrefix(s.what, ailment.writes) {
			return fault{}
		}
		kinds = ailment.kinds
	}
	kind := oneOf(r, kinds...)
	if kind == stall || kind == delay || kind == repeat {
		lasts := r.between(p.shortestStall, p.longestStall)
		return fault{kind: kind, lasts: lasts, untilRestart: kind == stall && r.chance(0.5)}
	}
	return fault{kind: kind, lasts: p.downtime(r)}
}

func (p plan) downtime(r *random) time.Duration {
	return r.between(p.longestDowntime/20, p.longestDowntime)
}

func (p plan) String() string {
	var rates []string
	for _, kind := range []stepKind{stableWrite, logWrite, snapshotWrite, identityWrite, rareMessage, commonMessage} {
		rates = append(rates, fmt.Sprintf("%s %g%%", kind, 100*p.rates[kind]))
	}
	return fmt.Sprintf("%d nodes, a snapshot every %d entries; faults for each step: %s",
		p.nodes, p.snapshotEntries, strings.Join(rates, ", "))
}
