//go:build linux

// Package faults holds what the suite does to a cluster, and the seeded order in which it does it.
// Each fault undoes itself before it returns, and looks for proof that it had an effect.
package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/cluster"
	"github.com/varroa-fleet/recorder/chaos/internal/network"
	"github.com/varroa-fleet/recorder/internal/pace"
)

// class groups faults. Only those of different classes are mixed, so that no two fight over a process.
type class int

const (
	ofNodeLinks class = iota
	ofClientLinks
	ofMachines
	ofClocks
	ofHolders
	ofGateways
	ofMites
)

// Fault is one kind of trouble.
type Fault struct {
	Name   string
	class  class
	inject func(*scene, context.Context) (Outcome, error)
}

// OfClocks reports whether the fault makes wall clocks wrong.
func (f Fault) OfClocks() bool { return f.class == ofClocks }

// Outcome is what came of one injection.
type Outcome struct {
	// Effective is false if the fault left no sign of having struck.
	Effective bool
	Detail    string
}

// All returns every fault.
func All() []Fault {
	return []Fault{
		{"isolate-leader", ofNodeLinks, (*scene).isolateLeader},
		{"isolate-follower", ofNodeLinks, (*scene).isolateFollower},
		{"split-brain", ofNodeLinks, (*scene).splitBrain},
		{"one-way", ofNodeLinks, (*scene).oneWay},
		{"bridge", ofNodeLinks, (*scene).bridge},
		{"flap", ofNodeLinks, (*scene).flap},
		{"packet-loss", ofNodeLinks, (*scene).packetLoss},
		{"cut-clients-some", ofClientLinks, (*scene).cutClientsFromSome},
		{"cut-clients-all", ofClientLinks, (*scene).cutClientsFromAll},
		{"lose-replies", ofClientLinks, (*scene).loseReplies},
		{"kill-one", ofMachines, kill(1)},
		{"kill-two", ofMachines, kill(2)},
		{"kill-all", ofMachines, kill(3)},
		{"pause-leader", ofMachines, (*scene).pauseLeader},
		{"crash-snapshot", ofMachines, (*scene).crashInSnapshot},
		{"crash-install", ofMachines, (*scene).crashInInstall},
		{CrashChore, ofMachines, (*scene).crashInChore},
		{"disk-full", ofMachines, (*scene).fillDisk},
		{"disk-hang", ofMachines, (*scene).hangDisk},
		{"power-loss-one", ofMachines, losePower(1)},
		{"power-loss-all", ofMachines, losePower(3)},
		{"clock-forward", ofClocks, jumpClock(time.Hour)},
		{"clock-back", ofClocks, jumpClock(-time.Hour)},
		{"pause-holder", ofHolders, (*scene).pauseHolder},
		{"cut-holder", ofHolders, (*scene).cutHolder},
		{"kill-gateway-one", ofGateways, killGateways(1)},
		{"kill-gateway-both", ofGateways, killGateways(2)},
		{"kill-mite-busy", ofMites, killBusyMite(false)},
		{"kill-mite-wardens", ofMites, killBusyMite(true)},
		{"kill-mite-starting", ofMites, (*scene).killStartingMite},
		{"kill-mite-stopping", ofMites, (*scene).killStoppingMite},
		{"pause-mite", ofMites, (*scene).pauseMite},
		{"cut-mites", ofClientLinks, (*scene).cutMites},
	}
}

// Select returns the faults that a list names, with commas between. An entry also selects the
// faults whose names continue it after a dash, and "all" selects every one.
func Select(list string) ([]Fault, error) {
	chosen := map[string]bool{}
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		var names []string
		found := false
		for _, f := range All() {
			names = append(names, f.Name)
			if entry == "all" || strings.HasPrefix(f.Name+"-", entry+"-") {
				chosen[f.Name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("there is no fault %q; the choices are all, %s", entry, strings.Join(names, ", "))
		}
	}
	return slices.DeleteFunc(All(), func(f Fault) bool { return !chosen[f.Name] }), nil
}

// Injection is one fault, with all that is left to chance in it decided.
type Injection struct {
	Fault
	// Delay is from the start of its round.
	Delay  time.Duration
	length time.Duration
	seed   uint64
}

// Inject runs the fault, which ends early if ctx does. It tells violate of a promise that it sees
// broken. An error is a failure of the suite, not of the cluster.
func (in Injection) Inject(ctx context.Context, c *cluster.Cluster, violate func(check, detail string)) (Outcome, error) {
	s := &scene{Cluster: c, random: rand.New(rand.NewPCG(in.seed, 0)), length: in.length, violate: violate}
	return in.inject(s, ctx)
}

// scene is what one injection works with.
type scene struct {
	*cluster.Cluster
	random  *rand.Rand
	length  time.Duration
	violate func(check, detail string)
}

// byRole returns the leader and then the followers. With no leader, the order is by chance.
func (s *scene) byRole(ctx context.Context) []*cluster.Node {
	nodes := s.shuffled()
	if i := slices.Index(nodes, s.Leader(ctx)); i > 0 {
		nodes[0], nodes[i] = nodes[i], nodes[0]
	}
	return nodes
}

func (s *scene) shuffled() []*cluster.Node {
	nodes := slices.Clone(s.Nodes)
	s.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}

// victims returns the nodes in an order that begins with the leader two times in three.
func (s *scene) victims(ctx context.Context) []*cluster.Node {
	nodes := s.byRole(ctx)
	if s.random.IntN(3) == 0 {
		slices.Reverse(nodes)
	}
	return nodes
}

func (s *scene) toss() bool { return s.random.IntN(2) == 0 }

func parties(nodes []*cluster.Node) []network.Party {
	all := make([]network.Party, len(nodes))
	for i, n := range nodes {
		all[i] = n.Party
	}
	return all
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(random.Int64N(int64(most-least)))).Round(time.Millisecond)
}

// await polls until the condition holds, and reports false if that takes longer than limit.
func await(ctx context.Context, limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); {
		if time.Now().After(deadline) || !pace.Sleep(ctx, 10*time.Millisecond) {
			return false
		}
	}
	return true
}
