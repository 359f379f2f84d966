package server

import (
	"context"
	"time"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const maxParkedPolls = 100_000

// polls holds the parked reads of one term, by topic. The machine's lock guards it.
type polls struct {
	byTopic map[txn.Topic]map[chan struct{}]bool
	parked  int
}

func (p *polls) announce(topic txn.Topic) {
	for wake := range p.byTopic[topic] {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

func (p *polls) park(wake chan struct{}, topics []txn.Topic) {
	p.parked++
	for _, topic := range topics {
		if p.byTopic[topic] == nil {
			p.byTopic[topic] = map[chan struct{}]bool{}
		}
		p.byTopic[topic][wake] = true
	}
}

func (p *polls) unpark(wake chan struct{}, topics []txn.Topic) {
	p.parked--
	for _, topic := range topics {
		if delete(p.byTopic[topic], wake); len(p.byTopic[topic]) == 0 {
			delete(p.byTopic, topic)
		}
	}
}

// poll is a confirmed read that can wait for a better answer. If read returns topics, it runs again
// when one of them is announced. When the time is up, its last answer stands.
func (s *Server) poll(
	ctx context.Context, caller *pb.Caller, parkMs uint32, read func(fsm.View) ([]txn.Topic, *pb.Refusal),
) error {
	l, r := s.leading()
	if r = refusal.First(limits.CheckCaller(caller), r); r != nil {
		return refusal.Err(r)
	}
	timeUp := time.NewTimer(min(time.Duration(parkMs)*time.Millisecond, limits.Park))
	defer timeUp.Stop()
	for {
		var topics []txn.Topic
		wake := make(chan struct{}, 1)
		r := l.read(ctx, func(v fsm.View) (r *pb.Refusal) {
			switch topics, r = read(v); {
			case r != nil || parkMs == 0 || len(topics) == 0:
				topics = nil
			case l.polls.parked == maxParkedPolls:
				return refusal.Throttled(time.Second,
					"the recorder has reached its limit of %d waiting reads", maxParkedPolls)
			default:
				l.polls.park(wake, topics)
			}
			return r
		})
		if r != nil || topics == nil {
			return refusal.Err(r)
		}
		woken := false
		select {
		case <-wake:
			woken = true
		case <-timeUp.C:
		case <-ctx.Done():
		case <-s.ctx.Done():
			r = refusal.Unavailable("this node is shutting down")
		case <-l.term.Context().Done():
			r = refusal.Unavailable("the leader changed during the wait")
		}
		l.Machine.Exclusive(func(fsm.View) { l.polls.unpark(wake, topics) })
		if !woken {
			return refusal.Err(r)
		}
	}
}
