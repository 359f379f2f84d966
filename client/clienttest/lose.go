package clienttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/client/internal/hook"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const lossReason = "the test called Lose"

// Lose takes a lock from its present holders, and frees it. The lock is OWNER/NAME, or a bare name if only one owner's
// lock of that name is held. If no one holds it, the test fails. It works during an outage too.
//
// When Lose returns, the holders' contexts have ended with a cause that matches [client.ErrLockLost], and the recorder
// refuses their tokens. The next waiter is granted the lock, and its acquire returns only after those contexts have
// ended. Lose does not wait for the holders' work to return, just as the recorder cannot wait for a paused process.
func (r *Recorder) Lose(lock string) {
	r.t.Helper()
	if err := r.lose(context.Background(), lock); err != nil {
		r.t.Fatalf("clienttest: Lose(%q): %v", lock, err)
	}
}

func (r *Recorder) lose(ctx context.Context, lock string) error {
	r.holders.mu.Lock()
	defer r.holders.mu.Unlock()
	holds, err := r.holdsOf(ctx, lock)
	if err != nil {
		return err
	}
	// The recorder goes first, so that a write which a holder makes when its context ends is refused for certain.
	for _, hold := range holds {
		_, err := pb.NewRecorderServiceClient(r.admin.Conn()).Release(ctx, &pb.ReleaseRequest{
			Caller: &pb.Caller{Tenant: hold.Tenant},
			Key:    r.admin.NewKey(),
			Hold:   &pb.Hold{Lock: hold.Lock, Run: hold.Run, Token: hold.Token},
		})
		if err != nil {
			return err
		}
		r.holders.lose(hold.Token)
	}
	return nil
}

// holdsOf returns the holds, held or releasing, of the one lock that the text names.
func (r *Recorder) holdsOf(ctx context.Context, lock string) (holds []*pb.LockEntry, _ error) {
	var matching, others []string
	for entry, err := range r.admin.Locks(ctx, client.LockFilter{}) {
		if err != nil {
			return nil, err
		}
		switch full := entry.Lock.Owner + "/" + entry.Lock.Name; {
		case entry.Token == 0: // a wait or a freeze
		case lock == full, lock == entry.Lock.Name:
			holds, matching = append(holds, entry), append(matching, full)
		default:
			others = append(others, full)
		}
	}
	switch matching = slices.Compact(matching); {
	case len(matching) == 1:
		return holds, nil
	case len(matching) > 1:
		return nil, fmt.Errorf("several owners have a lock of that name; say which: %s", strings.Join(matching, ", "))
	case len(others) > 0:
		return nil, fmt.Errorf("no one holds that lock; these are held: %s", strings.Join(slices.Compact(others), ", "))
	}
	return nil, errors.New("no one holds that lock, or any other; wait until the code under test has acquired it")
}

// holders follows the locks that the clients have.
type holders struct {
	// mu is held for the whole of a Lose, which keeps the next holder's acquire from returning meanwhile.
	mu   sync.Mutex
	live map[*hook.Hold]struct{}
	// lost has the tokens that Lose has taken, for a grant that was still on its way to the client.
	lost map[uint64]bool
}

func newHolders() *holders {
	return &holders{live: map[*hook.Hold]struct{}{}, lost: map[uint64]bool{}}
}

func (h *holders) add(hold hook.Hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lost[hold.Token] {
		hold.Lose(lossReason)
		return
	}
	h.live[&hold] = struct{}{}
	context.AfterFunc(hold.Context, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.live, &hold)
	})
}

// lose ends the locks that have a token. There are several if a hold was re-entered. The caller holds mu.
func (h *holders) lose(token uint64) {
	h.lost[token] = true
	for hold := range h.live {
		if hold.Token == token {
			hold.Lose(lossReason)
		}
	}
}
