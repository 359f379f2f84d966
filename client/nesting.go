package client

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// lockKey is the context key of the innermost Lock.
type lockKey struct{}

// LockOf returns the innermost lock that a context runs inside, or nil. The context of the work in
// [Client.WithLock] and [Client.Lead] has one.
func LockOf(ctx context.Context) *Lock {
	lock, _ := ctx.Value(lockKey{}).(*Lock)
	return lock
}

// enclosing is a hold that an acquire runs inside.
type enclosing struct {
	Hold
	// lock is nil for a hold that was named with Within.
	lock *Lock
	// borrowed means that watchCovering made the Lock, which ends with this acquire and not with
	// the hold.
	borrowed bool
}

func (e enclosing) released() bool {
	return e.lock != nil && errors.Is(context.Cause(e.lock.ctx), ErrReleased)
}

func (h Hold) on(lock *pb.LockName) bool {
	return h.Owner == lock.Owner && h.Name == lock.Name && lock.Kind == pb.LockKind_LOCK_KIND_UNSPECIFIED
}

// scopeOf returns the holds around a tenant's call, outermost first: those of a Lock, which may be nil, and those named.
func scopeOf(outer *Lock, within []Hold, tenant string) (scope []enclosing) {
	if outer != nil {
		scope = slices.DeleteFunc(outer.scope(), enclosing.released)
	}
	for _, hold := range within {
		if hold.Tenant == "" {
			hold.Tenant = tenant
		}
		if hold.Owner == "" {
			hold.Owner = hold.Tenant
		}
		if !slices.ContainsFunc(scope, func(e enclosing) bool { return e.Hold == hold }) {
			scope = append(scope, enclosing{Hold: hold})
		}
	}
	return scope
}

// nest finds the holds that the acquire runs inside, and its run.
func (a *acquisition) nest(ctx context.Context) *pb.Refusal {
	tenant, outer := a.caller.Tenant, LockOf(ctx)
	if a.outside {
		outer = nil
	}
	a.scope = scopeOf(outer, a.within, tenant)
	for _, e := range slices.Backward(a.scope) {
		if e.Tenant == tenant && a.run == "" {
			a.run = e.Run
		}
		if e.Tenant != tenant && slices.ContainsFunc(a.names, e.on) {
			return refusal.Invalid("%s/%s is held further out by tenant %s, so tenant %s would wait for itself",
				e.Owner, e.Name, e.Tenant, tenant)
		}
	}
	if a.run = cmp.Or(a.run, a.requestID); a.run == "" {
		a.run = a.client.newID()
	}
	return nil
}

// ownHolds returns the holds that the recorder is told of: a tenant may name only its own.
func ownHolds(scope []enclosing, tenant string) []*pb.Hold {
	var holds []*pb.Hold
	for _, e := range scope {
		if e.Tenant == tenant {
			holds = append(holds, e.message())
		}
	}
	return holds
}

// watchCovering gives a Lock to each hold of another process that an acquire of several locks
// relies on, so that the loss of any of them is noticed. A single re-entered lock is renewed by the
// acquire's own Lock. It returns what ends those Locks, or nil if there are none.
func (a *acquisition) watchCovering(ctx context.Context) (unwatch func(), err error) {
	if len(a.names) == 1 {
		return nil, nil //nolint:nilnil // nothing to end
	}
	var watchers []*Lock
	unwatch = func() {
		for _, watcher := range watchers {
			watcher.stop(ErrReleased)
		}
	}
	for i, e := range a.scope {
		if e.lock != nil || e.Run != a.run || !slices.ContainsFunc(a.names, e.on) {
			continue
		}
		// Every mode covers a shared re-entry.
		watcher, err := a.client.Acquire(ctx, e.Name, Owner(e.Owner), Outside(), Within(e.Hold), Shared())
		if err != nil {
			unwatch()
			return nil, err
		}
		a.scope[i].lock, a.scope[i].borrowed, watchers = watcher, true, append(watchers, watcher)
	}
	return unwatch, nil
}

// covering returns the enclosing hold that already has a lock for this run, if one has.
func (l *Lock) covering(name *pb.LockName) (enclosing, bool) {
	i := slices.IndexFunc(l.outer, func(e enclosing) bool { return e.Run == l.Run() && e.on(name) })
	if i < 0 {
		return enclosing{}, false
	}
	return l.outer[i], true
}

// followCovering ends the lock when an enclosing Lock that it relies on ends.
func (l *Lock) followCovering() {
	for _, name := range l.names {
		if e, ok := l.covering(name); ok && e.lock != nil {
			stop := context.AfterFunc(e.lock.ctx, func() { l.outerEnded(e.lock) })
			context.AfterFunc(l.ctx, func() { stop() })
			l.reliesOn = append(l.reliesOn, e.lock)
		}
	}
}

func (l *Lock) outerEnded(outer *Lock) {
	l.stop(l.lost("the enclosing hold has ended: " + context.Cause(outer.ctx).Error()))
}

// Reentered reports whether enclosing holds already had all the locks. Release then frees nothing.
func (l *Lock) Reentered() bool { return l.withdrawal == nil }

// Holds returns each lock of the acquire with its token. They differ only where an enclosing hold
// already had a lock, which keeps that hold's token.
func (l *Lock) Holds() []Hold {
	holds := make([]Hold, len(l.names))
	for i, name := range l.names {
		holds[i] = Hold{Tenant: l.client.caller.Tenant, Owner: name.Owner, Name: name.Name, Run: l.Run(), Token: l.Token()}
		if e, ok := l.covering(name); ok {
			holds[i] = e.Hold
		}
	}
	return holds
}

// Scope returns every hold that work under this lock runs inside, outermost first. Another process
// that does part of the work passes them to [Within].
func (l *Lock) Scope() []Hold {
	var holds []Hold
	for _, e := range slices.DeleteFunc(l.scope(), enclosing.released) {
		holds = append(holds, e.Hold)
	}
	return holds
}

func (l *Lock) scope() []enclosing {
	scope := slices.Clone(l.outer)
	for i, e := range scope {
		if e.borrowed {
			scope[i] = enclosing{Hold: e.Hold}
		}
	}
	for i, hold := range l.Holds() {
		if _, covered := l.covering(l.names[i]); !covered {
			scope = append(scope, enclosing{Hold: hold, lock: l})
		}
	}
	return scope
}
