package raftstore

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/raftstore/fair"
)

const (
	// maxEntryBytes is where an entry is cut. A larger command has an entry to itself.
	maxEntryBytes = 256 << 10
	// entryBudgets is how many lanes' budgets one entry is expected to cost at most.
	entryBudgets = 4
	// maxQueued and maxQueuedBytes bound one lane's ordinary commands. All lanes together may have twice as much.
	maxQueued      = 8192
	maxQueuedBytes = 32 << 20
	// These are the same for essential commands.
	maxEssential      = 8 * maxQueued
	maxEssentialBytes = 4 * maxQueuedBytes
)

// Urgency says which room a command takes, and what a read waits for.
type Urgency int

const (
	// Ordinary calls bring new work.
	Ordinary Urgency = iota
	// Essential calls keep or finish work, so they keep their place when new work is turned away.
	Essential
	// Sustaining reads keep a wait alive, so they wait for no disk. No command is of this kind.
	Sustaining
	// Pressing commands are essential, and also pass the other commands of their lane. No read is of this kind.
	Pressing
)

// Lane names commands that keep their order, but for pressing ones, and that share their room and their turns. The empty lane goes first.
type Lane string

// Meter says what commands cost.
type Meter[R any] struct {
	// Budget is about what one lane's commands should cost in one entry.
	Budget int
	// Read returns what a command has cost. If it was postponed, it did nothing, and must be proposed again.
	Read func(*R) (cost int, postponed bool)
	// Behind, unless it is nil, reports whether the state cannot store what it is given. Lanes of costly commands
	// then wait, so that it does not come to hold up all.
	Behind func() bool
}

type proposal[R any] struct {
	command []byte
	urgency Urgency
	// done is nil in a batch once the command has gone back to its lane.
	done func(R, error)
	lane *fair.Lane[Lane, proposal[R]]
	// original is set while a copy can take the command over. Its done is then the one that counts.
	original *original[R]
}

func (p *proposal[R]) place() fair.Place {
	return fair.Place{Room: int(min(p.urgency, Essential)), Bytes: len(p.command)}
}

// proposals is the queue of commands that wait for an entry.
type proposals[R any] struct {
	mu    sync.Mutex
	queue *fair.Queue[Lane, proposal[R]]
	meter Meter[R]
	// shares has what each lane has in the entry that is being made, or is on its way.
	shares  map[*fair.Lane[Lane, proposal[R]]]share
	resends resends[R]
	closed  bool
	// ready gets a value when the queue reaches the length wanted. If that is 0, it gets one for each command that
	// may be the next to go.
	ready  chan struct{}
	wanted int
}

// share is one lane's part of an entry.
type share struct{ expected, spent, applied int }

func newProposals[R any]() *proposals[R] {
	return &proposals[R]{
		queue: fair.New[Lane, proposal[R]](
			fair.Space{Items: 2 * maxQueued, Bytes: 2 * maxQueuedBytes},
			fair.Space{Items: 2 * maxEssential, Bytes: 2 * maxEssentialBytes}),
		meter:   Meter[R]{Budget: math.MaxInt / entryBudgets, Read: func(*R) (int, bool) { return 1, false }},
		shares:  map[*fair.Lane[Lane, proposal[R]]]share{},
		resends: newResends[R](),
		ready:   make(chan struct{}, 1),
	}
}

func (p *proposals[R]) setMeter(meter Meter[R]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.meter = meter
}

func (p *proposals[R]) add(lane Lane, next proposal[R]) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.push(lane, next)
}

// addIdempotent is add, unless the command can take the place of an earlier copy.
func (p *proposals[R]) addIdempotent(lane Lane, next proposal[R]) (err error) {
	next.original = p.resends.describe(next.command, next.done)
	p.mu.Lock()
	displaced := p.resends.takeOver(next.original)
	if displaced == nil {
		if err = p.push(lane, next); err == nil {
			p.resends.remember(next.original)
		}
	}
	p.mu.Unlock()
	if displaced != nil {
		var none R
		displaced(none, ErrResent)
	}
	return err
}

func (p *proposals[R]) push(lane Lane, next proposal[R]) error {
	if p.closed {
		return ErrNotLeader
	}
	if next.lane = p.queue.Enter(lane, next.place()); next.lane == nil {
		return ErrBusy
	}
	if next.urgency == Pressing {
		p.queue.PushAhead(next.lane, next)
	} else {
		p.queue.Push(next.lane, next)
	}
	if p.queue.Len() == p.wanted || p.wanted == 0 && next.lane.Len() == 1 {
		wake(p.ready)
	}
	return nil
}

// wake signals a channel of capacity 1, unless a signal already waits in it.
func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// take returns the commands for the next entry, which may be none, in a fair order. Each lane gives about what its
// budget covers. While a light lane is active, the heavy ones give no more than the allowance together, and paced
// reports whether they gave any.
func (p *proposals[R]) take(now time.Time, allowance int) (batch []proposal[R], paced bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.queue.Resume()
	p.queue.Survey(now)
	pacing, behind := p.queue.HasLight(""), p.meter.Behind != nil && p.meter.Behind()
	expected := min(p.queue.Len(), p.meter.Budget)
	if pacing {
		expected = min(expected, allowance+1)
	}
	batch = make([]proposal[R], 0, expected)
	clear(p.shares)
	size, cost := 0, 0
	for lane := p.queue.Next(); lane != nil && cost < entryBudgets*p.meter.Budget; lane = p.queue.Next() {
		held, s := pacing && lane.Heavy(), p.shares[lane]
		costly := lane.Heavy() && lane.Weight() > 1
		if s.expected >= p.meter.Budget || held && allowance <= 0 || behind && costly {
			p.queue.Skip(lane)
			continue
		}
		if size += len(lane.Front().command); size > maxEntryBytes && len(batch) > 0 {
			break
		}
		if held {
			allowance, paced = allowance-lane.Weight(), true
		}
		cost += lane.Cost
		p.shares[lane] = share{expected: s.expected + lane.Cost}
		batch = append(batch, p.resends.fix(p.queue.Pop(lane)))
	}
	return batch, paced
}

// settle takes the results of the last batch. It puts the commands that were postponed back at the front of their
// lanes, frees the room of the others, and charges each lane what it has really spent.
func (p *proposals[R]) settle(batch []proposal[R], results []R) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, command := range slices.Backward(batch) {
		cost, postponed := p.meter.Read(&results[i])
		if postponed {
			p.queue.PushFront(command.lane, command, command.urgency == Pressing)
			batch[i].done = nil
			continue
		}
		p.queue.Leave(command.lane, command.place())
		s := p.shares[command.lane]
		p.shares[command.lane] = share{s.expected, s.spent + max(cost, 1), s.applied + 1}
	}
	for lane, s := range p.shares {
		p.queue.Charge(lane, s.spent-s.expected)
		if s.applied > 0 {
			// Rounded up, since a command too many is written twice.
			lane.Cost = (s.spent + s.applied - 1) / s.applied
		}
	}
}

func (p *proposals[R]) len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queue.Len()
}

func (p *proposals[R]) hasLight(except Lane) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue.Survey(time.Now())
	return p.queue.HasLight(except)
}

// await waits until the queue has a length, and reports false if the patience runs out first.
func (p *proposals[R]) await(length int, patience time.Duration) bool {
	want := func(length int) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.wanted = length
		return p.queue.Len() >= length
	}
	defer want(0)
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for !want(length) {
		select {
		case <-p.ready:
		case <-timer.C:
			return false
		}
	}
	return true
}

// close refuses further commands, and returns those that still wait.
func (p *proposals[R]) close() []proposal[R] {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	left := p.queue.Drain()
	for i := range left {
		left[i] = p.resends.fix(left[i])
	}
	return left
}
