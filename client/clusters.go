package client

import (
	"slices"
	"time"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// firstContact is how long a new client waits to hear from most endpoints before it trusts fewer.
const firstContact = 200 * time.Millisecond

// chooseCluster decides which cluster the endpoints stand for. An address can come to serve a node
// of another, whose locks would exclude no one. r.mu must be held.
//
// The client stays with the cluster that it has, but follows most of its endpoints to a new one,
// as it must after a restore.
func (r *router) chooseCluster() {
	votes := map[string]int{}
	for _, l := range r.links {
		if l.cluster != "" {
			votes[l.cluster]++
		}
	}
	var most string
	tied := false
	for cluster, n := range votes {
		if n > votes[most] {
			most, tied = cluster, false
		} else if n == votes[most] {
			tied = true
		}
	}
	heardAll := r.firstContactOver || !slices.ContainsFunc(r.links, func(l *link) bool { return !l.heard })
	switch n := votes[most]; {
	case n == 0, tied:
	case 2*n > len(r.links), r.cluster == "" && heardAll, r.cluster != "" && votes[r.cluster] == 0 && 2*n == len(r.links):
		r.cluster = most
	}
}

// strangers describes the endpoints that belong to another cluster. It also reports whether they
// are split so evenly that no cluster has been chosen.
func (r *router) strangers() (nodes []*pb.Node, undecided bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.links {
		if l.cluster != "" && !r.trusts(l) {
			problem := "it belongs to another cluster, " + l.cluster
			nodes = append(nodes, &pb.Node{Address: l.address, Role: pb.Role_ROLE_OUTSIDER, Problem: problem})
		}
	}
	if r.cluster == "" {
		return nil, r.firstContactOver && len(nodes) > 1
	}
	return nodes, false
}
