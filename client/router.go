package client

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/internal/notify"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

var errNoLeader = errors.New("connected, but it has no leader")

// A route is a session whose node has said that it leads one term, or can reach that leader. It ends
// when that is no longer so, which sends the calls on it elsewhere at once.
type route struct {
	*session
	router *router
	reach  pb.Reach
	term   uint64
	ctx    context.Context
	cancel context.CancelFunc
}

func (r *route) betterThan(other *route) bool {
	return other == nil || r.term > other.term || r.term == other.term && r.reach > other.reach
}

// matches reports whether a node's state gives the route that it already has. r may be nil, for no route.
func (r *route) matches(state *pb.NodeState) bool {
	if r == nil {
		return state.GetReach() == pb.Reach_REACH_UNSPECIFIED
	}
	return r.reach == state.GetReach() && r.term == state.GetTerm()
}

// A link is what the router knows of one endpoint.
type link struct {
	address string
	session *session // nil while disconnected
	route   *route   // nil while the node knows no leader
	problem string   // why there is no route
	cluster string   // that of the connected node, if it has one
	heard   bool     // it has answered or failed at least once
	denied  bool     // its last session ended for want of trust
}

// router keeps a session open to every endpoint, and picks the one that calls go through. Nodes
// push news of elections, so no call has to fail for the client to learn of one.
type router struct {
	best atomic.Pointer[route]
	// interrupted is set once no acquire may wait any longer.
	interrupted atomic.Bool

	mu               sync.Mutex
	links            []*link
	cluster          string // the one whose nodes are used
	firstContactOver bool   // firstContact has passed
	changed          notify.Signal

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

func newRouter(endpoints []string, cfg *Config) *router {
	r := &router{}
	r.ctx, r.stop = context.WithCancel(context.Background())
	for _, address := range endpoints {
		r.links = append(r.links, &link{address: address, problem: "no answer yet"})
	}
	for _, l := range r.links {
		r.running.Go(func() { r.maintain(l, cfg) })
	}
	r.running.Go(func() {
		pace.Sleep(r.ctx, firstContact)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.firstContactOver = true
		r.choose()
	})
	return r
}

// interruptAcquires wakes the acquires that the recorder has parked, and lets no more be sent.
func (r *router) interruptAcquires() {
	r.interrupted.Store(true)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.links {
		if l.session != nil {
			l.session.abandon(func(call pendingCall) bool { return call.acquire })
		}
	}
}

func (r *router) close() {
	r.stop()
	r.running.Wait()
}

// maintain reconnects one link until the router closes.
func (r *router) maintain(l *link, cfg *Config) {
	backoff := &pace.Backoff{First: 10 * time.Millisecond, Max: 500 * time.Millisecond, Jitter: true}
	for range pace.Retry(r.ctx, backoff) {
		err := runSession(r.ctx, l.address, cfg, func(s *session, state *pb.NodeState) {
			backoff.Reset()
			r.update(l, s, state, errNoLeader)
		})
		r.update(l, nil, nil, err)
	}
}

func (r *router) update(l *link, s *session, state *pb.NodeState, problem error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, denied := errors.AsType[deniedError](problem)
	sameNode := l.heard && l.session == s && l.cluster == state.GetClusterId()
	unchanged := sameNode && l.denied == denied && l.route.matches(state)
	l.session, l.cluster, l.problem = s, state.GetClusterId(), problem.Error()
	l.heard, l.denied = true, denied
	if unchanged {
		return
	}
	ended := l.route
	l.route = nil
	if reach := state.GetReach(); reach != pb.Reach_REACH_UNSPECIFIED {
		l.route = &route{session: s, router: r, reach: reach, term: state.GetTerm()}
		l.route.ctx, l.route.cancel = context.WithCancel(r.ctx)
	}
	r.choose()
	// Only now, so that the calls that this wakes find the new choice.
	if ended != nil {
		ended.end()
	}
}

// choose picks the best route, and ends those that it outdates. r.mu must be held.
func (r *router) choose() {
	r.chooseCluster()
	var best *route
	for _, l := range r.links {
		if l.route != nil && r.trusts(l) && l.route.betterThan(best) {
			best = l.route
		}
	}
	r.best.Store(best)
	for _, l := range r.links {
		// The node's next pulse brings the route back, if it has become a good one by then.
		if l.route != nil && r.cluster != "" && (!r.trusts(l) || l.route.term < best.term) {
			l.route.end()
			l.route, l.problem = nil, "it follows a deposed leader"
		}
	}
	r.changed.Notify()
}

func (r *router) trusts(l *link) bool { return l.cluster == r.cluster }

// await returns the best route, waiting for one if need be, or nil once ctx or the router ends, or
// the client is shut out.
func (r *router) await(ctx context.Context) *route {
	if best := r.best.Load(); best != nil {
		return best
	}
	for {
		changed := r.changed.Next()
		if best := r.best.Load(); best != nil {
			return best
		}
		if r.denied() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		case <-r.ctx.Done():
			return nil
		}
	}
}

func (r *router) denied() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.allDenied()
}

// sessions returns the open sessions, leader or none, the best route's first.
func (r *router) sessions() []*session {
	r.mu.Lock()
	defer r.mu.Unlock()
	var open []*session
	if best := r.best.Load(); best != nil {
		open = append(open, best.session)
	}
	for _, l := range r.links {
		ours := r.trusts(l) || r.cluster == ""
		if ours && l.session != nil && !slices.Contains(open, l.session) {
			open = append(open, l.session)
		}
	}
	return open
}

// outage explains, endpoint by endpoint, why there is no route.
func (r *router) outage() *pb.Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	problems := make([]string, len(r.links))
	for i, l := range r.links {
		problems[i] = l.address + ": " + l.problem
		if l.cluster != "" && !r.trusts(l) {
			problems[i] = l.address + ": it belongs to cluster " + l.cluster + ", and the other endpoints do not"
		}
	}
	if r.allDenied() {
		return refusal.New(pb.Code_CODE_UNAUTHENTICATED, "%s", strings.Join(problems, "; "))
	}
	return refusal.Unavailable("no recorder node with a quorum answered (%s)", strings.Join(problems, "; "))
}
