package locks

import (
	"strings"

	"github.com/varroa-fleet/recorder/fsm/stored"
)

// ClaimKey identifies a claim: the wait or hold that one acquire leads to.
type ClaimKey string

// KeyOf returns the key of the claim that a request makes. The run comes first, so that the
// claims of a run need no index of their own.
func KeyOf(run, tenant, requestID string) ClaimKey {
	return ClaimKey(run + sep + tenant + sep + requestID)
}

// Tenant returns the tenant that made the claim.
func (k ClaimKey) Tenant() string {
	_, rest, _ := strings.Cut(string(k), sep)
	tenant, _, _ := strings.Cut(rest, sep)
	return tenant
}

func (k ClaimKey) requestID() string { return string(k[strings.LastIndex(string(k), sep)+len(sep):]) }

// lockKey is owner, name. The name of a pattern or a pool has a mark before it, which is in no lock's name, and
// sorts before them all.
type lockKey string

const (
	patternMark = "\x02"
	poolMark    = "\x03"

	kindPool    = stored.LockKind_LOCK_KIND_POOL
	kindPattern = stored.LockKind_LOCK_KIND_PATTERN
)

func keyOfLock(lock *stored.LockName) lockKey {
	mark := ""
	switch lock.Kind {
	case kindPattern:
		mark = patternMark
	case kindPool:
		mark = poolMark
	default:
	}
	return lockKey(lock.Owner + sep + mark + lock.Name)
}

func keyOfPool(owner, name string) lockKey { return lockKey(owner + sep + poolMark + name) }

func (k lockKey) parts() (owner, name string, kind stored.LockKind) {
	owner, name, _ = strings.Cut(string(k), sep)
	if pool, found := strings.CutPrefix(name, poolMark); found {
		return owner, pool, kindPool
	}
	if pattern, found := strings.CutPrefix(name, patternMark); found {
		return owner, pattern, kindPattern
	}
	return owner, name, kind
}

func (k lockKey) lock() *stored.LockName {
	owner, name, kind := k.parts()
	return &stored.LockName{Owner: owner, Name: name, Kind: kind}
}

func (k lockKey) owner() string {
	owner, _, _ := strings.Cut(string(k), sep)
	return owner
}

func (k lockKey) kind() stored.LockKind {
	_, _, kind := k.parts()
	return kind
}

// String returns the lock as users see it: owner/name.
func (k lockKey) String() string {
	switch owner, name, kind := k.parts(); kind {
	case kindPool:
		return "pool " + owner + "/" + name
	case kindPattern:
		return "pattern " + owner + "/" + name
	default:
		return owner + "/" + name
	}
}

func sameLock(a, b *stored.LockName) bool {
	return a.Name == b.Name && a.Owner == b.Owner && a.Kind == b.Kind
}
