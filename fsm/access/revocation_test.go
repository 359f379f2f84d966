package access_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestARevokedUserLosesItsWaitAtOnceAndCanStillRelease(t *testing.T) {
	t.Parallel()
	c, admin := administrator(t)
	name := cluster.Unique("revoked")
	admin.apply(binding(name, "developer", name, name))
	user := clientOf(c, name, name)
	lock, err := user.Acquire(t.Context(), "x", client.Run("a"), client.TTL(time.Hour))
	must(t, err)
	waited := make(chan error, 1)
	go func() {
		_, err := user.Acquire(t.Context(), "x", client.Run("b"), client.TTL(time.Hour))
		waited <- err
	}()
	c.AwaitLock(name, "x", "held a", "waiting b")

	admin.unbind(name)
	if err := <-waited; !errors.Is(err, client.ErrPermissionDenied) {
		t.Errorf("the wait ended with %v", err)
	}
	c.AwaitLock(name, "x", "held a")
	must(t, lock.Release(t.Context()))
	c.ExpectLock(name, "x")
}

func TestAWatchNarrowsAndThenEndsAsRightsShrink(t *testing.T) {
	t.Parallel()
	c, admin := administrator(t)
	name := cluster.Unique("watcher")
	kept, lost := name+"-kept", name+"-lost"
	admin.apply(binding(name, "viewer", name, kept, lost))
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	watcher := dial(t, c, c.Others(c.Leader())[0], c.PKI.User(name), nil)
	stream, err := pb.NewRecorderServiceClient(watcher.conn).Watch(ctx, &pb.WatchRequest{})
	must(t, err)
	freeze := func(owner, lock string) {
		admin.expect(ok, &pb.FreezeRequest{Lock: &pb.LockName{Owner: owner, Name: lock}, Reason: "test"}, nil)
	}
	next := func() string {
		for {
			response, err := stream.Recv()
			if err != nil {
				return refusal.Name(refusal.From(err).Code)
			}
			for _, event := range response.Events {
				return event.Entry.Lock.Name
			}
		}
	}
	freeze(lost, "first")
	if got := next(); got != "first" {
		t.Fatalf("the watch began with %s", got)
	}
	admin.apply(binding(name, "viewer", name, kept))
	freeze(lost, "hidden")
	freeze(kept, "second")
	if got := next(); got != "second" {
		t.Fatalf("the watch went on with %s", got)
	}
	admin.unbind(name)
	freeze(kept, "hidden")
	if got := next(); got != "PERMISSION_DENIED" {
		t.Errorf("the watch ended with %s", got)
	}
}

func TestACursorNamesNoLockThatItsReaderMayNotSee(t *testing.T) {
	t.Parallel()
	c, admin := administrator(t)
	name := cluster.Unique("pager")
	admin.apply(binding(name, "viewer", name, name+"-a", name+"-c"))
	for _, lock := range []*pb.LockName{{Owner: name + "-a", Name: "x"}, {Owner: name + "-b", Name: "hidden"}, {Owner: name + "-c", Name: "y"}} {
		admin.expect(ok, &pb.FreezeRequest{Lock: lock, Reason: "test"}, nil)
	}
	user := dial(t, c, c.Nodes[1], c.PKI.User(name), &pb.Caller{})
	var listed []string
	for page := (&pb.Page{Limit: 1}); ; {
		response := &pb.ListLocksResponse{}
		user.expect(ok, &pb.ListLocksRequest{Page: page, Contains: name, State: pb.LockState_LOCK_STATE_FROZEN}, response)
		for _, entry := range response.Entries {
			listed = append(listed, entry.Lock.Name)
		}
		if cursor, _ := base64.RawURLEncoding.DecodeString(response.NextCursor); strings.Contains(string(cursor), "hidden") {
			t.Errorf("the cursor is %q", cursor)
		}
		if page.Cursor = response.NextCursor; page.Cursor == "" {
			break
		}
	}
	if fmt.Sprint(listed) != "[x y]" {
		t.Errorf("listed %q", listed)
	}
}
