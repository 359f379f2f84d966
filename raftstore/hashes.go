package raftstore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

const keptHashes = 8

// hashes keeps the hashes of the state at the last few checkpoints.
type hashes struct {
	mu      sync.Mutex
	recent  []*stateHash
	running sync.WaitGroup
}

type stateHash struct {
	index uint64
	done  chan struct{}
	value string
	err   error
}

// compute hashes a snapshot in the background, and closes it.
func (h *hashes) compute(index uint64, snapshot Snapshot) {
	result := &stateHash{index: index, done: make(chan struct{})}
	h.mu.Lock()
	h.recent = append(h.recent[max(0, len(h.recent)-keptHashes+1):], result)
	h.mu.Unlock()
	h.running.Go(func() {
		defer close(result.done)
		digest := sha256.New()
		result.err = errors.Join(snapshot.Dump(digest), snapshot.Close())
		result.value = hex.EncodeToString(digest.Sum(nil))
	})
}

func (h *hashes) find(index uint64) *stateHash {
	h.mu.Lock()
	defer h.mu.Unlock()
	if i := slices.IndexFunc(h.recent, func(s *stateHash) bool { return s.index == index }); i >= 0 {
		return h.recent[i]
	}
	return nil
}

func (h *hashes) wait() { h.running.Wait() }

// Hash returns the SHA-256 of this node's state at the index of a Checkpoint, once it is there.
func (s *Store[R]) Hash(ctx context.Context, index uint64) (string, error) {
	for {
		passed := s.Applied() > index
		if hash := s.storage.replica.hashes.find(index); hash != nil {
			select {
			case <-hash.done:
				return hash.value, hash.err
			case <-ctx.Done():
				return "", fmt.Errorf("still hashing: %w", ctx.Err())
			}
		}
		if passed {
			return "", fmt.Errorf("this node has no hash for index %d; "+
				"it has restarted or taken a snapshot from the leader since", index)
		}
		if !pace.Sleep(ctx, 10*time.Millisecond) {
			return "", fmt.Errorf("this node has reached index %d of %d: %w", s.Applied(), index, ctx.Err())
		}
	}
}
