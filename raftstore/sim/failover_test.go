package sim

import (
	"fmt"
	"testing"
	"time"
)

// failOver ends the leader, and returns how long a write then takes to go through, and how many elections.
func (s scenario) failOver(powerLost bool) (took time.Duration, terms uint64) {
	s.t.Helper()
	old, began := s.currentLeader(), time.Now()
	old.crash(2*time.Second, powerLost)
	s.mustWrite(1)
	return time.Since(began), s.currentLeader().Term() - old.Term()
}

// killLeader requires that one election replaces the leader, within a time.
func (s scenario) killLeader(limit time.Duration) {
	s.t.Helper()
	if took, terms := s.failOver(false); took > limit || terms != 1 {
		s.t.Errorf("the next write took %s and %d terms", took, terms)
	}
}

func TestAKilledLeaderIsReplacedWithoutATimeout(t *testing.T) {
	for _, nodes := range []int{3, 5} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			runPlanned(t, plan{nodes: nodes, snapshotEntries: 1000}, func(s scenario) {
				for range 10 {
					s.until("all are back", s.whole)
					s.killLeader(electionTimeout / 5)
				}
			})
		})
	}
}

func TestTheFollowerWithTheLongerLogReplacesAKilledLeader(t *testing.T) {
	for behind := range 2 {
		runScenario(t, 1000, func(s scenario) {
			first := s.nodes[2]
			s.makeLeader(first)
			s.until("all have caught up", s.whole)
			lagging, ahead := s.nodes[behind], s.nodes[1-behind]
			const cut = electionTimeout / 2
			mended := time.Now().Add(cut)
			s.net.block([]*node{first}, []*node{lagging}, cut)
			// The pause lets an append set out and be held up. No other is sent while that one is unanswered.
			s.mustWrite(1)
			time.Sleep(cut / 4)
			s.mustWrite(1)
			time.Sleep(time.Until(mended) - ms)
			s.killLeader(electionTimeout / 4)
			if leader := s.currentLeader().node; leader != ahead {
				s.t.Errorf("%s leads, although %s had the longer log", leader.name, ahead.name)
			}
		})
	}
}

func TestASilentVoterDelaysTheSuccessorOfAKilledLeaderOnlyBriefly(t *testing.T) {
	runPlanned(t, plan{nodes: 5, snapshotEntries: 1000}, func(s scenario) {
		s.makeLeader(s.nodes[0])
		s.until("all have caught up", s.whole)
		silent := s.nodes[1]
		s.net.block(s.except(silent), []*node{silent}, 2*time.Second)
		s.net.block([]*node{silent}, s.except(silent), 2*time.Second)
		s.killLeader(electionTimeout / 2)
	})
}

func TestALeaderWhoseHostIsLostIsReplacedInLittleMoreThanOneTimeout(t *testing.T) {
	runScenario(t, 1000, func(s scenario) {
		// Raft's own random timer still runs, and can have a follower stand out of turn. That splits about one vote
		// in 250, so a few failovers may be slow.
		const losses, tolerated = 20, 4
		var misses []string
		for range losses {
			s.until("all are back", s.whole)
			// The clock is simulated. hashicorp/raft alone takes about three timeouts.
			if took, terms := s.failOver(true); took < electionTimeout/2 || took > electionTimeout*3/2 || terms != 1 {
				misses = append(misses, fmt.Sprintf("%s and %d terms", took, terms))
			}
		}
		if len(misses) > tolerated {
			s.t.Errorf("of %d failovers, these took %q", losses, misses)
		}
	})
}

func TestALeaderThatStillRunsIsNotReplacedEarly(t *testing.T) {
	const brief = electionTimeout / 2
	silence := func(s scenario, leader *node, others []*node) {
		s.net.block([]*node{leader}, others, brief)
		s.net.block(others, []*node{leader}, brief)
	}
	for name, trouble := range map[string]func(s scenario, leader *node, followers []*node){
		"it pauses, or its links flap": silence,
		"its connections are reset": func(s scenario, leader *node, followers []*node) {
			s.net.resetAll(leader, followers)
		},
		"its connections are reset, and its links then go down": func(s scenario, leader *node, followers []*node) {
			s.net.resetAll(leader, followers)
			silence(s, leader, followers)
		},
		"its accept queue is full": func(s scenario, leader *node, followers []*node) {
			s.net.refuse(followers, leader, brief)
			s.net.resetAll(followers[0], followers[1:]) // so that the followers look into their leader
			s.arm(&strike{node: leader, kind: commonMessage, prefix: "AppendEntries", nth: 1, fault: fault{kind: reset}})
		},
		"one follower takes it for dead": func(s scenario, leader *node, followers []*node) {
			s.net.refuse(followers[:1], leader, brief)
			s.net.resetAll(leader, followers[:1])
		},
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, 1000, func(s scenario) {
				l := s.currentLeader()
				for range 20 {
					trouble(s, l.node, s.except(l.node))
					time.Sleep(2 * brief)
					s.mustWrite(1)
				}
				for _, n := range s.nodes {
					if term := n.process().store.Status().Term; term != l.Term() {
						s.t.Errorf("%s has gone from term %d to %d", n.name, l.Term(), term)
					}
				}
			})
		})
	}
}
