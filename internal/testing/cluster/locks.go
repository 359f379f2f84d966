package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Unique returns a name that no other test on a shared cluster has.
func Unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }

// Locks returns the rows of one owner's lock, or of all its locks if name is empty.
func (c *Cluster) Locks(owner, name string) []*pb.LockEntry {
	c.t.Helper()
	cl := c.Client(client.Config{})
	defer func() { _ = cl.Close() }()
	return c.locks(cl, owner, name)
}

// AwaitLock waits until a lock's rows are the given ones, such as "held a" and "waiting b", where
// a and b are runs. With none, it waits until the lock is free.
func (c *Cluster) AwaitLock(owner, name string, want ...string) []*pb.LockEntry {
	c.t.Helper()
	cl := c.Client(client.Config{})
	defer func() { _ = cl.Close() }()
	var entries []*pb.LockEntry
	Eventually(c.t, func() error {
		entries = c.locks(cl, owner, name)
		return compareRows(owner, name, entries, want)
	})
	return entries
}

// ExpectLock is AwaitLock for what must be so already.
func (c *Cluster) ExpectLock(owner, name string, want ...string) []*pb.LockEntry {
	c.t.Helper()
	entries := c.Locks(owner, name)
	check(c.t, compareRows(owner, name, entries, want))
	return entries
}

func (c *Cluster) locks(cl *client.Client, owner, name string) (entries []*pb.LockEntry) {
	c.t.Helper()
	for entry, err := range cl.Locks(context.Background(), client.LockFilter{Owner: owner, Name: name}) {
		if err != nil {
			c.t.Fatalf("list %s/%s: %v", owner, name, err)
		}
		entries = append(entries, entry)
	}
	return entries
}

func compareRows(owner, name string, entries []*pb.LockEntry, want []string) error {
	var got []string
	for _, entry := range entries {
		state := strings.ToLower(strings.TrimPrefix(entry.State.String(), "LOCK_STATE_"))
		got = append(got, strings.TrimSpace(state+" "+entry.Run))
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s/%s has %q, want %q", owner, name, got, want)
	}
	return nil
}
