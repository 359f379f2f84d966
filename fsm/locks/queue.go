package locks

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/varroa-fleet/recorder/fsm/stored"
)

// sortKey returns what a claim sorts by in a queue: higher priorities first, then by arrival.
func sortKey(claim *stored.Claim) string {
	var place [12]byte
	binary.BigEndian.PutUint32(place[:], uint32(math.MaxInt32-int64(claim.Priority)))
	binary.BigEndian.PutUint64(place[4:], claim.Arrival)
	return string(place[:])
}

func queuePrefix(name lockKey) string { return string(name) + sep }

// positionFor returns the position that a new claim would get in the lock's queue.
func (l lockEdit) positionFor(claim *stored.Claim) uint32 {
	position := uint32(1)
	for _, level := range l.Levels {
		if level.Priority >= claim.Priority {
			position += level.Waiters
		}
	}
	return position
}

// count adds one waiter of a priority, or with -1 takes one away.
func (l lockEdit) count(priority, change int32) {
	l.Waiters += uint32(change)
	highestFirst := func(level *stored.Level, p int32) int { return cmp.Compare(p, level.Priority) }
	i, found := slices.BinarySearchFunc(l.Levels, priority, highestFirst)
	level := &stored.Level{Priority: priority, Waiters: uint32(change)}
	before, after := l.Levels[:i], l.Levels[i:]
	if found {
		level.Waiters, after = level.Waiters+after[0].Waiters, after[1:]
	}
	if level.Waiters == 0 {
		l.Levels = slices.Concat(before, after)
	} else {
		l.Levels = slices.Concat(before, []*stored.Level{level}, after)
	}
}

// enqueue puts a claim in a lock's queue. The caller saves the lock.
func (w *Writer) enqueue(lock lockEdit, c KeyedClaim, secondary bool) {
	place := sortKey(c.Claim)
	if lock.positionFor(c.Claim) == 1 || place < string(lock.QueueStart) {
		lock.QueueStart = []byte(place)
	}
	lock.count(c.Priority, 1)
	w.queue.Insert(queuePrefix(lock.name)+place, &stored.Place{Claim: string(c.Key), Secondary: secondary})
	lock.setGuest(c, true)
	if waitsForPool(c.Claim) {
		w.joinPool(c)
	}
}

// dequeue takes a claim out of a lock's queue. The caller saves the lock.
func (w *Writer) dequeue(lock lockEdit, c KeyedClaim) {
	w.queue.Delete(queuePrefix(lock.name) + sortKey(c.Claim))
	lock.count(c.Priority, -1)
	lock.setGuest(c, false)
	if waitsForPool(c.Claim) {
		w.leavePool(lock, c.Claim)
	}
	if lock.Waiters == 0 {
		lock.QueueStart = nil
	}
}

// waiters yields the places of a lock's queue, in order.
func (v *View) waiters(lock lockEdit) iter.Seq2[string, *stored.Place] {
	return func(yield func(string, *stored.Place) bool) {
		if lock.Waiters == 0 {
			return
		}
		prefix := queuePrefix(lock.name)
		for key, waiter := range v.queue.Scan(prefix, prefix+string(lock.QueueStart)) {
			if !yield(key[len(prefix):], waiter) {
				return
			}
		}
	}
}

// firstWaiter returns the head of a queue that is not empty.
func (v *View) firstWaiter(lock lockEdit) (place string, key ClaimKey) {
	for place, waiter := range v.waiters(lock) {
		return place, ClaimKey(waiter.Claim)
	}
	panic(fmt.Sprintf("%s counts %d waiters, and its queue is empty", lock.name, lock.Waiters))
}
