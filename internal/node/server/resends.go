package server

import (
	"bytes"
	"hash/maphash"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/fsm"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
)

// resendAge is how long a command must have waited for a copy to count as sent again. An earlier copy more likely has
// a caller of its own.
const resendAge = time.Second

// resends lets the copy of a slow request take the place of the original. A client sends a request again when it has
// had no answer for a while, and no longer listens for the first. If each copy were queued, a lane that is slower than
// that would grow for good, and its grants would go to no one.
//
// It has at most one entry for each command in the queue, which bounds it.
type resends struct {
	seed maphash.Seed

	mu sync.Mutex
	// unanswered is keyed by the hash of the command.
	unanswered map[uint64]*unansweredWrite
}

type unansweredWrite struct {
	command []byte
	queued  time.Time
	done    outcomeFunc
}

// outcomeFunc gets a command's result, or why it was not committed.
type outcomeFunc = func(fsm.Result, error)

func newResends() *resends {
	return &resends{seed: maphash.MakeSeed(), unanswered: map[uint64]*unansweredWrite{}}
}

// idempotent reports whether a command is of a caller that may send it again, with no further effect.
func idempotent(cmd *stored.Command) bool {
	switch cmd.Op.(type) {
	case *stored.Command_ReportRun, *stored.Command_CancelRun:
		return true
	default:
		return cmd.RequestId != ""
	}
}

// propose calls enqueue, unless the same idempotent command has long been waiting. done then gets that one's outcome,
// and its earlier caller is refused. enqueue must not block, or report an outcome before it returns.
func (r *resends) propose(command []byte, done outcomeFunc, enqueue func(outcomeFunc) error) error {
	hash, now := maphash.Bytes(r.seed, command), time.Now()
	r.mu.Lock()
	switch original := r.unanswered[hash]; {
	case original == nil:
		defer r.mu.Unlock()
		write := &unansweredWrite{command, now, done}
		err := enqueue(func(result fsm.Result, err error) { r.forget(hash)(result, err) })
		if err == nil {
			r.unanswered[hash] = write
		}
		return err
	case now.Sub(original.queued) >= resendAge && bytes.Equal(original.command, command):
		displaced := original.done
		original.done = done
		r.mu.Unlock()
		displaced(fsm.Result{Refusal: refusal.Unavailable("a later copy of the request has taken its place in the queue")}, nil)
		return nil
	default:
		r.mu.Unlock()
		return enqueue(done)
	}
}

// forget returns who now waits for a command's outcome.
func (r *resends) forget(hash uint64) outcomeFunc {
	r.mu.Lock()
	defer r.mu.Unlock()
	done := r.unanswered[hash].done
	delete(r.unanswered, hash)
	return done
}
