package locks

import (
	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// CheckAcquire returns nil if the caller of a request may take or keep the locks.
func (v *View) CheckAcquire(caller *stored.Caller, locks ...*stored.LockName) *pb.Refusal {
	return v.checkLocksFor(caller, access.LocksAcquire, "take or keep a lock", locks...)
}

// checkLocksFor adds a check of permission to checkLocks. A user's PERMISSION_DENIED comes after
// INVALID_NAME, where a cell would be refused for its Placement.
func (v *View) checkLocksFor(
	caller *stored.Caller, anyOf access.Permission, act string, locks ...*stored.LockName,
) *pb.Refusal {
	r := v.checkLocks(caller, locks...)
	if caller.Identity == nil || r.GetCode() == pb.Code_CODE_INVALID_NAME {
		return r
	}
	for _, lock := range locks {
		if lock.Kind == kindPool {
			// Which members it may have is settled when its claim arrives.
			return refusal.First(v.objects.CheckAllowed(caller, anyOf, caller.Tenant, act), r)
		}
		if denied := v.checkOnLock(caller, anyOf, caller.Tenant, lock, act); denied != nil {
			return denied
		}
	}
	return r
}

// checkOnLock refuses a caller that has none of the permissions on a lock, in a tenant that owns or imports it.
func (v *View) checkOnLock(
	caller *stored.Caller, anyOf access.Permission, tenant string, lock *stored.LockName, act string,
) *pb.Refusal {
	if v.objects.Rights(caller).OnLock(tenant, lock)&anyOf != 0 {
		return nil
	}
	return refusal.First(v.objects.CheckAllowed(caller, anyOf, tenant, act), access.Denied(caller, act,
		"%s in a scope whose locks include %s", anyOf.Either(), access.NameIn(tenant, lock.Owner, lock.Name)))
}

// checkLocks makes the checks that stand between a caller and locks, in their fixed order:
// INVALID_NAME, NOT_READY, FENCED, NOT_HOME, CROSS_TENANT.
func (v *View) checkLocks(caller *stored.Caller, locks ...*stored.LockName) *pb.Refusal {
	for _, lock := range locks {
		if r := limits.CheckLockName(lock.Name); r != nil {
			return r
		}
	}
	if r := v.objects.CheckPlace(caller); r != nil {
		return r
	}
	for _, lock := range locks {
		if r := v.checkExport(lock, caller.Tenant); r != nil {
			return r
		}
	}
	return nil
}

// checkExport refuses a tenant that may not use a lock, or a pool.
func (v *View) checkExport(lock *stored.LockName, tenant string) *pb.Refusal {
	switch {
	case lock.Kind == kindPool:
		return v.checkPool(lock, tenant)
	case v.objects.ExportsLock(lock, tenant):
		return nil
	}
	return objects.CrossTenant(lock.Owner, "lock", lock.Name, tenant)
}

// CheckLock returns nil if the caller may use the lock.
func (v *View) CheckLock(caller *stored.Caller, lock *stored.LockName) *pb.Refusal {
	return v.checkLocksFor(caller, access.LocksRead|access.LocksAcquire, "check a lock", lock)
}

// checkReader passes whoever may take the lock as the tenant that it names, and a user who may read it.
func (v *View) checkReader(caller *stored.Caller, lock *stored.LockName, act string) (r *pb.Refusal) {
	if caller.Tenant != "" || caller.Cell != "" {
		r = v.checkLocksFor(caller, access.LocksRead|access.LocksAcquire, act, lock)
		if r == nil || caller.Identity == nil || caller.Cell != "" {
			return r
		}
	}
	sight, blind := v.Sight(caller)
	if blind == nil && (sight.Sees(lock.Owner, lock.Owner) || v.Imports(sight, lock.Owner).Has(lock.Name, v.tx.Spend)) {
		return nil
	}
	return refusal.First(r, access.Denied(caller, act, "%s on its owner, or on a tenant that imports it", access.LocksRead))
}

// Sight is what a caller may see of locks at one moment. It can be used after the View.
type Sight struct {
	rights access.Rights
	// asked caches the answer for each tenant, so that a long list reads the bindings only once.
	asked   map[string]bool
	imports map[string]objects.Imports // by owner
}

// Sight returns what a caller may see, or refuses one that may see no lock.
func (v *View) Sight(caller *stored.Caller) (*Sight, *pb.Refusal) {
	if r := v.objects.CheckPlace(caller); r != nil {
		return nil, r
	}
	rights := v.objects.Rights(caller)
	if rights.Somewhere()&access.LocksRead == 0 {
		return nil, access.Denied(caller, "read locks", "%s", access.LocksRead)
	}
	return &Sight{rights: rights.Detached()}, nil
}

// All reports whether nothing is hidden.
func (s *Sight) All() bool { return s.rights.Everywhere(access.LocksRead) }

// Sees reports whether a tenant's claim on an owner's lock can be seen. Whoever may read a tenant
// sees its locks, and its claims on the locks of others.
func (s *Sight) Sees(owner, tenant string) bool { return s.All() || s.reads(owner) || s.reads(tenant) }

// others returns those other locks of an entry's claim that can be seen.
func (s *Sight) others(e Entry) (locks []*stored.LockName) {
	for _, lock := range e.Claim.Locks {
		if !sameLock(lock, e.Lock) && s.Sees(lock.Owner, e.Claim.Caller.Tenant) {
			locks = append(locks, lock)
		}
	}
	return locks
}

func (s *Sight) reads(tenant string) bool {
	reads, known := s.asked[tenant]
	if !known {
		if s.asked == nil {
			s.asked = map[string]bool{}
		}
		reads = s.rights.Allows(access.LocksRead, tenant, "")
		s.asked[tenant] = reads
	}
	return reads
}

// Imports returns which of an owner's locks are exported to a tenant that the caller may read. Whether they are
// held, by which tenant, and their freezes and values are no secret to it. It is empty for an owner in full sight.
func (v *View) Imports(s *Sight, owner string) objects.Imports {
	imports, known := s.imports[owner]
	if !known && !s.Sees(owner, owner) {
		if s.imports == nil {
			s.imports = map[string]objects.Imports{}
		}
		imports = v.objects.Imports(owner, s.reads)
		s.imports[owner] = imports
	}
	return imports
}

// mayName reports whether a text for the caller may name a claim's run and cell, or only its tenant.
func (v *View) mayName(caller *stored.Caller, owner string, claim *stored.Claim) bool {
	rights := v.objects.Rights(caller)
	mayRead := func(tenant string) bool { return rights.Allows(access.LocksRead, tenant, "") }
	return mayRead(owner) || mayRead(claim.Caller.Tenant) || access.SameUser(caller, claim.Caller)
}
