package sim

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/internal/notify"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/raftstore"
)

const (
	electionTimeout = 300 * time.Millisecond
	// recoveryLimit is how long a cluster has, after the last fault, to be whole again.
	recoveryLimit = 30 * time.Second
)

// world is one cluster with its network, its clients and its checks. It lives in a synctest bubble.
type world struct {
	seed  uint64
	plan  plan
	began time.Time
	nodes []*node
	net   *network
	check *checker
	// faulty ends when the faults do, and running when the schedule does.
	faulty, running context.Context
	heal, end       context.CancelFunc
	actors          sync.WaitGroup
	// removals counts the calls of RemoveNode that have not returned.
	removals atomic.Int32
	restarts notify.Signal

	mu     sync.Mutex
	trace  io.Writer
	result result
	// script, if it is set, decides the faults in place of the plan.
	script func(step) fault
}

// result is what a schedule did, and the first violation that it found.
type result struct {
	Faults                                    map[faultKind]int
	Writes, Reads, Elections, SnapshotsCopied int
	Transfers, MemberChanges                  int
	Violation                                 *violation
}

func newWorld(seed uint64, p plan, trace io.Writer) *world {
	w := &world{seed: seed, plan: p, began: time.Now(), trace: trace, result: result{Faults: map[faultKind]int{}}}
	w.running, w.end = context.WithCancel(context.Background())
	w.faulty, w.heal = context.WithCancel(w.running)
	w.net, w.check = newNetwork(w), newChecker(w)
	w.note(nil, "%s", p)
	for i := range p.nodes {
		w.nodes = append(w.nodes, newNode(w, nodeName(i)))
	}
	return w
}

func (w *world) start() {
	for _, n := range w.nodes {
		w.actors.Go(n.run)
	}
}

// runSchedule runs the faults of one seed, lets the cluster recover, and checks it.
func runSchedule(seed uint64, trace io.Writer) result {
	w := newWorld(seed, randomPlan(newRandom(seed, "plan")), trace)
	w.start()
	for i := range 2 {
		w.actors.Go(func() { w.runWriter(w.random("writer", i)) })
	}
	w.actors.Go(func() { w.runReader(w.random("reader")) })
	var operator sync.WaitGroup
	operator.Go(func() { w.runOperator(w.random("operator")) })

	pace.Sleep(w.running, w.plan.length)
	w.note(nil, "the faults end")
	w.heal()
	operator.Wait()
	w.checkRecovery()
	return w.stop()
}

// checkRecovery requires that a write goes through, and that every node then votes and has that write.
func (w *world) checkRecovery() {
	ctx, cancel := context.WithTimeout(w.running, recoveryLimit)
	defer cancel()
	written := w.await(ctx, func() bool {
		leader := w.leader()
		return leader != nil && w.write(leader) == nil
	})
	if !written {
		w.violate(recovery, "no write went through for %s after the faults", recoveryLimit)
		return
	}
	if !w.await(ctx, func() bool { w.addOutsiders(ctx); return w.whole() }) {
		for _, n := range w.nodes {
			w.note(n, "ends as %s", n.describe())
		}
		w.violate(recovery, "a node has not caught up %s after the faults", recoveryLimit)
		return
	}
	w.check.compareLogs()
}

// whole reports whether the nodes are the voters, and each is ready and has every acknowledged write.
func (w *world) whole() bool {
	acknowledged := w.check.visible(raftstore.Essential)
	for _, n := range w.nodes {
		p := n.process()
		if p == nil || !p.store.Status().Ready || p.machine.count() < acknowledged {
			return false
		}
		voters := 0
		for _, member := range p.store.Members() {
			if w.processOf(member.ID) == nil || !member.Voter {
				return false
			}
			voters++
		}
		if voters != len(w.nodes) {
			return false
		}
	}
	return true
}

// stop ends the schedule, and waits for the goroutines of its nodes.
func (w *world) stop() result {
	w.end()
	w.actors.Wait()
	time.Sleep(15 * time.Second) // for the last calls to time out
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.result
}

// await reports false if ctx ends before the condition holds.
func (w *world) await(ctx context.Context, condition func() bool) bool {
	for !condition() {
		if !pace.Sleep(ctx, 50*time.Millisecond) {
			return false
		}
	}
	return true
}

func (w *world) random(name ...any) *random { return newRandom(w.seed, fmt.Sprint(name...)) }

// leaders returns the processes that believe they lead. A deposed one may be among them.
func (w *world) leaders() (leaders []*leader) {
	for _, n := range w.nodes {
		if p := n.process(); p != nil {
			if lead := p.lead.Load(); lead != nil {
				leaders = append(leaders, &leader{p, lead})
			}
		}
	}
	return leaders
}

// leader returns the one of the latest term, or nil.
func (w *world) leader() (latest *leader) {
	for _, l := range w.leaders() {
		if l.Current() && (latest == nil || l.Term() > latest.Term()) {
			latest = l
		}
	}
	return latest
}

// processOf returns nil if the node is down, or has been wiped.
func (w *world) processOf(id raftstore.NodeID) *process {
	if p := w.node(id.Name()).process(); p != nil && p.id == id {
		return p
	}
	return nil
}

func nodeName(i int) string { return fmt.Sprint("n", i+1) }

func (w *world) node(name string) *node { return w.nodes[name[1]-'1'] }

// faultAt decides what happens at a step.
func (w *world) faultAt(r *random, s step) fault {
	if w.faulty.Err() != nil {
		return fault{}
	}
	w.mu.Lock()
	script := w.script
	w.mu.Unlock()
	if script != nil {
		return script(s)
	}
	return w.plan.draw(r, s)
}

// note adds a line to the trace. n is the node that it is about, or nil.
func (w *world) note(n *node, format string, args ...any) {
	name := "--"
	if n != nil {
		name = n.name
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.result.Violation == nil && w.running.Err() == nil {
		_, _ = fmt.Fprintf(w.trace, "%7.3fs %s %s\n", time.Since(w.began).Seconds(), name, fmt.Sprintf(format, args...))
	}
}

// noteFault counts a fault, and adds it to the trace.
func (w *world) noteFault(n *node, kind faultKind, format string, args ...any) {
	w.tally(func(r *result) { r.Faults[kind]++ })
	w.note(n, "FAULT %s: %s", kind, fmt.Sprintf(format, args...))
}

func (w *world) tally(add func(*result)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	add(&w.result)
}

// violate ends the schedule with a violation, unless it has ended.
func (w *world) violate(broken property, format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running.Err() == nil {
		w.result.Violation = &violation{broken, fmt.Sprintf(format, args...), time.Since(w.began)}
		w.end()
	}
}
