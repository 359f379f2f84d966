package history

import (
	"fmt"
	"iter"
	"math/bits"
	"time"
)

const (
	// PoolSize is how many locks may be members of one pool.
	PoolSize = 8
	// PatternMembers are the locks that a pool's freeze by pattern matches.
	PatternMembers Members = 0b01010101
	// CappedMember is the one that has a policy.
	CappedMember = PoolSize - 1
	// PolicyMaxHold is that policy's maxHold.
	PolicyMaxHold = 1500 * time.Millisecond
)

// Members is a set of the locks that may be in one pool, a bit for each.
type Members uint8

// Len counts them.
func (m Members) Len() int { return bits.OnesCount8(uint8(m)) }

// Has reports whether a lock is in the set.
func (m Members) Has(member int) bool { return m&(1<<member) != 0 }

// All yields them in order.
func (m Members) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for member := range PoolSize {
			if m.Has(member) && !yield(member) {
				return
			}
		}
	}
}

func (m Members) String() string {
	numbers := []int{}
	for member := range m.All() {
		numbers = append(numbers, member)
	}
	return fmt.Sprint(numbers)
}

// Definition is a pool as its Team has it. A member has colour=red or colour=blue, and perhaps the label gpu.
type Definition struct{ Members, Red, GPU Members }

// Selector is the text of one.
type Selector string

// The selectors that the workload uses.
const (
	Any    Selector = ""
	Red    Selector = "colour=red"
	NotRed Selector = "colour!=red"
	GPU    Selector = "gpu"
	NoGPU  Selector = "!gpu"
	RedGPU Selector = "colour=red,gpu"
)

// PoolCall is what a call on a pool, or on its members, has besides.
type PoolCall struct {
	// Pool numbers the pool, from 1. Its locks are in no group.
	Pool int `json:",omitzero"`

	// An acquire has either Named, or Quantity and Selector.
	Named    Members       `json:",omitzero"`
	Quantity int           `json:",omitzero"`
	Selector Selector      `json:",omitzero"`
	MaxHold  time.Duration `json:",omitzero"`
	// Reserves makes it a reservation. Guest means that its caller is the person who makes the reservations.
	Reserves bool `json:",omitzero"`
	Guest    bool `json:",omitzero"`

	// Got is what the caller was told it has, and LetGo when it began to release that.
	Got   Members `json:",omitzero"`
	LetGo Time    `json:",omitzero"`
	// Overstayed means that the holder worked until its context ended, and ClockJumped that some node's clock may
	// have been wrong between the call and the end of that work.
	Overstayed  bool `json:",omitzero"`
	ClockJumped bool `json:",omitzero"`

	// An edit has no event. It came after that of the revision After, and before any past the op's Revision.
	Definition Definition `json:",omitzero"`
	After      uint64     `json:",omitzero"`
}

// PoolEvent is what an event has besides if it is of a pool's queue, its pattern or one of its members.
type PoolEvent struct {
	Pool int `json:",omitzero"`
	// Members has the one member, or none for the queue or the pattern.
	Members Members `json:",omitzero"`
	// Arrival is the recorder's own name for the claim, which is higher for a later one.
	Arrival uint64 `json:",omitzero"`
}
