package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops"
)

// namesakePatience is how long after the start of an acquire varroactl may put off its exit for a remark.
const namesakePatience = time.Second

// remarkOnNamesakes speaks up where a name with no owner takes the caller's own lock, although another tenant exports
// that very name to it. It asks beside the acquire, which never waits for it. Call finish before closing o.
func (a *app) remarkOnNamesakes(ctx context.Context, o ops.Direct, wanted *claim) (finish func()) {
	done, patience := make(chan struct{}), time.After(namesakePatience)
	go func() {
		defer close(done)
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
	}()
	return func() {
		select {
		case <-done:
		case <-patience:
		}
	}
}
