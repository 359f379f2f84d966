package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/client/clienttest"
	"github.com/varroa-fleet/recorder/fence"
)

func TestAFormerLeaderIsShutOut(t *testing.T) {
	t.Parallel()
	rec := clienttest.New(t)
	book := ledger{filepath.Join(t.TempDir(), "ledger")}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var replicas sync.WaitGroup
	defer replicas.Wait()
	defer stop()
	for _, name := range []string{"a", "b", "c"} {
		r := replica{name, book, time.Minute, 10 * time.Millisecond, slog.New(slog.DiscardHandler)}
		c := rec.Client("payments")
		replicas.Go(func() {
			if err := r.run(ctx, c); ctx.Err() == nil {
				t.Errorf("replica %s gave up: %v", name, err)
			}
		})
	}
	observer := rec.Client("payments")

	first := awaitWriter(t, ctx, observer, book, 0)
	rec.Lose(election)
	awaitWriter(t, ctx, observer, book, first.Token)

	err := book.append(ctx, first.Token, "a late write")
	if _, stale := errors.AsType[*fence.StaleError](err); !stale {
		t.Errorf("a write with the former leader's token gave %v, want a refusal", err)
	}
}

// awaitWriter returns the leader, once there is one whose token is above the given one, and it has made an entry.
func awaitWriter(t *testing.T, ctx context.Context, c *client.Client, book ledger, above uint64) client.Leader {
	t.Helper()
	for ; ; time.Sleep(10 * time.Millisecond) {
		leader, err := c.Leader(ctx, election)
		if err != nil {
			t.Fatalf("no new leader wrote to the ledger: %v", err)
		}
		entries, _ := os.ReadFile(book.path) // missing until the first entry
		if leader.Token > above && strings.HasSuffix(string(entries), fmt.Sprintln(leader.Token, leader.Value)) {
			return leader
		}
	}
}
