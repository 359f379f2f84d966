package triggers

import (
	"context"
	"fmt"

	"github.com/varroa-fleet/recorder/chaos/internal/ledger"
	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// watchLocks follows the builds' locks until ctx ends. At each event it looks at once for processes of the lock's
// holders, past and present.
func (w *Workload) watchLocks(ctx context.Context, after uint64) error {
	holders := map[string][]string{}
	for event, err := range w.admin.Watch(ctx, client.LockFilter{Owner: lockOwner}, after) {
		if ctx.Err() != nil {
			break
		} else if err != nil {
			return fmt.Errorf("watch the builds' locks: %w", err)
		}
		e := ledger.LockEvent{Lock: event.Entry.Lock.Name, Run: event.Entry.Run}
		for _, holder := range holders[e.Lock] {
			if w.lives.Alive(holder) {
				e.Alive = append(e.Alive, holder)
			}
		}
		switch {
		case event.Kind == pb.EventKind_EVENT_KIND_QUEUED:
			e.Change = ledger.Waits
		case event.Kind == pb.EventKind_EVENT_KIND_GRANTED:
			e.Change, holders[e.Lock] = ledger.Granted, append(holders[e.Lock], e.Run)
		case event.Kind == pb.EventKind_EVENT_KIND_ENDED && event.Entry.Token != 0:
			e.Change = ledger.Freed
		default:
			continue
		}
		w.mu.Lock()
		w.ledger.LockEvents, w.lastChange[e.Run] = append(w.ledger.LockEvents, e), e.Change
		w.mu.Unlock()
	}
	return nil
}
