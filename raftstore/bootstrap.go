package raftstore

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"

	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/raftstore/gossip"
)

// foundingDelay is how long a node listens for an existing cluster before it founds one. Members
// that have lost their leader call on every address they know more often than that.
const foundingDelay = 750 * time.Millisecond

// bootstrap founds a cluster with other empty nodes, or waits until one admits this node.
//
// Gossip gives each node a different view, so founding takes two steps. First every founder binds
// itself, on disk and for good, to one cluster id and its list of founders. Only a node that sees
// them all bound writes Raft's first configuration. No node can so be counted in two clusters.
func (s *Store[R]) bootstrap() {
	reminder := rate.Sometimes{Interval: 10 * time.Second}
	began := time.Now()
	for ok := true; ok && len(s.members()) == 0; ok = pace.Sleep(s.ctx, pollInterval) {
		waitingFor, err := s.bootstrapStep(s.gossip.Alive(), time.Since(began) > foundingDelay)
		if err != nil {
			s.Fail(fmt.Errorf("join a cluster: %w", err))
			return
		}
		if waitingFor != "" && time.Since(began) > time.Second {
			reminder.Do(func() { s.cfg.Logger.Info("not in a cluster yet", "waiting_for", waitingFor) })
		}
	}
}

func (s *Store[R]) bootstrapStep(alive []gossip.Member, listened bool) (waitingFor string, err error) {
	self := s.identity()
	if self.Cluster != "" {
		return s.foundCluster(self, alive)
	}
	for _, m := range alive {
		// Waiting beside it, this node would pass for its wiped self at its next restart.
		if id := NodeID(m.ID); m.Cluster != "" && id != self.ID && id.Name() == self.ID.Name() {
			if _, err := s.peers.probe(s.ctx, id); err == nil {
				return "", fmt.Errorf("a node named %s is already running at %s; each needs an --id of its own",
					id.Name(), m.API)
			}
		}
		if slices.Contains(m.Founders, self.ID.Incarnation()) {
			return "", ignoreBound(s.joinCluster(m.Cluster, m.Founders))
		}
	}
	switch {
	case slices.ContainsFunc(alive, func(m gossip.Member) bool { return m.Cluster != "" }):
		return "a leader to admit this node. If the cluster is full, run: varroactl cluster add " + self.ID.Name() +
			". If most members have lost their data, there will be no leader: see varroad recover --help", nil
	case s.cfg.Expect == 0:
		return "a cluster to join; check --join", nil
	case len(alive) < s.cfg.Expect:
		return fmt.Sprintf("%d nodes, of which %d are here; check --join", s.cfg.Expect, len(alive)), nil
	case len(s.cfg.Join) > 0 && (!listened || !s.gossip.TriedAll()):
		return "the addresses of --join to answer or fail", nil
	case NodeID(alive[0].ID) != self.ID:
		return NodeID(alive[0].ID).Name() + " to found the cluster", nil
	}
	var names, founders []string
	for _, m := range alive[:s.cfg.Expect] {
		id := NodeID(m.ID)
		if slices.Contains(names, id.Name()) {
			return "one of the two nodes named " + id.Name() + " to go; each needs an --id of its own", nil
		}
		names, founders = append(names, id.Name()), append(founders, id.Incarnation())
	}
	return "", ignoreBound(s.joinCluster(randomHex(8), founders))
}

func (s *Store[R]) foundCluster(self Identity, alive []gossip.Member) (waitingFor string, err error) {
	if len(self.Founders) == 0 {
		return "the leader's data", nil
	}
	var configuration raft.Configuration
	for _, m := range alive {
		if id := NodeID(m.ID); m.Cluster == self.Cluster && slices.Contains(self.Founders, id.Incarnation()) {
			configuration.Servers = append(configuration.Servers, id.server())
		}
	}
	if len(configuration.Servers) < len(self.Founders) {
		return "the other founders; if one has lost its data directory since, empty those of all", nil
	}
	err = await(s.ctx, s.raft.BootstrapCluster(configuration))
	if errors.Is(err, raft.ErrCantBootstrap) || s.ctx.Err() != nil {
		return "", nil // another founder was quicker
	}
	return "", err
}

var errBound = errors.New("this node already belongs to another cluster")

func ignoreBound(err error) error {
	if errors.Is(err, errBound) {
		return nil
	}
	return err
}

func (s *Store[R]) joinCluster(cluster string, founders []string) error {
	err := s.storage.identity.update(func(id *Identity) {
		if id.Cluster == "" {
			id.Cluster, id.Founders = cluster, founders
		}
	})
	if err != nil {
		return err
	}
	id := s.identity()
	if id.Cluster != cluster {
		return errBound
	}
	s.gossip.Announce(id.Cluster, id.Founders)
	return nil
}
