package raftstore

import (
	"bytes"
	"errors"
	"hash/maphash"
	"time"
)

// resendAge is how long a caller must have waited for a copy of its command to count as sent again. An earlier copy
// more likely has a caller of its own.
const resendAge = time.Second

// ErrResent means that another copy of the command has its place in the queue, and gets its result.
var ErrResent = errors.New("a later copy of the request has taken its place in the queue")

// resends lets the copy of a slow command take the place of the original. A client sends a request again when it has
// had no answer for a while, and no longer listens for the first. If each copy were queued, a lane that is slower than
// that would grow for good, and its results would go to no one.
//
// It knows a command only until that is taken for an entry. So a result always rests on a quorum that was reached after
// its caller asked, which a lease counts on.
type resends[R any] struct {
	seed   maphash.Seed
	byHash map[uint64]*original[R]
}

// original is a command that waits in its lane, and its latest caller.
type original[R any] struct {
	hash    uint64
	command []byte
	asked   time.Time
	done    func(R, error)
}

func newResends[R any]() resends[R] {
	return resends[R]{seed: maphash.MakeSeed(), byHash: map[uint64]*original[R]{}}
}

// describe is the one method that needs no lock.
func (r *resends[R]) describe(command []byte, done func(R, error)) *original[R] {
	return &original[R]{maphash.Bytes(r.seed, command), command, time.Now(), done}
}

// takeOver gives a copy's caller the place of one who has waited long, and returns the latter. Else it returns nil.
func (r *resends[R]) takeOver(next *original[R]) (displaced func(R, error)) {
	last := r.byHash[next.hash]
	if last == nil || next.asked.Sub(last.asked) < resendAge || !bytes.Equal(last.command, next.command) {
		return nil
	}
	displaced, last.done, last.asked = last.done, next.done, next.asked
	return displaced
}

// remember makes a command the one that is taken over. It must be the last of its copies, or one that no caller listens
// for could take effect after another was refused.
func (r *resends[R]) remember(next *original[R]) { r.byHash[next.hash] = next }

// fix settles who gets the result of a proposal that leaves its lane.
func (r *resends[R]) fix(p proposal[R]) proposal[R] {
	if queued := p.original; queued != nil {
		if r.byHash[queued.hash] == queued {
			delete(r.byHash, queued.hash)
		}
		p.done, p.original = queued.done, nil
	}
	return p
}
