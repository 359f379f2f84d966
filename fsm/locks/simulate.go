package locks

import "slices"

// simulation finishes every claim of a waitGraph that can finish. Each step only ever frees something, so the order
// of the steps does not matter. A freeze or a reservation is taken to end some time.
type simulation struct {
	*waitGraph
	// moved has the locks whose first waiter may now be able to finish.
	moved []*lockNode
}

func (g *waitGraph) simulate() {
	s := &simulation{waitGraph: g, moved: slices.Clone(g.order)}
	for _, lock := range g.order {
		for _, holder := range lock.holders {
			s.finishHolder(holder)
		}
	}
	for more := true; more && !g.tooLarge(); more = len(s.moved) > 0 {
		for len(s.moved) > 0 && !g.tooLarge() {
			lock := s.moved[0]
			s.moved = s.moved[1:]
			s.serve(lock)
		}
		for _, pool := range g.pools {
			s.servePool(pool)
		}
	}
}

func (s *simulation) finishHolder(holder *claimNode) {
	if holder.unfinished == 0 && !holder.finished {
		holder.finished = true
		for _, lock := range holder.locks {
			lock.holding--
			s.noteMoved(lock)
		}
	}
}

func (s *simulation) finishWaiter(waiter *claimNode) {
	waiter.finished = true
	for _, lock := range waiter.locks {
		lock.served++
		s.noteMoved(lock)
	}
	for _, holder := range waiter.outer {
		holder.unfinished--
		s.finishHolder(holder)
	}
}

func (s *simulation) noteMoved(lock *lockNode) {
	s.moved = append(s.moved, lock)
	if lock.pool != nil {
		lock.pool.moved = true
	}
}

// serve finishes a lock's first waiter, if it can.
func (s *simulation) serve(lock *lockNode) {
	if lock.served == len(lock.queue) {
		return
	}
	first := lock.queue[lock.served]
	blocks := func(l *lockNode) bool {
		if l.queue[l.served] != first || l.full(first) {
			return true
		}
		_, promised := s.poolWaiterAhead(first, l)
		return promised
	}
	if !slices.ContainsFunc(first.locks, blocks) {
		s.finishWaiter(first)
	}
}

func (s *simulation) servePool(pool *poolNode) {
	if !pool.moved {
		return
	}
	if pool.moved = false; pool.sweep(s.waitGraph, s.finishWaiter) {
		s.moved = append(s.moved, pool.members...)
	}
}

func (l *lockNode) full(waiter *claimNode) bool { return !hasRoom(l.Lock, l.holding, waiter.Claim) }
