package cli

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops"
)

// namesakePatience is how long after the start of an acquire varroactl may put off its exit for a remark.
const namesakePatience = time.Second

// remarkOnSlips speaks up where a name takes another lock than the user may think. It asks beside the acquire, which
// never waits for it. Call finish before closing o.
func (a *app) remarkOnSlips(ctx context.Context, o ops.Direct, wanted *claim) (finish func()) {
	done, patience := make(chan struct{}), time.After(namesakePatience)
	go func() {
		defer close(done)
		var asking sync.WaitGroup
		asking.Go(func() { a.remarkOnNamesakes(ctx, o, wanted) })
		asking.Go(func() { a.remarkOnPools(ctx, o, wanted) })
		asking.Wait()
	}()
	return func() {
		select {
		case <-done:
		case <-patience:
		}
	}
}

// remarkOnPools finds plain locks that have the name of a pool. Taking one keeps no one from its members.
func (a *app) remarkOnPools(ctx context.Context, o ops.Direct, wanted *claim) {
	if wanted.pool != "" || wanted.exact {
		return
	}
	for _, lock := range wanted.names {
		if o.HasPool(ctx, lock.owner, lock.name) {
			a.notes.addf("this asks for the plain lock %s, and for no member of the pool of that name; "+
				"for a member, give --pool %s", lock, shellWord(lock.String()))
		}
	}
}

// remarkOnNamesakes finds names with no owner that take the caller's own lock, although another tenant exports that
// very name to it.
func (a *app) remarkOnNamesakes(ctx context.Context, o ops.Direct, wanted *claim) {
	for _, name := range wanted.ownerless {
		if slices.ContainsFunc(wanted.within, func(h client.Hold) bool { return h.Name == name }) {
			continue // it has had a remark, further out or in newClaim
		}
		owners, _ := o.Namesakes(ctx, name) // the acquire reports whatever is wrong
		if len(owners) > 0 {
			a.notes.addf("this takes your own %s, not the lock of that name that is exported to you by %s; "+
				"give OWNER/NAME or --owner to say which is meant", fullName(a.tenant, name), strings.Join(owners, ", "))
		}
	}
}
