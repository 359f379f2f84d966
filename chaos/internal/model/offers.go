package model

import "github.com/varroa-fleet/recorder/chaos/internal/history"

// checkOffers wants a lock freed if its offer was ignored. After a change of the recorder's leader it may stay blocked
// instead, since the new one cannot know that no one was told.
func (c *checker) checkOffers(events []history.Event) {
	ignored := map[uint64]*history.Op{}
	for _, op := range c.Ops {
		if op.Kind == history.IgnoreOffer && op.Steady {
			ignored[op.Token] = op
		}
	}
	for _, e := range events {
		op := ignored[e.Token]
		if op == nil || e.Change == history.Granted {
			continue
		}
		delete(ignored, e.Token)
		if c.examined[op.ID] = true; e.Ending == history.Lapsed {
			c.verdict.Values.Offers++
		} else {
			c.fail(Offers, "%v never accepted its offer, and yet the lapse did not free the lock: %v", op, e)
		}
	}
}
